"""A unified diff as files, hunks and highlighted rows, for showing in one column or two. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from markupsafe import Markup

from wakeline.gateway.dashboard.markup import highlight_lines, lexer_for

HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@")
FILE = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$')
NOTES = ("new file", "deleted file", "old mode", "new mode", "rename ", "Binary files")


class Row(NamedTuple):
    kind: Literal["added", "removed", "same", "note"]
    old: int | None
    new: int | None
    html: Markup


@dataclass
class Hunk:
    path: str
    heading: str
    old: int
    new: int
    lines: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> list[Row]:
        """Each side is highlighted as a whole, so that a string or comment can span lines."""
        before, after = self._side("-", self.old), self._side("+", self.new)
        rows = []
        for line in self.lines:
            if line.startswith("-"):
                number, html = next(before)
                rows.append(Row("removed", number, None, html))
            elif line.startswith("+"):
                rows.append(Row("added", None, *next(after)))
            elif line.startswith(" "):
                rows.append(Row("same", next(before)[0], *next(after)))
            else:
                rows.append(Row("note", None, None, Markup.escape(line)))
        return rows

    @property
    def pairs(self) -> Iterator[tuple[Row | None, Row | None]]:
        for is_change, run in groupby(self.rows, lambda row: row.kind != "same"):
            rows = list(run)
            if is_change:
                yield from zip_longest(*([row for row in rows if row.kind == kind] for kind in ("removed", "added")))
            yield from ((row, row) for row in rows if row.kind in ("same", "note"))

    def _side(self, sign: str, first: int) -> Iterator[tuple[int, Markup]]:
        lines = [line[1:] for line in self.lines if line.startswith((sign, " "))]
        return enumerate(highlight_lines(lines, lexer_for(self.path)), first)


@dataclass
class ChangedFile:
    path: str
    notes: list[str] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)

    def count(self, sign: str) -> int:
        return sum(line.startswith(sign) for hunk in self.hunks for line in hunk.lines)


@lru_cache(16)
def parse(patch: str, path: str = "") -> list[ChangedFile]:
    """`path` names the file of a patch that has no heading."""
    files: list[ChangedFile] = []
    for line in patch.removesuffix("\n").split("\n") if patch else []:
        if heading := FILE.match(line):
            files.append(ChangedFile(heading[1]))
            continue
        if not files:
            files.append(ChangedFile(path))
        file = files[-1]
        if hunk := HUNK.match(line):
            file.hunks.append(Hunk(file.path, line, int(hunk[1]), int(hunk[2])))
        elif file.hunks:
            file.hunks[-1].lines.append(line)
        elif line.startswith("+++ b/"):
            file.path = line.removeprefix("+++ b/").removesuffix("\t")
        elif line.startswith(NOTES):
            file.notes.append(line.removesuffix(" mode 100644"))
    return files
