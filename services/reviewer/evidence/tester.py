"""Whether a change passes its checks: it makes nothing worse than it was on the tree that it came from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.contracts.reviewer import Judgement
from wakeline.contracts.split import Split
from wakeline.contracts.workspace import CommandResult, TestStatus
from wakeline.services.kit.text import clip, without_passes
from wakeline.services.reviewer.evidence.experiments import Outcome
from wakeline.services.reviewer.evidence.flags import flags, listed
from wakeline.services.reviewer.evidence.runs import Run, is_called, matching

MAX_LISTED = 50
OUTPUT_CHARACTERS = 6000


@dataclass(frozen=True)
class Checked:
    before: Outcome
    after: Outcome
    split: Split
    patch: str
    must_pass: tuple[str, ...]
    must_improve: bool
    """The tests are the only judge, so a change that leaves them red has not done its job."""
    last_attempt: bool
    excused: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Comparison:
    before: Run
    after: Run
    broken: list[str]
    fixed: list[str]
    still_failing: list[str]


def judge(checked: Checked) -> Judgement:
    before, after = checked.before.run(checked.excused), checked.after.run(checked.excused)
    tests = _compare(before, after, {name for hunk in checked.split.hunks for name in hunk.tests})
    faults = [
        *_test_faults(tests),
        *_unmet(checked.must_pass, tests),
        *_no_improvement(checked, tests),
        *(["The lint command passed before this change, and fails now."] if _broke_lint(checked) else []),
        *_conflict_markers(checked.patch),
    ]
    return Judgement(
        passed=not faults,
        summary="\n".join(_summary(checked, tests, faults)),
        suite_green=after.green,
        faults=tuple(faults[:MAX_LISTED]),
        broken=tuple(tests.broken[:MAX_LISTED]),
        fixed=tuple(tests.fixed[:MAX_LISTED]),
        still_failing=tuple(tests.still_failing[:MAX_LISTED]),
        flags=flags(checked.split.diff),
        diff=checked.split.diff,
    )


def _compare(before: Run, after: Run, written: set[str]) -> _Comparison:
    failed_before = before.named("failed")
    gone = [name for name in failed_before if name not in after.tests and not before.failed_to_load(name)]
    new_failures = [name for name in after.named("failed") if name not in before.tests]

    def failed_already(name: str) -> bool:
        if name in before.tests:
            return before.tests[name] == "failed"
        if after.failed_to_load(name):
            return before.red and not before.tests
        was_hidden = before.partial and not any(is_called(name, each) for each in written)
        # A failing test that is renamed fails under its new name.
        return was_hidden or len(new_failures) <= len(gone)

    def is_fixed(name: str) -> bool:
        if name in after.tests or not before.failed_to_load(name):
            return after.tests.get(name) == "passed"
        return after.green or bool(after.named("passed") and (not after.partial or matching(name, after.tests)))

    failing = [] if after.exited_well else after.named("failed")
    still_failing = dict.fromkeys(filter(failed_already, failing))
    broken = [name for name in failing if name not in still_failing]
    return _Comparison(before, after, broken, list(filter(is_fixed, failed_before)), list(still_failing))


def _test_faults(tests: _Comparison) -> Iterator[str]:
    before, after = tests.before, tests.after
    if after.result is None or after.exited_well:
        return
    if tests.broken:
        yield f"Broken by this change: {listed(tests.broken, 20)}."
    if after.result.cannot_run and not (before.result and before.result.cannot_run):
        yield "The test command can no longer be run."
    elif after.result.timed_out and not (before.result and before.result.timed_out):
        yield "The test command timed out, which it did not do before this change."
    elif tests.broken:
        return
    elif before.green:
        yield "The test command passed before this change, and fails now."
    elif after.red and (not before.red or (before.result and before.result.cannot_run and not after.result.cannot_run)):
        yield "The test command had no tests to run before this change, and fails now."
    elif after.red and before.named("passed") and not after.tests and not after.ran_to_its_end:
        yield "Some tests passed before this change, and now the test command stops short."


def _unmet(must_pass: tuple[str, ...], tests: _Comparison) -> Iterator[str]:
    before, after = tests.before, tests.after
    if not after.tests and not after.has_no_tests:
        # Without names, only the exit code can clear a test that is known to have failed.
        failing = [wanted for wanted in must_pass if after.red and matching(wanted, before.named("failed"))]
        yield from (f"{wanted} must pass, and the test command fails without naming its tests." for wanted in failing)
        return
    for wanted in must_pass:
        earlier, now = matching(wanted, before.tests), matching(wanted, after.tests)
        if failing := [name for name in now if after.tests[name] == "failed"]:
            yield f"{wanted} must pass, and fails" + ("." if failing == [wanted] else f": {listed(failing)}.")
        elif now and all(after.tests[name] == "skipped" for name in now):
            yield f"{wanted} must pass, and was skipped."
        elif missed := [name for name in earlier if _fails_unseen(name, tests)]:
            yield f"{wanted} must pass, and did not run" + ("." if missed == [wanted] else f": {listed(missed)}.")
        elif earlier and not now and not all(map(before.failed_to_load, earlier)):
            yield f"{wanted} must pass, and did not run."


def _fails_unseen(name: str, tests: _Comparison) -> bool:
    """Whether a failing test went out of sight, which is not the same as being fixed."""
    unseen = tests.after.tests.get(name, "skipped") == "skipped"
    return tests.before.tests[name] == "failed" and unseen and name not in tests.fixed


def _no_improvement(checked: Checked, tests: _Comparison) -> Iterator[str]:
    if checked.must_improve and tests.before.red and not tests.after.green:
        made_progress = tests.fixed and not tests.broken and tests.after.named("passed")
        if not (checked.last_attempt and made_progress):
            yield "The test command has to pass, and it still does not."


def _broke_lint(checked: Checked) -> bool:
    before, after = checked.before.checks.lint, checked.after.checks.lint
    return before is not None and after is not None and before.passed and not after.passed


def _conflict_markers(patch: str) -> Iterator[str]:
    marked = []
    for file in re.split(r"^diff --git .*\n", patch, flags=re.MULTILINE):
        if re.search(r"^\+(<{7}|>{7})( |\r?$)", file, re.MULTILINE):
            header = re.search(r'^\+\+\+ "?b/(.*?)"?\t?$', file, re.MULTILINE)
            marked.append(header[1] if header else "the change")
    if marked:
        yield f"Git conflict markers are left in {listed(marked)}."


def _summary(checked: Checked, tests: _Comparison, faults: list[str]) -> Iterator[str]:
    before, after, lint = tests.before, tests.after, checked.after.checks.lint
    yield "The checks failed." if faults else "The checks passed." if after.green else "No check got worse."
    yield from (f"- {fault}" for fault in faults)
    yield from _test_report(tests, decided=bool(faults))
    if unknown := [name for name in checked.must_pass if not matching(name, {**before.tests, **after.tests})]:
        yield f"Ignored, because the runner reports no test by that name: must_pass {listed(unknown)}."
    if lint:
        excuse = "" if lint.passed or _broke_lint(checked) else " It did not pass before this change either."
        yield f"Lint: {_ending(lint)}.{excuse}"
    for result, shown in ((after.result, after.red), (lint, _broke_lint(checked))):
        if result and shown and result.output.strip():
            yield f"\nOutput of `{result.command}`:\n{clip(without_passes(result.output).strip(), OUTPUT_CHARACTERS)}"


def _test_report(tests: _Comparison, decided: bool) -> Iterator[str]:
    before, after = tests.before, tests.after
    if after.result is None:
        yield "There is no test command, so nothing was tested."
        return
    yield f"Tests: {_ending(after.result)}{_counts(after)}."
    if before.result and (before.result.exit_code, _counts(before)) != (after.result.exit_code, _counts(after)):
        yield f"Before this change: {_ending(before.result, named=False)}{_counts(before)}."
    if after.has_no_tests:
        yield "No test ran, so nothing was tested."
    if tests.fixed:
        yield f"Fixed: {listed(tests.fixed)}."
    if tests.still_failing:
        yield f"Failing, but not because of this change: {listed(tests.still_failing)}."
    if before.red and after.red and not after.tests and not decided:
        yield "The command failed before too, and names no tests, so this run decides nothing."


def _ending(result: CommandResult, named: bool = True) -> str:
    subject = f"`{result.command}`" if named else "it"
    if result.cannot_run:
        return f"{subject} could not be run ({result.cannot_run})"
    if result.timed_out:
        return f"{subject} timed out after {result.seconds:.0f} s"
    return f"{subject} exited with {result.exit_code}"


def _counts(run: Run) -> str:
    statuses: tuple[TestStatus, ...] = ("passed", "failed", "skipped")
    counts = [f"{len(names):,} {status}" for status in statuses if (names := run.named(status))]
    return f" ({', '.join(counts)})" if counts else ""
