"""What a new version of a file takes from the one before it, so that the store need not hold that."""

import io
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from wakeline.contracts.base import Refused
from wakeline.contracts.workspace import Borrowed
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.changes import MAX_MOVED_BYTES

WHOLE_BYTES = 1024
"""Up to this size, saying what a file borrows saves nothing."""


@dataclass(frozen=True)
class Split:
    own: bytes
    borrowed: tuple[Borrowed, ...] = ()


def split(content: bytes, read_previous: Callable[[], bytes], secrets: Secrets) -> Split | None:
    """None for a file with a secret that its previous version cannot give back."""
    if spans := list(secrets.spans(content)):
        previous = read_previous()
        sources = [previous.find(content[offset : offset + length]) for offset, length in spans]
        if -1 in sources:
            return None
        pairs = zip(spans, sources, strict=True)
        borrowed = [Borrowed(offset=offset, source_offset=source, length=length) for (offset, length), source in pairs]
    else:
        borrowed = _same_ends(content, read_previous()) if len(content) > WHOLE_BYTES else []
    starts, ends = [0, *(each.offset + each.length for each in borrowed)], [*(each.offset for each in borrowed), None]
    return Split(b"".join(content[start:end] for start, end in zip(starts, ends, strict=True)), tuple(borrowed))


def give_back(content: bytes, borrowed: Iterable[Borrowed], previous: bytes) -> bytes:
    whole, own = bytearray(), io.BytesIO(content)
    for span in borrowed:
        whole += own.read(span.offset - len(whole))
        whole += previous[span.source_offset : span.source_offset + span.length]
        if len(whole) > MAX_MOVED_BYTES:  # An imported snapshot could borrow the same bytes without end.
            raise Refused("damaged", f"a snapshot makes a file of over {MAX_MOVED_BYTES // 10**6} MB")
    return bytes(whole) + own.read()


def _same_ends(content: bytes, previous: bytes) -> list[Borrowed]:
    """Whole lines only, because `purge` finds a secret by its lines."""
    head = content.rfind(b"\n", 0, _shared(content, previous)) + 1
    same_from = len(content) - _shared(content[head:][::-1], previous[head:][::-1])
    tail = len(content) - (content.find(b"\n", same_from) + 1 or len(content))
    ends = (
        Borrowed(offset=0, source_offset=0, length=head),
        Borrowed(offset=len(content) - tail, source_offset=len(previous) - tail, length=tail),
    )
    return [end for end in ends if end.length]


def _shared(one: bytes, other: bytes) -> int:
    """How many bytes both start with."""
    view = memoryview(other)
    return bisect_left(range(1, len(other) + 1), True, key=lambda size: not one.startswith(view[:size]))
