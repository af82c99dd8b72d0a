"""A file's text for Read, Write and Edit: shown in pages and excerpts, and written in the encoding that it had."""

import codecs
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wakeline.contracts.cuts import gap, rest_of_line
from wakeline.event_store.secrets import Secrets

UNKNOWN = "\ufffd"
NOT_UTF8 = re.compile("[\udc80-\udcff]")
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
MAX_READ_CHARS = 40_000
MAX_LINE_CHARS = MAX_READ_CHARS - 200
"""A line that fits in a call is never cut."""
PREVIEW_CHARS = 2000
"""How much of a longer line is shown, unless the call starts at that line."""
EXCERPT_CHARS = 240


class ToolError(Exception):
    """A call cannot be done. The model reads the reason."""


def lines_of(content: bytes, secrets: Secrets) -> list[str]:
    """A file's lines as an agent sees them, with secrets masked."""
    require_text(content)
    text = secrets.mask(NOT_UTF8.sub(UNKNOWN, content.decode("utf-8-sig", errors="surrogateescape")))
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def as_read(text: str) -> str:
    """Decoded text as Read shows it: with no BOM, plain line ends, and one character for every undecodable byte."""
    return NOT_UTF8.sub(UNKNOWN, text).removeprefix("\ufeff").replace("\r\n", "\n")


def require_text(content: bytes) -> None:
    if content.startswith(_WIDE):
        raise ToolError("This file is UTF-16 or UTF-32. Read and change it with Bash and iconv, and keep its encoding.")
    if b"\0" in content:
        raise ToolError(f"This is a binary file of {len(content):,} bytes.")


def rewritten(previous: bytes, content: str) -> bytes:
    """Encode a file's new text with the line ends and the BOM that it had, which the model cannot see."""
    if previous.startswith(_WIDE):
        require_text(previous)
    if not content.isascii() and NOT_UTF8.search(previous.decode(errors="surrogateescape")):
        raise ToolError("This file is not UTF-8, and this would change its encoding. Use Edit, or Bash with iconv.")
    encoded = (re.sub(r"\r?\n", "\r\n", content) if uses_crlf(previous) else content).encode(errors="replace")
    has_bom = previous.startswith(codecs.BOM_UTF8)
    return codecs.BOM_UTF8 + encoded.removeprefix(codecs.BOM_UTF8) if has_bom else encoded


def uses_crlf(content: bytes) -> bool:
    return 2 * content.count(b"\r\n") > content.count(b"\n")


def numbered(lines: Sequence[str], offset: int = 1, limit: int | None = None, column: int = 1) -> str:
    if not lines:
        return "The file is empty."
    first = max(offset, 1)
    return page((Row(*each) for each in enumerate(lines[first - 1 :], first)), len(lines), limit, column)


class Row(NamedTuple):
    number: int
    line: str
    above: str = ""
    """Lines without a number, such as the heading of a notebook's cell. They stay on this line's page."""
    below: str = ""


def page(rows: Iterable[Row], total: int, limit: int | None = None, column: int = 1) -> str:
    """As many of the rows as fit in one call, and how to read on."""
    shown, following = _fitting(rows, limit, max(column, 1) - 1)
    if not shown:
        raise ToolError(f"The file has only {total:,} lines.")
    if following:
        shown.append(f"[The file has {total:,} lines. Read on with offset={following}.]")
    return "\n".join(shown)


def _fitting(rows: Iterable[Row], limit: int | None, skipped: int) -> tuple[list[str], int | None]:
    """The rows' text, and the number of the first that is left out."""
    shown: list[str] = []
    room = MAX_READ_CHARS
    for number, line, above, below in rows:
        start, size = (0, PREVIEW_CHARS) if shown else (skipped, MAX_LINE_CHARS)
        if start and start >= len(line):
            raise ToolError(f"Line {number:,} has only {len(line):,} characters.")
        text = f"{number:6}\t{line[start:]}"
        if len(line) - start > MAX_LINE_CHARS:
            rest = f"offset={number}, column={start + size + 1}"
            note = f"[Line {number:,} has {len(line):,} characters. Read on with {rest}.]"
            text = f"{number:6}\t{shortened(line[start:], size)}\n{note}"
        text = "\n".join(filter(None, [above, text, below]))
        room -= len(text) + 1
        if shown and (room < 0 or len(shown) == limit):
            return shown, number
        shown.append(text)
    return shown, None


def excerpt(line: str, column: int = 0) -> str:
    """The line, or the part of a long one that is around that column."""
    start = max(column - EXCERPT_CHARS // 3, 0) if len(line) > EXCERPT_CHARS else 0
    return (f"{gap(start)} " if start else "") + shortened(line[start:], EXCERPT_CHARS)


def shared_start(one: str, other: str) -> int:
    """How many characters two texts have in common before they first differ."""
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def shortened(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[:limit]} {rest_of_line(len(line) - limit)}"


def refuse_partial_content(lines: Sequence[str], content: str) -> None:
    """Raises if Write would replace a file by the one page that Read showed, or add Read's line numbers to it."""
    written = content.replace("\r\n", "\n").rstrip("\n").split("\n")
    remedy = "Nothing was written. Use Edit to change a part of the file."
    if sum(new == f"{number:6}\t{old}" for number, (old, new) in enumerate(zip(lines, written, strict=False), 1)) > 1:
        raise ToolError(f"The content has Read's line numbers, which are not in the file. {remedy}")
    too_long = (line for line in lines if len(line) > MAX_LINE_CHARS)
    cuts = {line[:size].rstrip() for line in too_long for size in (PREVIEW_CHARS, MAX_LINE_CHARS)}
    if (cuts - set(lines)) & {line.rstrip() for line in written}:
        raise ToolError(f"A long line ends where Read cut it, so the rest of it would be lost. {remedy}")
    read = len(_fitting((Row(*each) for each in enumerate(lines, 1)), None, 0)[0])
    seen = "\n".join(lines[:read]).rstrip("\n").split("\n")[-3:]
    if written[-3:] == seen != list(lines[-3:]) and any(lines[read:]):
        raise ToolError(f"The content ends where Read stopped, at line {read:,} of {len(lines):,}. {remedy}")
