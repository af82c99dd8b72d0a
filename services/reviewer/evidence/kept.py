"""Kept: the old tests still hold on the new code, and the new test side checks no less."""

from collections.abc import Iterator, Sequence

from wakeline.contracts.evidence import MAX_NAMED, ChangedExpectation, ClaimResult
from wakeline.contracts.split import TestHunk
from wakeline.services.kit.text import clip
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.runs import Run, is_called, listed, matching, paired, without_case

MAX_FILES_SHOWN = 10
MAX_DIFF_CHARS = 4000
UNCOUNTED = "The runner names no tests, so they were not counted."


def kept(experiments: Experiments, command: str | None, before: Run, after: Run) -> ClaimResult:
    if not before.had_tests:
        return ClaimResult.of(True, "The old code had no tests.")
    # Where it is not sure that a file is on the test side, the claim must hold whichever it is.
    split = experiments.split
    trees = [split.old_tests, *({split.old_tests_at_least} - {split.old_tests, split.mix.after})]
    results = (_kept_on(tree, experiments, command, before, after) for tree in trees)
    first = next(results)
    return next((each for each in results if not each.holds), first) if first.holds else first


def _kept_on(tree: str, experiments: Experiments, command: str | None, before: Run, after: Run) -> ClaimResult:
    old_tests = after
    if tree != experiments.split.mix.after:
        old_tests = experiments.need(experiments.on(tree, command))[0].run(after.excused)
    if not (before.tests and old_tests.tests):
        result = _by_exit_code(tree, experiments, command, before, old_tests)
    elif lost := _confirmed(tree, experiments, command, before, list(_lost(before, old_tests, after))):
        return ClaimResult.of(
            False, f"As they were written, these do not pass on the new code: {listed(lost, 5)}.", lost
        )
    else:
        result = ClaimResult.of(True, f"The old tests that passed still pass ({len(before.named('passed')):,}).")
    if not result.holds:
        return result
    return _lost_part(tree, experiments, command, before, old_tests, after) or _checks_less(old_tests, after) or result


def _lost_part(
    tree: str, experiments: Experiments, command: str | None, before: Run, old_tests: Run, after: Run
) -> ClaimResult | None:
    """A part that names no tests, such as a type check, is kept by its exit code."""
    still_red = {part.title for part in after.parts if part.red}
    for old, new in paired(before, old_tests) if len(before.parts) > 1 else ():
        has_to_pass = old.green or (old.red and old.title not in still_red)
        if not old.tests and old.had_tests and has_to_pass and (new.red or new.says_less_than(old)):
            again = experiments.need(experiments.on(tree, command, 2))[0].run()
            if not any(part.title == new.title and part.green and not part.says_less_than(old) for part in again.parts):
                how = new.ending if new.red else "no longer reports its tests"
                return ClaimResult.of(False, f"With the old tests on the new code, {new.title} {how}.")
    titles = {part.title for part in after.parts}
    if len(after.parts) < len(old_tests.parts) and (
        gone := [part.title for part in old_tests.parts if part.title not in titles and not part.tests]
    ):
        return ClaimResult.of(False, f"The change no longer runs {listed(gone, 3)}.")
    return None


def _lost(before: Run, old_tests: Run, after: Run) -> Iterator[str]:
    """Those that passed, and those whose failure has gone, must pass as they were written."""
    passing = old_tests.named("passed")
    for name, status in sorted(before.tests.items()):
        has_gone = status == "failed" and after.tests.get(name) != "failed"
        if name in before.excused or not (status == "passed" or has_gone) or old_tests.tests.get(name) == "passed":
            continue
        if (
            name in old_tests.tests
            or not before.failed_to_load(name)
            or (not any(each.startswith(name) for each in passing) and not matching(name, passing) and old_tests.red)
        ):
            yield name
        elif inside := [each for each in old_tests.named("failed") if each.startswith(name)]:
            yield from (each for each in inside if after.tests.get(each) != "failed")


def _confirmed(tree: str, experiments: Experiments, command: str | None, before: Run, lost: list[str]) -> list[str]:
    """A second run must agree. A test's name can also hold something that differs on each run, such as an address."""
    if not lost:
        return []
    only = [] if any(map(before.failed_to_load, lost)) else lost
    trees, command = (tree, experiments.split.mix.before), before.command_for(only) or command
    again, control = (each.tests for each in experiments.need(*(experiments.on(t, command, 2, only) for t in trees)))
    renamed = {without_case(name) for name in control if name not in before.tests}
    still_passing = {without_case(name) for name in again if again[name] == "passed"} - {
        without_case(name) for name in again if again[name] != "passed"
    }
    unsteady = renamed & still_passing
    return [n for n in lost if again.get(n) != "passed" and not (n not in control and without_case(n) in unsteady)]


def _by_exit_code(tree: str, experiments: Experiments, command: str | None, before: Run, old_tests: Run) -> ClaimResult:
    if old_tests.red and before.green and not (old_tests.result and old_tests.result.timed_out):
        old_tests = experiments.need(experiments.on(tree, command, 2))[0].run(before.excused)
    if old_tests.green and not old_tests.says_less_than(before) and not old_tests.named("failed"):
        return ClaimResult.of(True, f"The old tests pass on the new code. {UNCOUNTED * (not old_tests.tests)}".strip())
    if not old_tests.red:
        return ClaimResult.of(False, "The old tests no longer run on the new code.")
    failed = old_tests.named("failed")
    how = f": {listed(failed, 5)}" if failed else f", where the command {old_tests.ending}"
    if before.fails_without_names:
        unknown = "The suite failed before the change and named no tests, so it is unknown which passed then."
        return ClaimResult.of(False, f"{unknown} It fails on the new code too{how}.", failed)
    return ClaimResult.of(False, f"As they were written, the old tests do not pass on the new code{how}.", failed)


def _checks_less(old_tests: Run, after: Run) -> ClaimResult | None:
    if not (old_tests.tests and after.tests):
        return None
    ran = (name for name, status in old_tests.tests.items() if status != "skipped" and name not in after.excused)
    if skipped := sorted(name for name in ran if after.tests.get(name) == "skipped"):
        return ClaimResult.of(False, f"The change skips tests that ran: {listed(skipped, 5)}.", skipped)
    old, new = ({name for name in run.named("passed") if name not in after.excused} for run in (old_tests, after))
    if len(new) < len(old):
        gone = sorted(old - new)
        counts = f"{len(new):,} tests pass, where {len(old):,} of the old ones would"
        return ClaimResult.of(False, f"Only {counts}. Gone: {listed(gone, 5)}.", gone)
    return None


def changed_expectations(tests: Sequence[str], hunks: Sequence[TestHunk]) -> tuple[ChangedExpectation, ...]:
    """Each test's own pieces of the diff. One that has none was changed indirectly, as by a fixture or a setting."""
    own = {name: [hunk for hunk in hunks if any(is_called(name, each) for each in hunk.tests)] for name in tests}
    claimed = [hunk for its in own.values() for hunk in its]
    indirect = sorted(
        (hunk for hunk in hunks if hunk not in claimed), key=lambda hunk: (not hunk.removes, bool(hunk.tests))
    )
    indirect = [hunk for hunk in indirect if hunk.removes or not hunk.tests] or indirect
    by_file: dict[str, tuple[dict[str, None], dict[str, None]]] = {}
    for name, its in own.items() if own else [("", [])]:
        for hunk in its or indirect:
            names, diffs = by_file.setdefault(hunk.path, ({}, {}))
            names.update({name: None} if name else {})
            diffs[hunk.diff] = None
    return tuple(
        ChangedExpectation(tests=tuple(names)[:MAX_NAMED], path=path, diff=clip("\n".join(diffs), MAX_DIFF_CHARS))
        for path, (names, diffs) in list(by_file.items())[:MAX_FILES_SHOWN]
    )
