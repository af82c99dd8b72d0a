"""Erases what is left of a secret where something was cut. Nothing knew the secret then, so a cut can fall in it.

A stored file is cut only where a delta says, so nothing else in it is touched. Any other text may have been cut
many times, and not always with a mark, so there a random stretch of the secret is erased wherever it is.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, pairwise

from wakeline.contracts.bases import ObjectPage
from wakeline.contracts.cuts import MARK
from wakeline.contracts.outside import ConversationFile, ConversationStored
from wakeline.contracts.references import blobs_of
from wakeline.contracts.workspace import CUT_MARGIN, ChangeList, FileChange
from wakeline.event_store.database import Transaction
from wakeline.event_store.secret_patterns.shapes import Span, is_generated, is_random_base64

SHORTEST_PART = 4
"""Beside a cut. Fewer bytes often match by chance, and a step whose file was erased from cannot be restored."""
SHORTEST_STRETCH = 12
"""Anywhere else."""
_CUT = re.compile(rb"(?:%b)(?:\s|\\n|> |\[More of this output [^]]{0,500}\])*" % MARK.encode())
"""A mark, and what may stand between it and the text after it."""
_WORD = re.compile(rb'\\u[0-9a-fA-F]{4}|\\.|([^\0- "\\=:@?&\x7f-\xff]{%d,})' % SHORTEST_STRETCH)
"""It is clear of JSON's escapes, which must stay whole, and of a URL's host and a variable's name."""
_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")


class StoredFiles:
    """Which blobs hold files, and where the pieces of deltas meet. Two deltas may have the same blob."""

    def __init__(self, log: Transaction) -> None:
        self._log = log
        self.digests: set[str] = set()
        self.cuts = defaultdict[str, set[tuple[int, ...]]](set)
        # Lists of files are known by their content, since no event names some of them.
        for content in map(log.blobs.stored_bytes, log.blobs.digests()):
            with suppress(ValueError):
                if content.startswith(b'{"changes":'):
                    changes = ChangeList.model_validate_json(content)
                    self.digests.update(map(self._as_stored, blobs_of(changes)))
                    self._add_cuts(changes.changes)
                elif content.startswith(b'{"objects":'):
                    self.digests.update(map(self._as_stored, blobs_of(ObjectPage.model_validate_json(content))))
        for record in log.matching(types=(ConversationStored.WIRE,)):
            if isinstance(event := record.envelope.event, ConversationStored):
                self._add_cuts(event.files)

    def _add_cuts(self, deltas: Iterable[FileChange | ConversationFile]) -> None:
        for delta in deltas:
            if delta.content and delta.borrowed:
                before = accumulate((span.length for span in delta.borrowed), initial=0)
                places = (span.offset - size for span, size in zip(delta.borrowed, before, strict=False))
                self.cuts[self._as_stored(delta.content)].add(tuple(places))

    def _as_stored(self, digest: str) -> str:
        return self._log.blobs.stand_in(digest) or digest


class SecretParts:
    """Each part becomes as many asterisks, so that the cuts stay where they are."""

    def __init__(self, spellings: Iterable[str]) -> None:
        self._secrets = [each.encode() for each in spellings]
        words = (word for secret in self._secrets for _, word in _words(secret))
        random = (word for word in words if is_generated(word.decode()) or is_random_base64(word.decode()))
        # Padding and the like are no more random for being in a random word.
        self._stretches = {each for word in random for each in _stretches(word) if len(set(each)) > 3}

    def erased_from_delta(self, content: bytes, cuts: Iterable[int]) -> bytes:
        return _erased(content, self._beside_cuts(content, cuts))

    def erased_from_text(self, content: bytes) -> bytes:
        return _erased(content, [*self._beside_marks(content), *self._anywhere(content)])

    def _beside_cuts(self, content: bytes, cuts: Iterable[int]) -> Iterator[Span]:
        """A cut with a line's end near it is between lines, or beside a secret that was known."""
        for start, end in pairwise([0, *cuts, len(content)]):
            if len(piece := content[start:end]) >= CUT_MARGIN:
                cut_before, cut_after = b"\n" not in piece[:CUT_MARGIN], b"\n" not in piece[-CUT_MARGIN:]
                yield from self._at_ends(piece, start, cut_before, cut_after)

    def _beside_marks(self, content: bytes) -> Iterator[Span]:
        if marks := [mark.span() for mark in _CUT.finditer(content)]:
            for (_, start), (end, _) in pairwise([(0, 0), *marks, (len(content), 0)]):
                piece = content[start:end].rstrip().removesuffix(rb"\n")
                yield from self._at_ends(piece, start, start > 0, end < len(content))

    def _at_ends(self, piece: bytes, start: int, cut_before: bool, cut_after: bool) -> Iterator[Span]:
        end = start + len(piece)
        for secret in self._secrets:
            if cut_before and cut_after and len(piece) >= SHORTEST_PART and piece in secret:
                yield start, end
            if cut_before:
                yield start, start + _overlap(piece[: len(secret)][::-1], secret[::-1])
            if cut_after:
                yield end - _overlap(piece, secret), end

    def _anywhere(self, content: bytes) -> Iterator[Span]:
        """A whole id is left alone. It is no remainder of a secret that quotes it, as a signed URL may."""
        for start, word in _words(content) if self._stretches else ():
            if not _ID.fullmatch(word):
                found = (at for at, each in enumerate(_stretches(word), start) if each in self._stretches)
                yield from ((at, at + SHORTEST_STRETCH) for at in found)


def _words(content: bytes) -> Iterator[tuple[int, bytes]]:
    return ((word.start(), word[1]) for word in _WORD.finditer(content) if word[1])


def _stretches(word: bytes) -> Iterator[bytes]:
    return (word[at : at + SHORTEST_STRETCH] for at in range(len(word) - SHORTEST_STRETCH + 1))


def _erased(content: bytes, parts: Iterable[Span]) -> bytes:
    erased = bytearray(content)
    for start, end in parts:
        erased[start:end] = b"*" * (end - start)
    return bytes(erased)


def _overlap(piece: bytes, secret: bytes) -> int:
    """The length of the longest end of `piece` that `secret` starts with."""
    at = max(len(piece) - len(secret), 0)
    while (at := piece.find(secret[:SHORTEST_PART], at)) >= 0:
        if secret.startswith(piece[at:]):
            return len(piece) - at
        at += 1
    return 0
