"""Ways of going round in circles. Each looks at the marks since the last such signal, of which the last is new."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals.marks import Mark

LONGEST_CYCLE = 8
WINDOW = 32


@dataclass(frozen=True)
class Patience:
    """How much of each is still ordinary work."""

    repeats: int = 3
    errors: int = 5
    idle_steps: int = 10


def find_loop(marks: Sequence[Mark], patience: Patience) -> tuple[SignalKind, str] | None:
    for period in range(2, LONGEST_CYCLE + 1):
        if _goes_round(marks, period, patience.repeats):
            calls = ", ".join(mark.label for mark in marks[-period:])
            return "cycle", f"You ran {calls} in a cycle {patience.repeats} times with the same results."
    # A cycle that is forming will be named as one, which tells the agent more.
    if any(_goes_round(marks, period, 2) for period in range(2, LONGEST_CYCLE + 1)):
        return None
    last = marks[-1]
    if (tries := _tries(marks)) >= patience.repeats:
        return "retry", f"You ran {last.label}, or nearly that, {tries} times with the same result."
    if (errors := _same_errors(marks)) >= patience.errors:
        return (
            "same_error",
            f"You got the same error {errors} times, most recently from {last.label}: {last.complaint}.",
        )
    if (idle := len(list(takewhile(lambda mark: not mark.progressed, reversed(marks))))) >= patience.idle_steps:
        return "no_progress", f"Your last {idle} steps gave no new output and no new file content."
    return None


def _goes_round(marks: Sequence[Mark], period: int, rounds: int) -> bool:
    if len(marks) < period * rounds:
        return False
    for back in range(1, period * (rounds - 1) + 1):
        now, before = marks[-back], marks[-back - period]
        if now.progressed or not now.repeats(before):
            return False
    return not all(map(marks[-1].repeats, marks[-period:]))


def _tries(marks: Sequence[Mark]) -> int:
    """How often the last call was made, with its result, since anything else was learned or written."""
    last, tries = marks[-1], 0
    for mark in reversed(marks):
        tries += not mark.edited and last.repeats(mark)
        if mark.progressed:
            break
    return tries


def _same_errors(marks: Sequence[Mark]) -> int:
    """How often the last error came, since the same call last gave anything else."""
    last, count = marks[-1], 0
    if last.error is None:
        return 0
    for mark in reversed(marks):
        if mark.error == last.error:
            count += 1
        elif mark.call == last.call:
            break
    return count
