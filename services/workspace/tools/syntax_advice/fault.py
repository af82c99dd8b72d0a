"""A syntax error, as any of the parsers reports it."""

from typing import NamedTuple


class Fault(NamedTuple):
    line: int
    column: int
    reason: str
    """It quotes nothing from the file but a name or a sign."""
    is_certain: bool = False
