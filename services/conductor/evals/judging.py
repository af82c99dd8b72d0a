"""What a check says of a commit, and what the commit's own tests say of an attempt."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wakeline.contracts.check_results import TestStatus
from wakeline.contracts.cuts import first_names
from wakeline.contracts.evaluation import AnswerKey, SkipCause
from wakeline.contracts.session import SessionEnded

Tests = Mapping[str, TestStatus]


def why_no_task(check: SessionEnded) -> tuple[SkipCause, str] | None:
    if check.evidence and check.evidence.shown.holds:
        return None
    if check.outcome == "refused" or check.evidence is None:
        return "cannot_check", check.reasons[0]
    return ("red", check.reasons[0]) if check.outcome == "failed" else ("not_shown", "")


def answer_key(before: Tests, after: Tests, shown: Collection[str], unreliable: Collection[str]) -> AnswerKey:
    """A new test that the check did not name is in no list, since its name may differ on each run. It may not fail."""
    passing = _with(after, "passed") - set(unreliable)
    mended = passing & set(shown)  # An old test that failed just once before may be flaky.
    kept = passing & (_with(before, "passed") | _with(before, "failed")) - mended
    return AnswerKey(mended=mended, kept=kept, excused=_with(after, "failed") | set(unreliable))


@dataclass(frozen=True)
class Fault:
    sentence: str
    may_be_a_flake: bool = False
    """None of the tests that the commit mended is known to fail."""


def fault_in(key: AnswerKey, tests: Tests, *, exited_well: bool) -> Fault | None:
    """None if the task is solved. A test that is skipped or missing has not passed."""
    if not key.mended:
        return None if exited_well else Fault("The test command fails.", may_be_a_flake=True)
    passed = _with(tests, "passed")
    if failing := key.mended - passed:
        return Fault(f"Still not passing: {_listed(failing)}.")
    if broken := (key.kept - passed) | (_with(tests, "failed") - key.excused):
        return Fault(f"It breaks {_listed(broken)}.", may_be_a_flake=True)
    return None


def _with(tests: Tests, status: TestStatus) -> frozenset[str]:
    return frozenset(name for name, its in tests.items() if its == status)


def _listed(names: Collection[str]) -> str:
    return first_names([min(names)[:300]], len(names))
