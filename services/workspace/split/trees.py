"""Writes a change's mixed trees into the clone, and lists its test hunks. The trees are derived, so none is stored."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice

from wakeline.contracts.project_commands import Commands
from wakeline.contracts.split import ChangedPackage, Split, TestHunk
from wakeline.contracts.workspace import Diff, Mix
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import printable
from wakeline.services.kit.paths import is_documentation
from wakeline.services.kit.text import clip
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.tree_files import GitTree, as_bytes, as_text
from wakeline.services.workspace.split.changes import ChangeSides, packages, split
from wakeline.services.workspace.split.comments import differ_only_in_comments
from wakeline.services.workspace.split.fault_injection import broken
from wakeline.services.workspace.split.mixed_files import splitter_for

MAX_HUNKS = 500
MAX_PACKAGES = 20
MAX_HUNK_CHARS = 3000
MAX_LINES = 20_000
_DECLARATION = re.compile(
    r"""\b(?:def|func|fn|void|function)\s+(\w+)|\b(?:it|test|specify)\b[.\w]*\s*\(?\s*(["'`])(.+?)\2"""
)
_BUILT = re.compile(r"\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|f|f90|proto)$")


def make_split(clone: Clone, mix: Mix, diff: Diff, commands: Commands, secrets: Secrets) -> Split:
    """Splits the change between the two trees of `mix`. Blocking."""
    before, after, folder = GitTree(clone, mix.before), GitTree(clone, mix.after), clone.repository.folder
    changed = list(clone.changes(mix.before, mix.after))
    sides = split(changed, before, after, commands, folder)
    for_old_code = sides.with_new_tests | sides.with_new_dependencies
    added = {path for path in sides.code if path not in before.paths}
    sources = packages(sides, after)
    built = {(path.partition("/")[0], found[0]): path for path in sorted(sides.code) if (found := _BUILT.search(path))}
    return Split(
        mix=mix,
        diff=diff,
        old_tests=after.with_files(before, sides.tests, sides.with_old_tests),
        old_tests_at_least=after.with_files(before, sides.tests - sides.in_doubt, sides.with_old_tests),
        new_tests=before.with_files(after, sides.tests, for_old_code),
        new_tests_and_files=before.with_files(
            after, sides.tests | added, {path: text for path, text in for_old_code.items() if path not in added}
        ),
        only_documentation=all(map(is_documentation, changed)),
        same_code=all(_has_same_code(path, sides, before, after) for path in sides.code),
        hunks=tuple(islice(_test_hunks(sides, before, after, secrets), MAX_HUNKS)),
        packages=tuple(
            _package(name, files, after, may_break=place < MAX_PACKAGES)
            for place, (name, files) in enumerate(sources.items())
        ),
        built_sources=tuple(map(printable, built.values())),
    )


def with_tests_of(clone: Clone, base: GitTree, work: GitTree, other: GitTree, commands: Commands) -> str:
    """Of two changes to `base`: the code of `work`, with the test side of `other` and the dependencies that it adds."""
    folder, changed = clone.repository.folder, clone.changes(base.tree, other.tree)
    own = split(clone.changes(base.tree, work.tree), base, work, commands, folder)
    # A new file that is in doubt may be the product's, and no old test reads it. An old one may be what they expect.
    dropped = own.tests - (own.in_doubt - base.paths.keys())
    code = GitTree(clone, work.with_files(base, dropped, own.with_old_tests))
    wanted = split(changed, base, other, commands, folder).tests
    sides = split(changed.keys() & clone.changes(code.tree, other.tree), code, other, commands, folder)
    mixed = sides.with_new_tests | sides.with_new_dependencies
    # A source file that cannot be parsed counts as a test, and taking it whole would bring the other's code.
    for path in sides.tests - wanted:
        if path in code.paths and (kind := splitter_for(path)):
            with suppress(ValueError, RecursionError):
                mixed[path] = as_bytes(kind.mix(as_text(code.read(path)), as_text(other.read(path))))
    return code.with_files(other, wanted, mixed)


def _has_same_code(path: str, sides: ChangeSides, before: GitTree, after: GitTree) -> bool:
    if is_documentation(path):
        return True
    old, new = before.paths.get(path), after.paths.get(path)
    if not (old and new and old.mode == new.mode and new.mode.startswith("100")):
        return False
    return differ_only_in_comments(path, before.read(path), sides.with_old_tests.get(path) or after.read(path))


def _package(name: str, files: list[str], after: GitTree, *, may_break: bool) -> ChangedPackage:
    is_regular = (path for path in files if may_break and after.paths[path].mode.startswith("100"))
    tree = after.with_files(after, (), {path: broken(path, after.read(path)) for path in is_regular})
    return ChangedPackage(
        name=printable(name), files=tuple(map(printable, files[:10])), broken=None if tree == after.tree else tree
    )


def _test_hunks(sides: ChangeSides, before: GitTree, after: GitTree, secrets: Secrets) -> Iterable[TestHunk]:
    for path in sorted(sides.tests | sides.with_old_tests.keys()):
        versions = sides.with_old_tests.get(path) or before.read(path), after.read(path)
        yield from hunks(printable(path), *(secrets.mask(each.decode("utf-8-sig", "replace")) for each in versions))


def hunks(path: str, old: str, new: str) -> Iterator[TestHunk]:
    before, after = old.splitlines(), new.splitlines()
    if "\0" in old + new or len(before) + len(after) > MAX_LINES:
        yield TestHunk(path=path, tests=(), diff="(It is not text, or too long to compare.)", removes=bool(old))
        return
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes():
        lines, tests = [f"@@ -{group[0][1] + 1} +{group[0][3] + 1} @@"], []
        for tag, start, end, new_start, new_end in group:
            if tag == "equal":
                lines += [f" {line}" for line in before[start:end]]
                continue
            lines += [*(f"-{line}" for line in before[start:end]), *(f"+{line}" for line in after[new_start:new_end])]
            tests += [*_tests_at(before, start, end), *_tests_at(after, new_start, new_end)]
        removes = any(tag in ("replace", "delete") for tag, *_ in group)
        named = tuple(dict.fromkeys(tests))[:50]
        yield TestHunk(path=path, tests=named, diff=clip("\n".join(lines), MAX_HUNK_CHARS), removes=removes)


def _tests_at(lines: list[str], start: int, end: int) -> Iterator[str]:
    """The tests that these lines belong to: any that they declare or decorate, or else the one that encloses them."""
    written = [number for number in range(start, end) if lines[number].strip()]
    if not written:
        return
    yield from filter(None, (_declared(lines[number]) for number in written))
    if re.match(r"\s*(@|#\[)", lines[written[-1]]):
        yield from list(filter(None, map(_declared, lines[end : end + 5])))[:1]
    elif not _declared(lines[written[0]]):
        above = (_declared(lines[number]) for number in reversed(range(max(start - 200, 0), start)))
        yield from filter(None, [next(filter(None, above), None)])


def _declared(line: str) -> str | None:
    found = _DECLARATION.search(line[:500])
    return (found[1] or found[3]) if found else None
