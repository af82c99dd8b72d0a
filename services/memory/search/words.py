"""Text as counted terms. An identifier counts whole and by its parts, so either finds it.

It does without numpy, whose import would double the start of each process that parses code.
"""

import re
import sys
import unicodedata
import zlib
from array import array
from collections import Counter
from functools import lru_cache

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


def count_terms(text: str, heading: str | None = None) -> tuple["array[int]", "array[float]"]:
    """Each term's 32-bit hash, in order, and how often it occurs.

    The heading counts more. By default it is the first line, which is most often a title.
    """
    text = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).strip("\ufeff \t\r\n")
    if heading is None:
        heading = text.partition("\n")[0][:HEADING_CHARACTERS]
    words = _WORD.findall(text) + _WORD.findall(heading) * (HEADING_WEIGHT - 1)
    counts = Counter(array("I", b"".join(map(_word_ids, words))))
    ids = sorted(counts)
    return array("I", ids), array("f", map(counts.__getitem__, ids))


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
    return zlib.crc32(term.encode()).to_bytes(4, sys.byteorder)
