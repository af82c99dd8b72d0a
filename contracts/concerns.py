"""What agents know to be missing or doubtful in the work, and how they may state it."""

from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator
from pydantic_core import from_json

_NOTHING = ("", "-", "none", "nothing", "n/a", "null", "no concerns", "nothing left undone")


def _as_items(given: object) -> object:
    """A lone string is one item, unless it holds a list as JSON. "None" is no item."""
    if isinstance(given, str):
        items: object = [given]
        with suppress(ValueError):
            read = from_json(given)
            items = read if isinstance(read, list) and all(isinstance(each, str) for each in read) else items
        given = items
    if not isinstance(given, list):
        return given
    return tuple(
        each for each in given if not isinstance(each, str) or each.strip().rstrip(".").lower() not in _NOTHING
    )


Items = Annotated[tuple[str, ...], BeforeValidator(_as_items)]
"""A tool's list of short texts."""
