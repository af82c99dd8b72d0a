"""Finds what is left of a secret where a long line was cut: at the edges of a delta's pieces, and at a diff's marks.

Nothing knows a secret before it is purged, so a cut can fall anywhere in one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from wakeline.contracts.outside import ConversationFile, ConversationStored
from wakeline.contracts.workspace import CUT_MARGIN, ChangeList, FileChange
from wakeline.event_store.database import Transaction

SHORTEST_PART = 4
"""Fewer bytes often match by chance, and a step whose file was erased from cannot be restored."""
_MARK = re.compile(rb"\[\.\.\. [\d,]+ (?:unchanged|more) bytes \.\.\.\]")

Cut = tuple[int, int]
"""Where the piece before it ends, and where the piece after it starts."""


def cuts_by_blob(log: Transaction) -> dict[str, set[tuple[Cut, ...]]]:
    """For each blob that holds a delta's pieces, where they meet. Two deltas may have the same blob."""
    cuts = defaultdict[str, set[tuple[Cut, ...]]](set)
    for delta in _deltas(log):
        if delta.content and delta.borrowed:
            before = accumulate((span.length for span in delta.borrowed), initial=0)
            places = [span.offset - size for span, size in zip(delta.borrowed, before, strict=False)]
            cuts[log.blobs.stand_in(delta.content) or delta.content].add(tuple((at, at) for at in places))
    return dict(cuts)


def _deltas(log: Transaction) -> Iterator[FileChange | ConversationFile]:
    """Lists of changes are known by their content, since no event names some of them."""
    for content in map(log.blobs.stored_bytes, log.blobs.digests()):
        if content.startswith(b'{"changes":'):
            with suppress(ValueError):
                yield from ChangeList.model_validate_json(content).changes
    for record in log.matching(types=(ConversationStored.WIRE,)):
        if isinstance(event := record.envelope.event, ConversationStored):
            yield from event.files


def marked_cuts(content: bytes) -> list[Cut]:
    return [mark.span() for mark in _MARK.finditer(content)]


def without_parts(content: bytes, cuts: Sequence[Cut], secrets: Iterable[bytes]) -> bytes:
    """Each part becomes as many asterisks, so that the cuts stay where they are."""
    if not cuts:
        return content
    erased = bytearray(content)
    for secret in secrets:
        for start, end in _parts(content, cuts, secret):
            erased[start:end] = b"*" * (end - start)
    return bytes(erased)


def _parts(content: bytes, cuts: Sequence[Cut], secret: bytes) -> Iterator[tuple[int, int]]:
    for (_, start), (end, _) in pairwise([(0, 0), *cuts, (len(content), 0)]):
        piece = content[start:end]
        if len(piece) < CUT_MARGIN:
            continue
        if b"\n" not in piece and piece in secret:
            yield start, start + len(piece)
        if b"\n" not in piece[:CUT_MARGIN]:
            yield start, start + _overlap(piece[::-1], secret[::-1])
        if b"\n" not in piece[-CUT_MARGIN:]:
            yield start + len(piece) - _overlap(piece, secret), start + len(piece)


def _overlap(piece: bytes, secret: bytes) -> int:
    """The length of the longest end of `piece` that `secret` starts with."""
    at = max(len(piece) - len(secret), 0)
    while (at := piece.find(secret[:SHORTEST_PART], at)) >= 0:
        if secret.startswith(piece[at:]):
            return len(piece) - at
        at += 1
    return 0
