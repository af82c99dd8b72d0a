"""A file cut into chunks: one for each symbol, and windows of lines for the rest."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from wakeline.services.memory.code.selection import is_handwritten
from wakeline.services.memory.code.symbols import Symbol, symbols_in
from wakeline.services.memory.search.terms import Terms, terms_of

FORMAT = 4
"""Raise it when a file would be cut or counted differently, so that cached chunks are not used."""
MAX_LINES = 60
SIGNATURE_CHARACTERS = 140


@dataclass(frozen=True, slots=True)
class Chunk:
    start: int
    """Lines count from 1, and `end` is the last."""
    end: int
    symbol: str
    signature: str
    """The line that names the symbol, if it is in this chunk."""
    text: str
    terms: Terms


def chunks_of(text: str, language: str | None) -> list[Chunk]:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if not is_handwritten(text, is_code=language is not None):
        return []
    lines = text.split("\n")
    chunks = []
    for symbol, window in _windows(lines, symbols_in(text, language) if language else []):
        body, name = "\n".join(lines[window.start : window.stop]), symbol.name if symbol else ""
        signature = lines[symbol.named_at].strip() if symbol and symbol.named_at in window else ""
        terms = terms_of(body, heading=name)
        if len(terms.ids):
            chunks.append(Chunk(window.start + 1, window.stop, name, signature[:SIGNATURE_CHARACTERS], body, terms))
    return chunks


def _windows(lines: Sequence[str], symbols: Sequence[Symbol]) -> Iterator[tuple[Symbol | None, range]]:
    """Each line goes to the innermost symbol that holds it. A long run is cut into equal windows."""
    owners: list[Symbol | None] = [None] * len(lines)
    for symbol in symbols:
        owners[symbol.start : symbol.end] = [symbol] * (symbol.end - symbol.start)
    for owner, run in groupby(range(len(lines)), owners.__getitem__):
        if written := [at for at in run if lines[at].strip()]:
            span = range(written[0], written[-1] + 1)
            count = -(-len(span) // MAX_LINES)
            for part in range(count):
                yield owner, span[len(span) * part // count : len(span) * (part + 1) // count]


def pack(chunks: Sequence[Chunk]) -> bytes:
    """A line of JSON, then every chunk's term ids, then their counts."""
    described = [(c.start, c.end, c.symbol, c.signature, c.text, len(c.terms.ids)) for c in chunks]
    arrays = [chunk.terms.ids.tobytes() for chunk in chunks] + [chunk.terms.counts.tobytes() for chunk in chunks]
    return b"".join([json.dumps(described).encode(), b"\n", *arrays])


def unpack(packed: bytes) -> list[Chunk]:
    described, _, arrays = packed.partition(b"\n")
    half = len(arrays) // 2
    ids, counts = np.frombuffer(arrays[:half], np.uint32), np.frombuffer(arrays[half:], np.float32)
    chunks, at = [], 0
    for start, end, symbol, signature, text, size in json.loads(described):
        chunks.append(Chunk(start, end, symbol, signature, text, Terms(ids[at : at + size], counts[at : at + size])))
        at += size
    return chunks
