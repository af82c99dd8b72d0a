"""Texts as sparse vectors of their terms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeline.services.memory.search.words import count_terms


@dataclass(frozen=True, slots=True)
class Terms:
    """A sparse vector: each term's 32-bit hash, in order, and how often it occurs."""

    ids: NDArray[np.uint32]
    counts: NDArray[np.float32]


def terms_of(text: str, heading: str | None = None) -> Terms:
    ids, counts = count_terms(text, heading)
    return Terms(np.frombuffer(ids, np.uint32), np.frombuffer(counts, np.float32))


def term_cosine(one: Terms, other: Terms) -> float:
    """The cosine of two texts' terms: 0 if they share none, and 1 if they are the same."""
    _, here, there = np.intersect1d(one.ids, other.ids, assume_unique=True, return_indices=True)
    if not len(here):
        return 0.0
    ours, theirs = np.sqrt(one.counts), np.sqrt(other.counts)
    return float(ours[here] @ theirs[there] / (np.linalg.norm(ours) * np.linalg.norm(theirs)))
