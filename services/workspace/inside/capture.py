"""What a command prints, in bounded memory: the two ends, and the failures between them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from wakeline.services.workspace.inside.frames import Fields

TAIL_BYTES = 128 * 1024
SAVED_END_BYTES = 4 * 2**20
"""Of each end, for the file. With the excerpts, it stays below the size that Read and Grep take."""
MAX_FOLDER_BYTES = 64 * 2**20
SCAN_BYTES = TAIL_BYTES // 2
"""Output is scanned once this much has come, so what has not been scanned is always in the tail."""
BEFORE_BYTES, AFTER_BYTES = 1024, 3072
BYTES_BY_RANK = (0, 512 * 1024, 128 * 1024)
ESCAPES = r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])"
_SHAPE = bytes.maketrans(b"023456789\r", b"111111111\n")

Piece = tuple[int, bytes]
"""An offset in the output, and the bytes from there."""


class Capture:
    def __init__(self, head_bytes: int, signs: Fields | None = None) -> None:
        """`signs` has the `hints` and `patterns` of kit/failures.py, which cannot be imported in a sandbox."""
        self.head, self.tail, self.size = bytearray(), bytearray(), 0
        self._head_bytes = head_bytes
        self._excerpts = _Excerpts(max(head_bytes - BEFORE_BYTES, 0), **signs) if signs else None

    def add(self, chunk: bytes) -> None:
        room = max(self._head_bytes, SAVED_END_BYTES) - len(self.head)
        self.head += chunk[:room]
        self.tail += chunk[room:]
        del self.tail[:-SAVED_END_BYTES]
        if self._excerpts and self.size + len(chunk) > self._excerpts.first:
            self._excerpts.feed(chunk[max(self._excerpts.first - self.size, 0) :])
        self.size += len(chunk)

    def pieces(self, *, for_a_file: bool = False) -> list[Piece]:
        """What the host is sent: the head, the excerpts and the tail."""
        head = bytes(self.head if for_a_file else self.head[: self._head_bytes])
        start = max(self.size - (SAVED_END_BYTES if for_a_file else TAIL_BYTES), len(head))
        pieces = [(0, head)]
        for offset, content in self._excerpts.found if self._excerpts else ():
            if between := content[max(len(head) - offset, 0) : max(start - offset, 0)]:
                pieces.append((max(offset, len(head)), bytes(between)))
        return [*pieces, (start, bytes(self.head[start:] + self.tail[max(len(self.tail) - self.size + start, 0) :]))]


def stretches(pieces: list[Piece]) -> Iterator[tuple[int, bytes, bool]]:
    """Joins the pieces that touch. Each stretch comes with the size of the gap before it, and whether one follows."""
    skipped, joined, end = 0, b"", 0
    for offset, content in pieces:
        if offset > end:
            yield skipped, joined, True
            skipped, joined = offset - end, b""
        joined, end = joined + content, offset + len(content)
    yield skipped, joined, False


class _Excerpts:
    """Finds failures in a stream, from the offset `first`. Lines that differ only in digits are judged once."""

    def __init__(self, first: int, hints: list[str], patterns: list[tuple[int, str]]) -> None:
        self.first = self._offset = first
        self.found: list[tuple[int, bytearray]] = []
        self._hints, self._patterns = [hint.encode() for hint in hints], patterns
        self._pending, self._scanned = b"", 0
        self._spent = [0] * len(BYTES_BY_RANK)
        self._seen: set[int] = set()

    def feed(self, chunk: bytes) -> None:
        self._pending += chunk
        if len(self._pending) < SCAN_BYTES:
            return
        end = len(self._pending) - AFTER_BYTES
        end = self._pending.rfind(b"\n", end - AFTER_BYTES, end) + 1 or end
        self._scan(self._pending[self._scanned : end].translate(_SHAPE))
        self._offset += end - BEFORE_BYTES
        self._pending, self._scanned = self._pending[end - BEFORE_BYTES :], BEFORE_BYTES

    def _scan(self, block: bytes) -> None:
        lowered = block.lower()
        # One byte is found much faster than several.
        if not any(hint[0] in lowered and hint in lowered for hint in self._hints):
            return
        lines, signs = block.split(b"\n"), [(rank, re.compile(pattern.encode())) for rank, pattern in self._patterns]
        failures = {}
        for line in set(lines):
            bare = re.sub(ESCAPES.encode(), b"", line) if b"\x1b" in line else line
            rank, column = next(((rank, found.start()) for rank, sign in signs if (found := sign.search(bare))), (0, 0))
            if self._has_room(rank, line):
                failures[line] = rank, column
        start = self._scanned
        for line in lines if failures else ():
            if line in failures and self._has_room(failures[line][0], line):
                self._keep(line, failures[line][0], start + failures[line][1])
            start += len(line) + 1

    def _has_room(self, rank: int, line: bytes) -> bool:
        """Repeats get only half of the room, so that a flood of one message cannot hide another."""
        return self._spent[rank] < BYTES_BY_RANK[rank] // (2 if hash(line) in self._seen else 1)

    def _keep(self, line: bytes, rank: int, place: int) -> None:
        kept_to = self.found[-1][0] + len(self.found[-1][1]) - self._offset if self.found else -1
        start = max(place - BEFORE_BYTES, kept_to, 0)
        content = self._pending[start : place + AFTER_BYTES]
        if start == kept_to:
            self.found[-1][1].extend(content)
        else:
            self.found.append((self._offset + start, bytearray(content)))
        self._seen.add(hash(line))
        self._spent[rank] += len(content)


def make_room(folder: str, size: int) -> None:
    """Deletes the oldest saved outputs, until one more of this size fits."""
    with suppress(OSError):
        for entry in sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime_ns):
            size += entry.stat().st_size
            if size > MAX_FOLDER_BYTES:
                os.unlink(entry.path)
