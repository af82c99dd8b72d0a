"""A file's new version as the bytes that it owns, and the ranges that it borrows from its previous version."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from wakeline.contracts.base import Refused
from wakeline.contracts.workspace import CUT_MARGIN, CopiedRange
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.changes import MAX_MOVED_BYTES

WHOLE_BYTES = 1024
"""A file of up to this size is stored whole, since a delta would save nothing."""
MIN_RUN = 200
"""A shorter run of bytes that two versions share is not worth naming."""
REACH = 4096
"""A change is stored with at most so much on each side."""
NEARBY = 1024
"""A change that seems to go on for longer may be a deletion or a move, so the whole previous version is searched."""
MAX_WHOLE_SEARCHES = 200
MAX_PIECES = 64
_BETWEEN_WORDS = (re.compile(rb'["\0]'), re.compile(rb"\s"), re.compile(rb"[,;]"))
"""The first is the least likely to be a part of a secret."""


@dataclass(frozen=True)
class Delta:
    own: bytes
    borrowed: tuple[CopiedRange, ...] = ()

    @classmethod
    def of(cls, content: bytes, borrowed: Sequence[CopiedRange]) -> "Delta":
        return cls(b"".join(own_pieces(content, borrowed)), tuple(borrowed))


def own_pieces(content: bytes, borrowed: Sequence[CopiedRange]) -> list[bytes]:
    """What lies before each range, and after the last."""
    starts, ends = [0, *(span.offset + span.length for span in borrowed)], [span.offset for span in borrowed]
    return [content[start:end] for start, end in zip(starts, [*ends, None], strict=True)]


def to_delta(content: bytes, read_previous: Callable[[], bytes], secrets: Secrets) -> Delta | None:
    """Secrets are always borrowed, so that none is stored. None if the file has one that is new.

    The last range ends where both versions end, even if it is empty, so that their sizes are known after a purge.
    """
    hidden = list(secrets.spans(content))
    if not hidden and len(content) <= WHOLE_BYTES:
        return Delta(content)
    previous = read_previous()
    runs = _shared_runs(content, previous)
    for offset, length in hidden:
        if (source := previous.find(content[offset : offset + length])) < 0:
            return None
        runs = _including(runs, _Run(offset, offset + length, source - offset))
    if runs and (runs[-1].end, runs[-1].end + runs[-1].shift) != (len(content), len(previous)):
        runs.append(_Run(len(content), len(content), len(previous) - len(content)))
    return Delta.of(content, [run.as_range() for run in runs])


def shared_ranges(content: bytes, previous: bytes) -> list[CopiedRange]:
    """What `content` can borrow, in order. It leaves out the changes' surroundings: see `end_of_change`."""
    return [run.as_range() for run in _shared_runs(content, previous)]


def end_of_change(after: bytes) -> int:
    """How much of what follows a change stays with it. That is the rest of the line, if it is short.

    In a long line it is a margin and the rest of a word. `purge` looks for a part of a secret at such a cut.
    """
    if line := after.find(b"\n", 0, REACH) + 1:
        return line
    ends = (found.end() for kind in _BETWEEN_WORDS if (found := kind.search(after, CUT_MARGIN, REACH)))
    return next(ends, min(len(after), REACH))


class _Run(NamedTuple):
    """The bytes from `start` to `end`, which the previous version has `shift` further on."""

    start: int
    end: int
    shift: int

    def as_range(self) -> CopiedRange:
        return CopiedRange(offset=self.start, source_offset=self.start + self.shift, length=self.end - self.start)


def _shared_runs(content: bytes, previous: bytes) -> list[_Run]:
    runs = []
    for start, end, shift in _matches(content, previous):
        first = end_of_change(content[start : start + REACH]) if start else 0
        # Read backwards, the end of the line before is the last byte counted, and is no part of the change.
        last = end_of_change(content[max(end - REACH, 0) : end][::-1]) - 1 if end < len(content) else 0
        if (end - last) - (start + first) >= MIN_RUN:
            runs.append(_Run(start + first, end - last, shift))
    return runs


def _matches(content: bytes, previous: bytes) -> Iterator[_Run]:
    """After each change, samples are looked for at distances that double, so a large change needs few searches."""
    done = _same_after(content, 0, previous, 0)
    tail = min(_same_before(content, len(content), previous, len(previous)), len(content) - done)
    if done:
        yield _Run(0, done, 0)
    stop, source, distance, searches = len(content) - tail, done, 0, 0
    while (at := done + distance) + MIN_RUN <= stop:
        sample = content[at : at + MIN_RUN]
        found = previous.find(sample, source, source + 4 * (distance + NEARBY))
        if found < 0 and distance >= NEARBY and (searches := searches + 1) <= MAX_WHOLE_SEARCHES:
            found = later if (later := previous.find(sample, source)) >= 0 else previous.find(sample)
        if found < 0:
            distance = 2 * distance or 16
            continue
        start = max(at - _same_before(content, at, previous, found), done)
        done = min(at + _same_after(content, at, previous, found), stop)
        yield _Run(start, done, found - at)
        source, distance = done + found - at, 0
    if tail:
        yield _Run(stop, len(content), len(previous) - len(content))


def _same_after(one: bytes, at: int, other: bytes, other_at: int) -> int:
    most = min(len(one) - at, len(other) - other_at)
    return _count_same(lambda a, b: one[at + a : at + b] == other[other_at + a : other_at + b], most)


def _same_before(one: bytes, at: int, other: bytes, other_at: int) -> int:
    return _count_same(lambda a, b: one[at - b : at - a] == other[other_at - b : other_at - a], min(at, other_at))


def _count_same(are_same: Callable[[int, int], bool], most: int) -> int:
    """Compares blocks that grow until one differs and then shrink, so it costs no more than a few times its result."""
    count, size = 0, 64
    while count + size <= most and are_same(count, count + size):
        count, size = count + size, 2 * size
    while size := size // 2:
        if count + size <= most and are_same(count, count + size):
            count += size
    return count


def _including(runs: list[_Run], secret: _Run) -> list[_Run]:
    if any(run.start <= secret.start and secret.end <= run.end for run in runs):
        return runs
    before = (run._replace(end=min(run.end, secret.start)) for run in runs if run.start < secret.start)
    after = (run._replace(start=max(run.start, secret.end)) for run in runs if run.end > secret.end)
    return [*before, secret, *after]


class Patched:
    """A file to which one delta after another is applied. It is kept in pieces, so that none copies the whole."""

    def __init__(self, content: bytes = b"") -> None:
        self._pieces = [memoryview(content)]

    def __bytes__(self) -> bytes:
        return b"".join(self._pieces)

    def apply(self, own: bytes, borrowed: Iterable[CopiedRange]) -> None:
        starts = [0, *accumulate(map(len, self._pieces))]
        pieces, rest, size = list[memoryview](), memoryview(own), 0
        for span in borrowed:
            gap = max(span.offset - size, 0)
            pieces += [rest[:gap], *self._between(starts, span.source_offset, span.source_offset + span.length)]
            rest, size = rest[gap:], size + gap + max(span.length, 0)
            if size > MAX_MOVED_BYTES:  # An imported snapshot could borrow the same bytes without end.
                raise Refused("damaged", f"a snapshot makes a file of over {MAX_MOVED_BYTES // 10**6} MB")
        self._pieces = [*filter(None, pieces), rest]
        if len(self._pieces) > MAX_PIECES:
            self._pieces = [memoryview(bytes(self))]

    def _between(self, starts: Sequence[int], start: int, end: int) -> list[memoryview]:
        if not 0 <= start < min(end, starts[-1]):
            return []
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, min(end, starts[-1]) - 1) - 1
        pieces = self._pieces[first : last + 1]
        pieces[-1] = pieces[-1][: end - starts[last]]
        pieces[0] = pieces[0][start - starts[first] :]
        return pieces
