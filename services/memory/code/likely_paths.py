"""Guesses from their paths alone which files bear on a query, for a tree that is not indexed yet. No I/O."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, islice

from wakeline.services.memory.code.chunks import is_wanted
from wakeline.services.memory.code.ranking import is_source

MAX_WORDS = 60
MAX_HITS = 2000
"""A word that is in more paths than this says little about any."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")
"""`parseHTTPHeader` has three, and so has `parse_http_header`."""


def likely_paths(paths: Iterable[str], query: str, most: int) -> list[str]:
    """The likeliest first. A rare word counts more, and so do a word in a file's own name and a source file."""
    paths = list(paths)
    lowered = [path.lower() for path in paths]
    # One search of one text for each word is many times quicker than splitting every path.
    text, ends = "\0".join(lowered), list(accumulate(len(path) + 1 for path in lowered))
    scores = defaultdict[int, float](float)
    for word in list(dict.fromkeys(word.lower() for word in _WORD.findall(query) if len(word) > 2))[:MAX_WORDS]:
        if text.count(word) <= MAX_HITS:
            hits = {
                bisect_right(ends, found.start()) for found in re.finditer(f"{word}(?<![a-z]{word})s?(?![a-z])", text)
            }
            for at in hits:
                in_name = word in lowered[at].rpartition("/")[2]
                scores[at] += math.log(1 + len(paths) / len(hits)) * (1 + in_name)
    ranked = sorted(scores, key=lambda at: (-scores[at] * (1 + is_source(paths[at])), len(paths[at]), at))
    return list(islice(filter(is_wanted, (paths[at] for at in ranked)), most))
