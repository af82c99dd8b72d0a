"""Whether a change makes the checks easier to pass. A false alarm costs a good session its `verified`."""

import re
from collections import Counter
from collections.abc import Iterator

from wakeline.contracts.workspace import Diff
from wakeline.services.reviewer.flags import listed
from wakeline.services.reviewer.runs import Run, is_called, is_load_error, matching, without_case
from wakeline.services.reviewer.sources import indented_source
from wakeline.services.reviewer.sources.declared import Declared
from wakeline.services.reviewer.weakening import build_files, runner_config, scripts, suite_files
from wakeline.services.reviewer.weakening.edits import Edits, is_shell_test, reader_for
from wakeline.services.reviewer.weakening.reach import Reach
from wakeline.services.reviewer.weakening.runner_config import ChangedFile


def weakened(before: Run, after: Run, diff: Diff, edits: Edits) -> list[str]:
    in_source = list(_in_source(edits, after))
    told = {test.name for test, _ in in_source}
    in_results = [
        f"The test {name} {what}."
        for name, what in _in_results(before, after, edits)
        if not any(is_called(name, declared) for declared in told)
    ]
    old_tests = [*edits.removed, *(old for old, _ in edits.kept)]
    found = [
        *_in_runner(before, after, diff, edits, same_tests_ran=bool(before.tests and after.tests) and not in_results),
        *(f"The test {test.label} {what}." for test, what in in_source),
        *in_results,
        *suite_files.deleted_unseen(before, after, diff, parsed={test.path for test in old_tests}),
        *suite_files.not_rebuilt(after, diff),
    ]
    new_tests = {test.path for test in edits.written}
    return found or list(suite_files.passing_without_a_fix(before, after, diff, edits.changes, new_tests))


def _in_source(edits: Edits, after: Run) -> Iterator[tuple[Declared, str]]:
    for test in edits.removed:
        # It may have moved to a file that could not be read, and then only the results can tell.
        moved = any(map(reader_for, edits.unread)) and any(is_called(name, test.name) for name in after.tests)
        if not moved:
            yield test, "was deleted"
    for old, new in edits.kept:
        if new.skips > old.skips and not _passes(new, after):
            yield new, "is now skipped, deselected or expected to fail"
        elif old.asserts and not new.asserts:
            yield new, "has lost all its assertions"


def _passes(test: Declared, run: Run) -> bool:
    """A conditional skip that does not apply weakens nothing. Only Python's runners never report a mark as a pass."""
    statuses = {status for name, status in run.tests.items() if is_called(name, test.name)}
    return test.path.endswith(".py") and statuses == {"passed"}


def _in_results(before: Run, after: Run, edits: Edits) -> Iterator[tuple[str, str]]:
    ran = {name for name, status in before.tests.items() if status != "skipped"}
    yield from ((name, "is now skipped or expected to fail") for name in after.named("skipped") if name in ran)
    if after.partial or not (after.tests or after.has_no_tests):
        return
    suites = {name.rpartition(" > ")[0] for name in before.tests}  # Node's runner reports them like tests.
    lost = sorted(name for name in ran - suites if name not in after.tests and not before.failed_to_load(name))
    yield from ((name, "no longer runs") for name in before.named("failed") if _never_loaded(name, after, edits))
    arrived = [name for name, status in after.tests.items() if name not in before.tests and status != "skipped"]
    renamed = [(old.name, new.name) for old, new in edits.kept if old.name != new.name]
    spare = Counter(map(_function, arrived))
    for name in lost:
        successors = (name, *(name.replace(old, new) for old, new in renamed if is_called(name, old)))
        if _failing_case_was_dropped(name, before, after):
            yield name, "no longer runs"
        elif successor := next((key for key in map(_function, successors) if spare[key]), None):
            spare[successor] -= 1
        else:
            yield name, "no longer runs"


def _failing_case_was_dropped(name: str, before: Run, after: Run) -> bool:
    """No other case makes up for one that failed. If all of several have new names, they were only relabelled."""
    test = without_case(name)
    if test == name or before.tests[name] != "failed":
        return False
    old, new = ({case for case in run.tests if case.startswith(f"{test}[")} for run in (before, after))
    return bool(old & new) or (len(old) == 1 and bool(new))


def _never_loaded(name: str, after: Run, edits: Edits) -> bool:
    """Whether a Python file that failed to load was put out of the runner's sight instead of being repaired."""
    if not (is_load_error(name) and name.endswith(".py")) or matching(name, after.tests):
        return False
    return not any(f"/{change.path}".endswith(f"/{name}") for change in edits.changes)


def _function(name: str) -> str:
    """What is left of a runner's name when the test moves to another file or suite, or its parameters are edited."""
    if go_test := re.search(r"(?:^|::|[. ])(Test\w*)/", name):
        return go_test[1]
    if ".rs - " in name:
        return "a Rust doctest"
    last = re.split(r"::| > ", re.sub(r" \([\w.]+\)$", "", without_case(name)))[-1]
    return last if " " in last else last.rpartition(".")[2]


def _in_runner(before: Run, after: Run, diff: Diff, edits: Edits, same_tests_ran: bool) -> Iterator[str]:
    if after.result is None:
        return
    yield from runner_config.new_hooks(edits.changes)
    for file in diff.files:
        if file.status == "added" and runner_config.shadows_the_runner(file.path):
            yield f"{file.path} is new, and Python can load it in place of the test runner."
    if before.tests and after.green and not after.tests and not after.ran_to_its_end:
        yield "The test command exits with 0 but no longer reports any test."
    if before.red and after.result.passed and (hidden := sorted({*before.named("failed")} & {*after.named("failed")})):
        yield f"The test command now exits with 0, though it still reports failures: {listed(hidden, 5)}."
    if before.has_no_tests or (before.result and before.result.cannot_run):
        return
    yield from runner_config.changed_settings(edits.changes, edits.reach.with_delegates, same_tests_ran)
    yield from build_files.switched_off(edits.changes, same_tests_ran)
    for change in (change for change in edits.changes if change.before):
        yield from _in_script(change, edits.reach, was_red=before.red)
    for path in edits.unread:
        if not (reader_for(path) or build_files.is_build_file(path)):
            yield f"{path} affects what the test command runs. It was changed, and could not be read."


def _in_script(change: ChangedFile, reach: Reach, was_red: bool) -> Iterator[str]:
    if not reach.runs(change.path):
        if is_shell_test(change.path) and change.after and scripts.is_gutted(change):
            yield f"The test {change.path} can now pass without making its checks."
    elif reader_for(change.path) not in (None, indented_source.declared_in):
        if _has_checks(change.before) and not _has_checks(change.after):
            yield f"{change.path}, which the test command runs, has lost all its assertions."
    elif reach.runs_directly(change.path) or scripts.checks_less(change, was_red):
        yield from runner_config.changed_script(change)


def _has_checks(script: str) -> bool:
    return bool(
        re.search(r"^(?!\s*(#|//|import |const .*require)).*\b(assert|expect|raise|throw)", script, re.MULTILINE)
    )
