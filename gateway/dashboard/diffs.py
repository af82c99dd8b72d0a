"""A diff's hunks as numbered and highlighted rows, for showing in one column or two. No I/O."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from markupsafe import Markup

from wakeline.contracts.diffs import Hunk
from wakeline.gateway.dashboard.markup import highlight_lines, lexer_for


class Row(NamedTuple):
    kind: Literal["added", "removed", "same", "note"]
    old: int | None
    new: int | None
    html: Markup


@lru_cache(256)
def rows(hunk: Hunk, path: str) -> list[Row]:
    """Each side is highlighted as a whole, so that a string or comment can span lines."""
    before, after = _side(hunk, "-", hunk.old_start, path), _side(hunk, "+", hunk.new_start, path)
    found = []
    for line in hunk.lines:
        if line.startswith("-"):
            number, html = next(before)
            found.append(Row("removed", number, None, html))
        elif line.startswith("+"):
            found.append(Row("added", None, *next(after)))
        elif line.startswith(" "):
            found.append(Row("same", next(before)[0], *next(after)))
        else:
            found.append(Row("note", None, None, Markup.escape(line)))
    return found


def row_pairs(hunk: Hunk, path: str) -> Iterator[tuple[Row | None, Row | None]]:
    """The rows of the left and the right column."""
    for is_change, group in groupby(rows(hunk, path), lambda row: row.kind != "same"):
        run = list(group)
        if is_change:
            yield from zip_longest(*([row for row in run if row.kind == kind] for kind in ("removed", "added")))
        yield from ((row, row) for row in run if row.kind in ("same", "note"))


def _side(hunk: Hunk, sign: str, first: int, path: str) -> Iterator[tuple[int, Markup]]:
    lines = [line[1:] for line in hunk.lines if line.startswith((sign, " "))]
    return enumerate(highlight_lines(lines, lexer_for(path)), first)
