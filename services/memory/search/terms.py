"""Text as counted terms. An identifier counts whole and by its parts, so either finds it."""

import re
import unicodedata
import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

MAX_CHARACTERS = 100_000
HEADING_CHARACTERS = 200
HEADING_WEIGHT = 3
CACHED_WORDS = 100_000

_WORD = re.compile(r"\w+(?:[./-]\w+)*")
_JOINT = re.compile(r"[./-]")
_PART = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_FILLER = """
    a about also am an and any are as at be been but by can could did do does for from had has have he how i if in into
    is it its me my of on or our s she should so some such t than that the their them then there these they this those
    to us was we were what when where which while who why will with would you your
"""
_STOP_WORDS = frozenset(_FILLER.split())
_stemmer = SnowballStemmer("english")


@dataclass(frozen=True, slots=True)
class Terms:
    """A sparse vector: each term's 32-bit hash, in order, and how often it occurs."""

    ids: NDArray[np.uint32]
    counts: NDArray[np.float32]


def terms_of(text: str, heading: str | None = None) -> Terms:
    """The heading counts more. By default it is the first line, which is most often a title."""
    text = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).strip("\ufeff \t\r\n")
    if heading is None:
        heading = text.partition("\n")[0][:HEADING_CHARACTERS]
    words = _WORD.findall(text) + _WORD.findall(heading) * (HEADING_WEIGHT - 1)
    ids, counts = np.unique(np.frombuffer(b"".join(map(_word_ids, words)), "<u4"), return_counts=True)
    return Terms(ids, counts.astype(np.float32))


def term_cosine(one: Terms, other: Terms) -> float:
    """The cosine of two texts' terms: 0 if they share none, and 1 if they are the same."""
    _, here, there = np.intersect1d(one.ids, other.ids, assume_unique=True, return_indices=True)
    if not len(here):
        return 0.0
    ours, theirs = np.sqrt(one.counts), np.sqrt(other.counts)
    return float(ours[here] @ theirs[there] / (np.linalg.norm(ours) * np.linalg.norm(theirs)))


@lru_cache(maxsize=CACHED_WORDS)
def _word_ids(word: str) -> bytes:
    """`io.readFile` counts as `io.readfile`, `io`, `readfile`, `read` and `file`. So does `io.read_file`."""
    names = _JOINT.split(word)
    whole = _id(word.casefold().replace("_", "")) if len(names) > 1 else b""
    return whole + b"".join(map(_name_ids, names))


@lru_cache(maxsize=CACHED_WORDS)
def _name_ids(name: str) -> bytes:
    if unspaced := _UNSPACED.findall(name):
        # A script without spaces has no words to split at, so neighbouring characters stand in for them.
        pairs = [run[at : at + 2] for run in unspaced for at in range(max(1, len(run) - 1))]
        return b"".join([*map(_id, pairs), *map(_name_ids, _UNSPACED.split(name))])
    parts = _PART.findall(name)
    return b"".join(map(_stem_id, ["".join(parts), *parts] if len(parts) > 1 else parts))


@lru_cache(maxsize=CACHED_WORDS)
def _stem_id(part: str) -> bytes:
    part = part.casefold()
    return b"" if part in _STOP_WORDS else _id(_stemmer.stem_word(part))


def _id(term: str) -> bytes:
    return zlib.crc32(term.encode()).to_bytes(4, "little")
