"""A repository's files in a few lines, which are spent on its source first."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum

from wakeline.services.kit.paths import LANGUAGES, is_test, is_vendored, parent, upwards
from wakeline.services.kit.text import clip, one_line

MAX_LINES = 150
MAX_CHARS = 8_000
MAX_OF_A_FOLDER = 60
FEW_FILES = 20
LINES_FOR_FILES = 40
"""Kept free of deep folders, so that the files of the main source folder can be named."""

_SOURCE_SUFFIXES = tuple(LANGUAGES)
_ASIDE = re.compile(
    r"(?i)(^|/)(\.[^/]+|docs?([_-][^/]*)?|documentation|website|www|examples?|samples?|demos?|playgrounds?|templates?-[^/]*"
    r"|bench(es|marks?)?|_*fixtures?_*)/"
)
_JAVA_PACKAGES = re.compile(r"(?<=src/main/).*")


class Kind(IntEnum):
    """In the order in which they are shown."""

    SOURCE = 0
    TESTS = 1
    OTHER = 2
    ASIDE = 3
    """Docs, examples, fixtures, hidden folders and other people's code."""


def layout(paths: Sequence[str]) -> str:
    """A line with a count stands for what does not fit, and for a large folder with no source or tests."""
    tree = _Tree(paths)
    if len(paths) <= MAX_LINES:
        tree.open_all()
    else:
        for kind in (Kind.SOURCE, Kind.TESTS) if tree.has_source_folders else Kind:
            tree.open_folders(kind)
            tree.list_files(kind)
    return clip("\n".join(tree.lines("")), MAX_CHARS) or "(no files yet)"


class _Tree:
    def __init__(self, paths: Sequence[str]) -> None:
        self.opened = {""}
        """The folders whose subfolders are shown."""
        self.listed = {""}
        """The folders whose files are shown."""
        self.counts = Counter[str]()
        self._most = MAX_LINES if len(paths) <= MAX_LINES else MAX_OF_A_FOLDER
        self._files: dict[str, list[str]] = defaultdict(list)
        self._subfolders: dict[str, set[str]] = defaultdict(set)
        self._own: dict[str, tuple[Kind, int]] = {}
        """A folder's rank by its own files: their kind, and then the most source first."""
        self._kinds: dict[str, Kind] = {}
        """The best kind at or below a folder."""
        for path in paths:
            self._files[parent(path)].append(path)
        for folder, files in self._files.items():
            files.sort(key=lambda file: (not file.endswith(_SOURCE_SUFFIXES), file))
            sources = sum(file.endswith(_SOURCE_SUFFIXES) for file in files)
            kind = _kind(folder, has_source=sources > 0)
            self._own[folder] = kind, -sources
            for above in upwards(folder):
                self.counts[above] += len(files)
                self._kinds[above] = min(kind, self._kinds.get(above, kind))
                self._subfolders[parent(above)].update([above] if above else [])
        self.has_source_folders = any(self._kinds[each] is Kind.SOURCE for each in self._subfolders[""])

    def open_all(self) -> None:
        """But for the bulk beside the code, such as a folder of translations."""
        bulk = {each for each, count in self.counts.items() if count > FEW_FILES and self._kinds[each] > Kind.TESTS}
        self.opened = self.listed = set(self.counts) - (bulk if self.has_source_folders else set())

    def open_folders(self, kind: Kind) -> None:
        """Level by level and the largest first. A level with only one folder does not count, and many tests get one."""
        lines = len(list(self.lines("")))
        closed = {each for folder in self.opened for each in self._in_order(folder)[: self._most]} - self.opened
        waiting = sorted((0, -self.counts[each], each) for each in closed)
        while waiting:
            level, _, folder = heapq.heappop(waiting)
            inside = self._in_order(folder)
            added = min(len(inside), self._most + 1) + (folder in self._files) - 1
            fits = lines + added <= MAX_LINES - (LINES_FOR_FILES if level and added else 0)
            if (
                self._kinds[folder] is kind
                and fits
                and not (level and kind is Kind.TESTS and self.counts[folder] > FEW_FILES)
            ):
                self.opened.add(folder)
                lines += added
                for each in inside[: self._most]:
                    heapq.heappush(waiting, (level + (added > 0), -self.counts[each], each))

    def list_files(self, kind: Kind) -> None:
        shown = list(self.lines(""))
        lines, chars = len(shown), sum(len(line) + 1 for line in shown)
        for folder in sorted(self._own.keys() & self.opened - self.listed, key=lambda each: (self._own[each], each)):
            files = self._files[folder]
            more_lines, more_chars = lines + len(files) - 1, chars + sum(len(file) + 1 for file in files)
            if self._own[folder][0] <= kind and more_lines <= MAX_LINES and more_chars <= MAX_CHARS:
                self.listed.add(folder)
                lines, chars = more_lines, more_chars

    def lines(self, folder: str) -> Iterator[str]:
        """A folder's source folders, its own files, and then its other folders."""
        if folder not in self.opened:
            yield _counted(f"{folder}/", self.counts[folder])
            return
        subfolders, files = self._in_order(folder), self._files.get(folder, [])
        shown = subfolders[: self._most]
        yield from (line for each in shown if self._kinds[each] is Kind.SOURCE for line in self.lines(each))
        if folder in self.listed:
            most = len(files) if folder else self._most
            yield from (one_line(file, 300) for file in files[:most])
            yield from [f"(and {len(files) - most} more files)"] if files[most:] else []
        elif files:
            yield _counted(f"{folder}/*" if subfolders else f"{folder}/", len(files))
        yield from (line for each in shown if self._kinds[each] is not Kind.SOURCE for line in self.lines(each))
        if more := len(subfolders) - len(shown):
            yield f"(and {more} more folders in {one_line(folder, 300) or '.'}/)"

    def _in_order(self, folder: str) -> list[str]:
        return sorted(self._subfolders[folder], key=lambda each: (self._kinds[each], each))


def _counted(name: str, count: int) -> str:
    return f"{one_line(name, 300)} ({count} file{'s' * (count != 1)})"


def _kind(folder: str, *, has_source: bool) -> Kind:
    named = _JAVA_PACKAGES.sub("", f"{folder}/")  # Such as `com/example/demo`.
    if _ASIDE.search(named) or is_vendored(named):
        return Kind.ASIDE
    if is_test(f"{named}file"):
        return Kind.TESTS
    return Kind.SOURCE if has_source else Kind.OTHER
