"""What a change did to the files that decide what is checked, and to each test that they declare."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

from wakeline.contracts.workspace import Diff
from wakeline.services.reviewer.sources import brace_source, indented_source, python_source
from wakeline.services.reviewer.sources.declared import Declared
from wakeline.services.reviewer.weakening import build_files, runner_config, scripts, suite_files
from wakeline.services.reviewer.weakening.reach import Reach
from wakeline.services.reviewer.weakening.runner_config import ChangedFile

_SCRIPT = r"\.[cm]?[jt]sx?$"
_READERS: dict[str, Callable[[str, str], list[Declared] | None]] = {
    r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$": python_source.declared_in,
    rf"[._-](test|spec){_SCRIPT}|(^|/)(__tests__/.*|tests?/.*|test(-[^/]*)?){_SCRIPT}": brace_source.declared_in_script,
    r"_test\.go$": brace_source.declared_in_go,
    r"\.rs$": brace_source.declared_in_rust,
    r"_test\.dart$": brace_source.declared_in_script,
    indented_source.PATHS: indented_source.declared_in,
}
_IDENTITIES: tuple[Callable[[Declared], Hashable], ...] = (
    lambda test: (test.label, test.body),
    lambda test: test.label,
    lambda test: (test.name, test.body),
    lambda test: test.body,
    lambda test: test.name,
    lambda test: test.shape,
)
"""The ways to recognise a test after a change, surest first."""


def reader_for(path: str) -> Callable[[str, str], list[Declared] | None] | None:
    return next((read for pattern, read in _READERS.items() if re.search(pattern, path)), None)


def files_to_read(diff: Diff, reach: Reach) -> tuple[str, ...]:
    """The small files that decide what runs come first, in case the texts cannot all be read."""
    command = reach.with_delegates
    paths = [file.path for file in diff.files if not file.binary]
    runner = [path for path in paths if runner_config.is_config(path, command) or reach.runs(path)]
    runner += filter(build_files.is_build_file, paths)
    return tuple(dict.fromkeys([*runner, *filter(reader_for, paths), *filter(is_shell_test, paths)]))


def is_shell_test(path: str) -> bool:
    return scripts.is_shell(path) and suite_files.holds_tests(path)


@dataclass(frozen=True)
class Edits:
    """What a change did to the files that `files_to_read` names."""

    reach: Reach
    changes: list[ChangedFile]
    unread: list[str]
    kept: list[tuple[Declared, Declared]]
    removed: list[Declared]
    written: list[Declared]


def read_edits(diff: Diff, reach: Reach, before: Mapping[str, str], after: Mapping[str, str]) -> Edits:
    wanted = set(files_to_read(diff, reach))
    changes, unread = [], []
    for file in (file for file in diff.files if file.path in wanted):
        old = "" if file.status == "added" else before.get(file.path)
        new = "" if file.status == "deleted" else after.get(file.path)
        if old is None or new is None:
            unread.append(file.path)
        else:
            changes.append(ChangedFile(file.path, _clean(old), _clean(new)))

    removed: list[Declared] = []
    written: list[Declared] = []
    for change in changes:
        if read := reader_for(change.path):
            old_tests, new_tests = read(change.path, change.before), read(change.path, change.after)
            if old_tests is None or new_tests is None:
                unread.append(change.path)
            else:
                removed += old_tests
                written += new_tests
    kept: list[tuple[Declared, Declared]] = []
    for identity in _IDENTITIES:
        removed, written = _pair(removed, written, identity, kept)
    return Edits(reach, changes, unread, kept, removed, written)


def _clean(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _pair(
    old: list[Declared],
    new: list[Declared],
    identity: Callable[[Declared], Hashable],
    pairs: list[tuple[Declared, Declared]],
) -> tuple[list[Declared], list[Declared]]:
    """Add the tests that have the same identity to `pairs`, and return the rest of each side."""
    waiting = defaultdict(list)
    for test in new:
        waiting[identity(test)].append(test)
    unpaired = []
    for test in old:
        if twins := waiting[identity(test)]:
            pairs.append((test, twins.pop(0)))
        else:
            unpaired.append(test)
    return unpaired, [test for tests in waiting.values() for test in tests]
