"""Makes a change's mixed trees in the clone. They follow from the two recorded trees, so none is stored."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import islice

from wakeline.contracts.settings import Commands
from wakeline.contracts.split import Package, Split, TestHunk
from wakeline.contracts.workspace import Diff, Mix
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import printable
from wakeline.services.kit.paths import is_documentation
from wakeline.services.workspace.git.clone import DELETED, Clone, Entry
from wakeline.services.workspace.sides.breaking import broken
from wakeline.services.workspace.sides.hunks import hunks
from wakeline.services.workspace.sides.splitting import Sides, packages, split

MAX_HUNKS = 500
MAX_PACKAGES = 20
_BUILT = re.compile(r"\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|f|f90|proto)$")


class GitVersion:
    def __init__(self, clone: Clone, tree: str) -> None:
        self.tree = tree
        self._clone = clone

    @cached_property
    def paths(self) -> dict[str, Entry]:
        return self._clone.entries(self.tree)

    def read(self, path: str) -> bytes:
        entry = self.paths.get(path)
        return self._clone.read(entry.id) if entry and entry.mode.startswith("100") else b""

    def naming(self, words: Collection[str]) -> Mapping[str, Collection[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        if patterns := [word for word in words if "\n" not in word]:
            search = ("grep", "-I", "-F", "-w", "-o", "-z", "-f", "-", self.tree)
            printed = self._clone.git.run(*search, stdin=os.fsencode("\n".join(patterns)), ok=(0, 1))
            for place, word in re.findall(r"([^\0]*)\0(.*)\n", os.fsdecode(printed)):
                found[word].add(place.partition(":")[2])
        return found

    def with_files(self, source: "GitVersion", whole: Iterable[str], written: Mapping[str, bytes]) -> str:
        """This tree, with some files as `source` has or lacks them, and others written anew."""
        entries = {path: source.paths.get(path, Entry(DELETED, "")) for path in whole}
        for path, content in written.items():
            entries[path] = Entry((self.paths.get(path) or source.paths[path]).mode, self._clone.write_blob(content))
        return self._clone.with_entries(self.tree, entries) if entries else self.tree


def make_split(clone: Clone, mix: Mix, diff: Diff, commands: Commands, secrets: Secrets) -> Split:
    """This blocks."""
    before, after, folder = GitVersion(clone, mix.before), GitVersion(clone, mix.after), clone.repository.folder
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
        hunks=tuple(islice(_test_hunks(sides, before, after, secrets), MAX_HUNKS)),
        packages=tuple(
            _package(name, files, after, may_break=place < MAX_PACKAGES)
            for place, (name, files) in enumerate(sources.items())
        ),
        built_sources=tuple(map(printable, built.values())),
    )


def _package(name: str, files: list[str], after: GitVersion, *, may_break: bool) -> Package:
    is_regular = (path for path in files if may_break and after.paths[path].mode.startswith("100"))
    tree = after.with_files(after, (), {path: broken(path, after.read(path)) for path in is_regular})
    return Package(
        name=printable(name), files=tuple(map(printable, files[:10])), broken=None if tree == after.tree else tree
    )


def _test_hunks(sides: Sides, before: GitVersion, after: GitVersion, secrets: Secrets) -> Iterable[TestHunk]:
    for path in sorted(sides.tests | sides.with_old_tests.keys()):
        versions = sides.with_old_tests.get(path) or before.read(path), after.read(path)
        yield from hunks(printable(path), *(secrets.mask(each.decode("utf-8-sig", "replace")) for each in versions))
