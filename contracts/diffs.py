"""Reads a unified diff into files and hunks.

Diffs in events are clipped, and those of other agents' runs may have no headers, so the line counts in `@@` headings
are not trusted and no input is an error.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Literal

_FILE_START = re.compile(r"(?m)^(?=diff --git )")
_HUNK_START = re.compile(r"(?m)^(?=@@)")
_HEADER = re.compile(r"diff --git |--- .*\n\+\+\+ .*\n\Z")
_RANGES = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@")
_NEW_NAME = re.compile(r'(?m)^(?:\+\+\+ (?!/dev/null)|(?P<bare>rename|copy) to )(?P<name>".*"|[^\t\r\n]+)')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_OF_A_NOTEBOOK = re.compile(r'.*\.ipynb"?\n')
_PICTURE = re.compile(r'(?m)^([-+ ]\s*"(?:image/\w+|application/pdf)": ")(?:[A-Za-z0-9+/=]{20,}|\\n)+')
_CONTROL_CHARACTERS = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_NOTES = ("new file", "deleted file", "old mode", "new mode", "rename ", "copy ", "Binary files", "GIT binary patch")


@dataclass(frozen=True)
class Hunk:
    heading: str
    """The `@@` line. Empty for changed lines that come without one."""
    old_start: int
    new_start: int
    lines: tuple[str, ...]
    """Each keeps its first character (`+`, `-` or a space) and any carriage return. A line that starts otherwise is a
    remark, such as git's "No newline at end of file"."""


@dataclass(frozen=True)
class FilePatch:
    path: str
    """After the change, for a file that was renamed."""
    notes: tuple[str, ...]
    """The header lines that say that the file is new, deleted, renamed, binary or of another mode."""
    hunks: tuple[Hunk, ...]

    def lines(self, sign: Literal["+", "-"]) -> list[str]:
        """The added or the removed lines, without their sign."""
        return [line[1:] for hunk in self.hunks for line in hunk.lines if line.startswith(sign)]


@lru_cache(16)
def read_diff(diff: str, path: str = "") -> tuple[FilePatch, ...]:
    """`path` names the file of a diff that has no header. It is cached, as several signals read each edit."""
    return tuple(_read_file(section, path) for section in _FILE_START.split(diff) if section)


def split_by_file(diff: str) -> list[str]:
    """The text of each file's part of git's diff. A file that became a link has two sections, which stay together."""
    sections = _FILE_START.split(diff)[1:]
    return ["".join(group) for _, group in groupby(sections, key=lambda section: section.partition("\n")[0])]


def without_pictures(diff: str) -> str:
    """The diff without the base64 of its notebooks' pictures, which would crowd out the code."""
    sections = _FILE_START.split(diff)
    return "".join(_PICTURE.sub(r"\1(base64)", each) if _OF_A_NOTEBOOK.match(each) else each for each in sections)


def _read_file(section: str, path: str) -> FilePatch:
    header, *parts = _HUNK_START.split(section)
    hunks = [_read_hunk(part) for part in parts]
    if not _HEADER.match(header):
        bare = [Hunk("", 1, 1, _lines(header))] if header.strip() else []
        return FilePatch(path, (), (*bare, *hunks))
    notes = tuple(line.removesuffix("\r") for line in _lines(header) if line.startswith(_NOTES))
    return FilePatch(_path_in(header) or path, notes, tuple(hunks))


def _read_hunk(text: str) -> Hunk:
    heading, _, body = text.partition("\n")
    old, new = map(int, ranges.groups()) if (ranges := _RANGES.match(heading)) else (1, 1)
    return Hunk(heading, old, new, _lines(body))


def _lines(text: str) -> tuple[str, ...]:
    """Not `splitlines`, which also splits at form feeds and other characters that git leaves within a line."""
    return tuple(text.removesuffix("\n").split("\n")) if text else ()


def _path_in(header: str) -> str:
    if found := _NEW_NAME.search(header):
        return _unquoted(found["name"]).removeprefix("" if found["bare"] else "b/")
    # Names may hold spaces. Without a rename both are the same, so the second starts just after the middle.
    names = header.partition("\n")[0].removesuffix("\r").partition("diff --git ")[2]
    return _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """git writes an unusual name as a C string, with its UTF-8 bytes in octal."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    return _ESCAPE.sub(_unescaped, name[1:-1].encode(errors="replace")).decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8) if len(code) == 3 else _CONTROL_CHARACTERS.get(code[0], code[0])])
