"""Whether a test shows that a change does something: it fails on the code from before, and passes now."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from wakeline.contracts.reviewer import Proof
from wakeline.contracts.workspace import Diff
from wakeline.services.kit.paths import is_test
from wakeline.services.reviewer.runs import Run, matching

MAX_NAMED = 50


@dataclass(frozen=True)
class Trial:
    files: Sequence[str]
    control: Run
    """The old code with its old tests."""
    tried: Run
    """The old code with the change's test files, under the same command."""


def changes_code(diff: Diff) -> bool:
    """If nothing but tests changed, the old code is the new code, and no test can tell them apart."""
    return not all(is_test(file.path) for file in diff.files)


def test_files(diff: Diff) -> tuple[str, ...]:
    return tuple(file.path for file in diff.files if is_test(file.path) and file.status != "deleted")


def weigh(before: Run, after: Run, fixed: Sequence[str], trial: Trial | None, excused: Collection[str]) -> Proof:
    existing = [name for name in fixed if name not in excused]
    if not before.tests and before.red and after.green and before.result and not before.result.cannot_run:
        existing = [before.result.command]
    if trial:
        # A test that was edited until it passed on the old code too shows nothing about the new.
        existing = [name for name in existing if trial.tried.tests.get(name) != "passed" and not trial.tried.green]
    new = [name for name in _fail_on_the_old_code(before, after, trial) if name not in excused] if trial else []
    return Proof(
        statement="fails before, passes now" if new or existing else "no test demonstrates this change",
        new_tests=tuple(new[:MAX_NAMED]),
        existing_tests=tuple(existing[:MAX_NAMED]),
    )


def _fail_on_the_old_code(before: Run, after: Run, trial: Trial) -> list[str]:
    tried = trial.tried
    if not tried.red or tried.result is None or tried.result.timed_out:
        return []
    if not after.tests or not tried.tests:
        could_run = trial.control.green or trial.control.has_no_tests
        return list(trial.files) if could_run and after.green and not tried.result.cannot_run else []
    failed = tried.named("failed")
    # A test of a new function does not fail on the old code by name: its whole file fails to load.
    unloaded = [name for name in failed if tried.failed_to_load(name) and name not in before.tests]
    return [
        name
        for name in after.named("passed")
        if (tried.tests.get(name) == "failed" and before.tests.get(name) != "failed")
        or (name not in tried.tests and name not in before.tests and matching(name, unloaded))
    ]
