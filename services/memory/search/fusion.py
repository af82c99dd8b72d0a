"""Reciprocal rank fusion of the order by keywords with the order by meaning."""

import numpy as np

from wakeline.services.memory.search.corpus import Rows, Scores

K = 20


def best(scores: Scores, limit: int) -> Rows:
    """The places of the highest scores above zero, the highest first."""
    places = np.flatnonzero(scores > 0)
    return places[np.argsort(-scores[places], kind="stable")[:limit]]


def fuse(keywords: Scores, cosines: Scores) -> Scores:
    """A text with no vector yet takes its keyword rank twice, so that it is not punished for being new."""
    by_keywords = _reciprocal_ranks(keywords)
    return by_keywords + np.where(np.isnan(cosines), by_keywords, _reciprocal_ranks(cosines))


def _reciprocal_ranks(scores: Scores) -> Scores:
    order = best(scores, len(scores))
    shares = np.zeros(len(scores), np.float32)
    shares[order] = 1 / (K + 1 + np.arange(len(order)))
    return shares
