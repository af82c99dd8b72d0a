"""A file's text for Read, Write and Edit: shown in pages, and changed so that every other byte stays as it is."""

import codecs
import re
from collections.abc import Sequence

from wakeline.contracts.masks import MASKS
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.unmasking import cuts_a_mask

_UNKNOWN = "\ufffd"
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
MAX_READ_CHARS = 40_000
MAX_LINE_CHARS = MAX_READ_CHARS - 200
"""A line that fits in a call is never cut."""
PREVIEW_CHARS = 2000
"""How much of a longer line is shown, unless the call starts at that line."""


class ToolError(Exception):
    """A call cannot be done. The model reads the reason."""


def lines_of(content: bytes, secrets: Secrets) -> list[str]:
    """A file's lines as an agent sees them, with secrets masked."""
    _require_text(content)
    text = secrets.mask(_NOT_UTF8.sub(_UNKNOWN, content.decode("utf-8-sig", errors="surrogateescape")))
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def _require_text(content: bytes) -> None:
    if content.startswith(_WIDE):
        raise ToolError("This file is UTF-16 or UTF-32. Read and change it with Bash and iconv, and keep its encoding.")
    if b"\0" in content:
        raise ToolError(f"This is a binary file of {len(content):,} bytes.")


def rewritten(previous: bytes, content: str) -> bytes:
    """Encode a file's new text with the line ends and the BOM that it had, which the model cannot see."""
    if previous.startswith(_WIDE):
        _require_text(previous)
    if not content.isascii() and _NOT_UTF8.search(previous.decode(errors="surrogateescape")):
        raise ToolError("This file is not UTF-8, and this would change its encoding. Use Edit, or Bash with iconv.")
    encoded = (re.sub(r"\r?\n", "\r\n", content) if _uses_crlf(previous) else content).encode(errors="replace")
    has_bom = previous.startswith(codecs.BOM_UTF8)
    return codecs.BOM_UTF8 + encoded.removeprefix(codecs.BOM_UTF8) if has_bom else encoded


def edited(content: bytes, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """The new content, and how many places changed."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise ToolError("old_string is empty. To create a file, use Write.")
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    _require_text(content)
    text = content.decode(errors="surrogateescape")
    before, removed, added, after = _difference(old, new)
    if not added.isascii() and _NOT_UTF8.search(text):
        raise ToolError("This file is not UTF-8, so Edit can add only ASCII. Make a smaller edit, or use Bash.")

    def changed(found: re.Match[str]) -> str:
        """New lines end as the line that they go into does."""
        if cuts_a_mask(text, found):
            raise ToolError("old_string matches a part of a secret's mask. Take in the whole mask, or none of it.")
        end = text.find("\n", found.end(1))
        crlf = text[end - 1 : end] == "\r" if end >= 0 else _uses_crlf(content)
        return found[1] + (added.replace("\n", "\r\n") if crlf else added) + found[2]

    pattern = f"({_pattern_for(before)}){_pattern_for(removed)}({_pattern_for(after)})"
    result, count = re.subn(pattern, changed, text)
    if count == 0:
        hint = " Secrets in it are masked, so copy each mask as Read shows it." if MASKS.search(text) else ""
        raise ToolError(f"old_string is not in the file. Read it again, and copy the text exactly.{hint}")
    if count > 1 and not everywhere:
        raise ToolError(f"old_string occurs {count} times. Add the lines around it, or set replace_all.")
    return result.encode(errors="surrogateescape"), count


def _difference(old: str, new: str) -> tuple[str, str, str, str]:
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    return old[:start], old[start : len(old) - end], new[start : len(new) - end], old[len(old) - end :]


def _shared_start(one: str, other: str) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _pattern_for(text: str) -> str:
    """Match what Read showed: either line end, and any undecodable byte for the character that stood for it."""
    patterns = {"\n": r"(?:\r\n|(?<!\r)\n)", _UNKNOWN: f"[{_UNKNOWN}\udc80-\udcff]"}
    return "".join(patterns.get(char) or re.escape(char) for char in text)


def _uses_crlf(content: bytes) -> bool:
    return 2 * content.count(b"\r\n") > content.count(b"\n")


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
    page = len(_rows(lines, 1, None, 0))
    seen = "\n".join(lines[:page]).rstrip("\n").split("\n")[-3:]
    if written[-3:] == seen != list(lines[-3:]) and any(lines[page:]):
        raise ToolError(f"The content ends where Read stopped, at line {page:,} of {len(lines):,}. {remedy}")
