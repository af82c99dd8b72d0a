"""Reads the chunks that a parser's process has packed."""

import json
from dataclasses import dataclass

import numpy as np

from wakeline.services.memory.code.chunks import packed_chunks_of
from wakeline.services.memory.search.terms import Terms


@dataclass(frozen=True, slots=True)
class CodeChunk:
    start: int
    """Lines count from 1, and `end` is the last."""
    end: int
    symbol: str
    signature: str
    """The line that names the symbol, if it is in this chunk."""
    text: str
    terms: Terms
    symbol_lines: tuple[int, int]
    """The first and last line of its whole symbol, of which it may be one window. Without a symbol, its own."""


def chunks_of(text: str, language: str | None) -> list[CodeChunk]:
    return unpack(packed_chunks_of(text, language))


def unpack(packed: bytes) -> list[CodeChunk]:
    described, _, arrays = packed.partition(b"\n")
    half = len(arrays) // 2
    ids, counts = np.frombuffer(arrays[:half], np.uint32), np.frombuffer(arrays[half:], np.float32)
    chunks, at = [], 0
    for start, end, symbol, signature, text, (first, last), size in json.loads(described):
        terms = Terms(ids[at : at + size], counts[at : at + size])
        chunks.append(CodeChunk(start, end, symbol, signature, text, terms, (first, last)))
        at += size
    return chunks
