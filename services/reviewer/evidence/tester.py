"""Whether a change passes its checks, which it does if it makes nothing worse than on the tree that it came from."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from wakeline.contracts.check_results import LEADING_FAILURES, CommandResult, TestStatus, failure_lines
from wakeline.contracts.diffs import read_diff
from wakeline.contracts.reviewer import Judgement
from wakeline.contracts.split import Split
from wakeline.contracts.workspace import Diff
from wakeline.services.kit.ci_files import is_ci_file
from wakeline.services.kit.failures import clip_check_output
from wakeline.services.kit.suite_output import without_passes
from wakeline.services.reviewer.evidence.experiments import Outcome
from wakeline.services.reviewer.evidence.runs import NO_RUN, Run, is_called, listed, matching, paired

FAILED = "The checks failed."
MAX_LISTED = 50
OUTPUT_CHARACTERS = 6000
MAX_OUTPUTS = 12

_CONFLICT_MARKER = re.compile(r"(<{7}|>{7})( |\r?$)")
LARGE_LINES = 500
LARGE_FILES = 25


@dataclass(frozen=True)
class CheckInputs:
    before: Outcome
    after: Outcome
    split: Split
    excused: frozenset[str] = frozenset()
    patch: str = ""
    must_pass: tuple[str, ...] = ()
    must_improve: bool = False
    """The tests are the only judge, so a change that leaves them red has not done its job."""
    last_attempt: bool = False


@dataclass(frozen=True)
class _Comparison:
    before: Run
    after: Run
    broken: list[str]
    fixed: list[str]
    still_failing: list[str]


class JudgementDraft(Judgement):
    """A judgement that may still gain notes and faults, so the parts of its summary are kept apart."""

    summary: str = ""
    heading: str
    lines: tuple[str, ...]
    output: str
    """The output of the commands that failed."""

    def with_notes(self, notes: Iterable[str], **fields: object) -> Self:
        return self.model_copy(update={"lines": (*self.lines, *notes), **fields})

    def with_fault(self, fault: str, output: str = "") -> Self:
        failed = {"passed": False, "heading": FAILED, "faults": (*self.faults, fault)}
        return self.model_copy(update={**failed, "lines": (f"- {fault}", *self.lines), "output": self.output + output})

    def finished(self) -> Judgement:
        return Judgement(**{**dict(self), "summary": "\n".join([self.heading, *self.lines]) + self.output})


def judge(checked: CheckInputs) -> JudgementDraft:
    before, after = checked.before.run(checked.excused), checked.after.run(checked.excused)
    written = {name for hunk in checked.split.hunks for name in hunk.tests}
    parts = [_compare(old, new, written) for old, new in paired(before, after)]
    tests = _together(before, after, parts)
    faults = [
        *([f"Broken by this change: {listed(tests.broken, 20)}."] if tests.broken else []),
        *(fault for part in parts for fault in _test_faults(part, _subject("The test command", part.after, after))),
        *_unmet(checked.must_pass, tests),
        *_no_improvement(checked, tests),
        *_lint_faults(checked),
        *_conflict_markers(checked.patch),
    ]
    return JudgementDraft(
        passed=not faults,
        heading=FAILED if faults else "The checks passed." if after.green else "No check got worse.",
        lines=tuple(_summary(checked, tests, parts, faults)),
        output="".join(_outputs(checked, after)),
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


def _together(before: Run, after: Run, parts: list[_Comparison]) -> _Comparison:
    broken = dict.fromkeys(name for part in parts for name in part.broken)
    fixed = dict.fromkeys(name for part in parts for name in part.fixed)
    still_failing = dict.fromkeys(name for part in parts for name in part.still_failing if name not in broken)
    return _Comparison(before, after, list(broken), list(fixed), list(still_failing))


def _subject(of_the_whole: str, part: Run, whole: Run) -> str:
    return of_the_whole if part is whole else part.title


def _test_faults(tests: _Comparison, subject: str) -> Iterator[str]:
    before, after = tests.before, tests.after
    if after.result is None or after.exited_well:
        return
    stops_sooner = after.result.stopped_early and not before.partial
    if before is NO_RUN and after.red and not tests.broken:
        yield f"{subject} is new, and fails."
    elif after.result.cannot_run and not (before.result and before.result.cannot_run):
        yield f"{subject} can no longer be run."
    elif after.result.timed_out and not (before.result and before.result.timed_out):
        yield f"{subject} timed out, which it did not do before this change."
    elif tests.broken:
        return
    elif before.green:
        yield f"{subject} passed before this change, and fails now."
    elif after.red and (not before.red or (before.result and before.result.cannot_run and not after.result.cannot_run)):
        yield f"{subject} had no tests to run before this change, and fails now."
    elif after.red and before.named("passed") and (stops_sooner or not (after.tests or after.ran_to_its_end)):
        yield f"Some tests passed before this change, and now {subject.replace('The test', 'the test', 1)} stops short."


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


def _no_improvement(checked: CheckInputs, tests: _Comparison) -> Iterator[str]:
    if checked.must_improve and tests.before.red and not tests.after.green:
        made_progress = tests.fixed and not tests.broken and tests.after.named("passed")
        if not (checked.last_attempt and made_progress):
            yield "The test command has to pass, and it still does not."


def _broken_lints(checked: CheckInputs) -> Iterator[tuple[CommandResult, bool]]:
    """The lints that the change broke, and whether each is new. A tool that was already missing excuses one."""
    before, after = (Run(outcome.checks.lint, {}) for outcome in (checked.before, checked.after))
    lacking_tools = {part.group for part in before.parts if part.result and part.result.cannot_run}
    for old, new in paired(before, after) if before.result else ():
        if new.result and not new.exited_well:
            is_excused = new.result.cannot_run and new.group in lacking_tools
            if old.exited_well or (old is NO_RUN and not is_excused):
                yield new.result, old is NO_RUN


def _lint_faults(checked: CheckInputs) -> Iterator[str]:
    for result, is_new in _broken_lints(checked):
        subject = "The lint command" if result is checked.after.checks.lint else f"The lint {result.title}"
        yield f"{subject} is new, and fails." if is_new else f"{subject} passed before this change, and fails now."


def _conflict_markers(patch: str) -> Iterator[str]:
    files = (file for file in read_diff(patch, "the change") if any(map(_CONFLICT_MARKER.match, file.lines("+"))))
    if marked := [file.path for file in files]:
        yield f"Git conflict markers are left in {listed(marked)}."


def _summary(checked: CheckInputs, tests: _Comparison, parts: list[_Comparison], faults: list[str]) -> Iterator[str]:
    before, after, lint = tests.before, tests.after, checked.after.checks.lint
    yield from (f"- {fault}" for fault in faults)
    if faults and checked.after.messages:
        wanted = (name for each in checked.must_pass for name in matching(each, tests.still_failing))
        failing = list(dict.fromkeys([*tests.broken, *wanted, *tests.still_failing]))
        yield from failure_lines(failing[:LEADING_FAILURES], checked.after.messages)
    yield from _test_report(tests, parts, decided=bool(faults))
    if unknown := [name for name in checked.must_pass if not matching(name, {**before.tests, **after.tests})]:
        yield f"Ignored, because the runner reports no test by that name: must_pass {listed(unknown)}."
    broken = [result for result, _ in _broken_lints(checked)]
    for result in lint.each_part if lint else ():
        is_old = not result.passed and result not in broken and lint not in broken
        excuse = " So it checks nothing." if result.cannot_run else " It did not pass before this change either."
        yield f"Lint: {_ending(result)}.{excuse * is_old}{result.never_ran}"


def _outputs(checked: CheckInputs, after: Run) -> Iterator[str]:
    shown = [part.result for part in after.parts if part.result and part.red]
    shown += [result for result, _ in _broken_lints(checked)]
    room = max(OUTPUT_CHARACTERS * 2 // max(len(shown), 2), 1000)
    for result in shown[:MAX_OUTPUTS]:
        if result.output.strip():
            printed = clip_check_output(without_passes(result.output).strip(), room, result.whole_output)
            yield f"\n\nOutput of {result.title}:\n{printed}"


def _test_report(tests: _Comparison, parts: list[_Comparison], decided: bool) -> Iterator[str]:
    if tests.after.result is None:
        yield "There is no test command, so nothing was tested."
        return
    for before, after in ((part.before, part.after) for part in parts):
        if after.result:
            yield f"Tests: {_ending(after.result)}{_counts(after)}.{after.result.never_ran}"
        if before.result and (before.ending, _counts(before)) != (after.ending, _counts(after)):
            yield f"Before this change: {_ending(before.result, named=False)}{_counts(before)}."
    if tests.after.has_no_tests:
        yield "No test ran, so nothing was tested."
    if tests.fixed:
        yield f"Fixed: {listed(tests.fixed)}."
    if tests.still_failing:
        yield f"Failing, but not because of this change: {listed(tests.still_failing)}."
    for part in parts:
        if part.before.red and part.after.red and not part.after.tests and not decided:
            subject = _subject("The command", part.after, tests.after)
            yield f"{subject} failed before too, and names no tests, so this run decides nothing."


def _ending(result: CommandResult, named: bool = True) -> str:
    subject = result.title if named else "it"
    if result.cannot_run:
        return f"{subject} could not be run ({result.cannot_run})"
    if result.timed_out:
        return f"{subject} timed out after {result.seconds:.0f} s"
    return f"{subject} exited with {result.exit_code}"


def _counts(run: Run) -> str:
    statuses: tuple[TestStatus, ...] = ("passed", "failed", "skipped")
    counts = [f"{len(names):,} {status}" for status in statuses if (names := run.named(status))]
    return f" ({', '.join(counts)})" if counts else ""


def flags(diff: Diff) -> tuple[str, ...]:
    """What a person should look at in a change before it is committed."""
    found = []
    if deleted := [file.path for file in diff.files if file.status == "deleted"]:
        found.append(f"Deletes {listed(deleted)}.")
    if ci_files := [file.path for file in diff.files if is_ci_file(file.path)]:
        found.append(f"Changes CI files: {listed(ci_files)}.")
    lines = sum(file.added + file.removed for file in diff.files)
    if lines > LARGE_LINES or diff.file_count > LARGE_FILES:
        at_least = "at least " if diff.file_count > len(diff.files) else ""
        files = "1 file" if diff.file_count == 1 else f"{diff.file_count:,} files"
        found.append(f"A large change: {at_least}{lines:,} lines in {files}.")
    return tuple(found)
