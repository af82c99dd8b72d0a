"""Standard input, read no further than a limit, because a pipe need never end."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.contracts.base import Refused
from wakeline.contracts.validation import not_utf8

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_LINE_BYTES = 16 * 2**20
_WIDEST_CHARACTER = 4


def read_bytes(what: str, max_chars: int) -> bytes:
    """The caller checks the exact length. This refuses only what cannot be short enough."""
    room = (max_chars + 2) * _WIDEST_CHARACTER
    try:
        content = sys.stdin.buffer.read(room + 1) if sys.stdin else b""
    except OSError as error:
        raise Refused("invalid", f"{what} cannot be read from stdin: {error.strerror}") from error
    if len(content) > room:
        raise Refused("too_large", f"{what} on stdin is over the limit of {max_chars:,} characters")
    return content


def read_text(what: str, max_chars: int) -> str:
    content = read_bytes(what, max_chars)
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read().rstrip()
    except UnicodeDecodeError as error:
        raise Refused("invalid", f"{what} on stdin is {not_utf8(error)}") from error


@contextmanager
def bounded_lines() -> Iterator[None]:
    """For a library that reads `sys.stdin` by lines. One that is too long ends the input, and is refused on leaving."""
    reader, original = _BoundedLines(os.dup(0)), sys.stdin
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)  # So that no child reads it.
    sys.stdin = io.TextIOWrapper(io.BufferedReader(reader))
    try:
        yield
    finally:
        sys.stdin = original
        os.dup2(reader.descriptor, 0)
    if reader.overflowed:
        raise Refused("too_large", f"a line on stdin is over the limit of {MAX_LINE_BYTES:,} bytes")


class _BoundedLines(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._line = 0

    @property
    def overflowed(self) -> bool:
        return self._line > MAX_LINE_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        chunk = b"" if self.overflowed else os.read(self.descriptor, len(view))
        _, ended, rest = chunk.rpartition(b"\n")
        self._line = len(rest) + (0 if ended else self._line)
        view[: len(chunk)] = chunk
        return len(chunk)
