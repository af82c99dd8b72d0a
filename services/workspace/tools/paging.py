"""A file's lines in parts that fit one call, and the refusal to take such a part for the whole file."""

from collections.abc import Sequence

from wakeline.services.workspace.tools.editing import ToolError

MAX_READ_CHARS = 40_000
MAX_LINE_CHARS = MAX_READ_CHARS - 200
"""A line that fits in a call is never cut."""
PREVIEW_CHARS = 2000
"""Of a longer line, unless a call starts at it."""


def numbered(lines: Sequence[str], offset: int = 1, limit: int | None = None, column: int = 1) -> str:
    if not lines:
        return "The file is empty."
    first, skipped = max(offset, 1), max(column, 1) - 1
    if first > len(lines):
        raise ToolError(f"The file has only {len(lines):,} lines.")
    if skipped and skipped >= len(lines[first - 1]):
        raise ToolError(f"Line {first:,} has only {len(lines[first - 1]):,} characters.")
    rows = _rows(lines, first, limit, skipped)
    if (following := first + len(rows)) <= len(lines):
        rows.append(f"[The file has {len(lines):,} lines. Read on with offset={following}.]")
    return "\n".join(rows)


def _rows(lines: Sequence[str], first: int, limit: int | None, skipped: int) -> list[str]:
    rows: list[str] = []
    room = MAX_READ_CHARS
    for number, line in enumerate(lines[first - 1 :][:limit], first):
        start, size = (0, PREVIEW_CHARS) if rows else (skipped, MAX_LINE_CHARS)
        row = f"{number:6}\t{line[start:]}"
        if len(line) - start > MAX_LINE_CHARS:
            rest = f"offset={number}, column={start + size + 1}"
            note = f"[Line {number:,} has {len(line):,} characters. Read on with {rest}.]"
            row = f"{number:6}\t{shortened(line[start:], size)}\n{note}"
        if (room := room - len(row) - 1) < 0:
            break
        rows.append(row)
    return rows


def shortened(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[:limit]} [... {len(line) - limit:,} more characters]"


def refuse_a_part(lines: Sequence[str], content: str) -> None:
    """A model that writes back what it read may also drop the notes, or keep the numbers."""
    written = content.replace("\r\n", "\n").rstrip("\n").split("\n")
    remedy = "Nothing was written. Use Edit to change a part of the file."
    if sum(new == f"{number:6}\t{old}" for number, (old, new) in enumerate(zip(lines, written, strict=False), 1)) > 1:
        raise ToolError(f"The content has Read's line numbers, which are not in the file. {remedy}")
    too_long = (line for line in lines if len(line) > MAX_LINE_CHARS)
    cuts = {line[:size].rstrip() for line in too_long for size in (PREVIEW_CHARS, MAX_LINE_CHARS)}
    if (cuts - set(lines)) & {line.rstrip() for line in written}:
        raise ToolError(f"A long line ends where Read cut it, so the rest of it would be lost. {remedy}")
    page = len(_rows(lines, 1, None, 0))
    seen = "\n".join(lines[:page]).rstrip("\n").split("\n")[-3:]
    if written[-3:] == seen != list(lines[-3:]) and any(lines[page:]):
        raise ToolError(f"The content ends where Read stopped, at line {page:,} of {len(lines):,}. {remedy}")
