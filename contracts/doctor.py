"""What `wakeline doctor` prints. Each service diagnoses its own part of the set-up."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    problem: str | None = None
    """What must be fixed before a session can run."""
    output: str = ""
    """What the command that failed printed."""
    advice: str = ""
    notes: Sequence[str] = ()
