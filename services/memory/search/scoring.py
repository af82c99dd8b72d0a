"""The arithmetic of search, for memories and for code: BM25, TF-IDF cosines, and the fusion of two rankings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeline.services.memory.search.terms import Terms

Vector = NDArray[np.float32]
Scores = NDArray[np.float32]
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

K1 = 2.0
B = 0.9
K3 = 8.0
"""How soon a term's repeats in the query stop adding weight."""
SLOTS = 2**20
"""The size of a vocabulary's hash table."""
RRF_K = 20


def _saturated(counts: Scores, relative_length: Scores | float) -> Scores:
    """BM25's weight for a term's count: each repeat adds less, and less still in a long text."""
    return np.asarray(counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_length)), np.float32)


def _idf(holders: NDArray[np.integer], texts: int) -> Scores:
    """BM25's inverse document frequency."""
    return np.asarray(np.log1p((np.maximum(texts - holders, 0) + 0.5) / (holders + 0.5)), np.float32)


@dataclass(frozen=True)
class _Postings:
    """Which rows hold which terms, sorted by term."""

    terms: NDArray[np.uint32]
    rows: NDArray[np.int32]
    counts: Scores

    @classmethod
    def of(cls, terms: NDArray[np.uint32], rows: NDArray[np.int32], counts: Scores) -> "_Postings":
        order = np.argsort(terms)
        return cls(terms[order], rows[order], counts[order])

    def __add__(self, other: "_Postings") -> "_Postings":
        return self.of(
            np.concatenate([self.terms, other.terms]),
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.counts, other.counts]),
        )

    def holding(self, terms: NDArray[np.uint32]) -> tuple[Rows, NDArray[np.int32], Scores]:
        """For each occurrence of one of the terms: which of them it is, its row, and its count."""
        starts = np.searchsorted(self.terms, terms)
        sizes = np.searchsorted(self.terms, terms, side="right") - starts
        at = np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
        return np.repeat(np.arange(len(terms)), sizes), self.rows[at], self.counts[at]


class Corpus:
    """An inverted index of numbered texts, called rows. Rows are only added, so each query says which of them count."""

    def __init__(self) -> None:
        self._postings: list[_Postings] = []
        self._lengths: Scores = np.zeros(0, np.float32)

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, texts: Sequence[Terms]) -> range:
        rows = range(len(self), len(self) + len(texts))
        if not texts:
            return rows
        owners = np.repeat(np.array(rows, np.int32), [len(each.ids) for each in texts])
        counts = np.concatenate([each.counts for each in texts])
        postings = _Postings.of(np.concatenate([each.ids for each in texts]), owners, counts)
        # Merging only runs of like size keeps both an addition and a query cheap.
        while self._postings and len(self._postings[-1].terms) <= 2 * len(postings.terms):
            postings = self._postings.pop() + postings
        self._postings.append(postings)
        lengths = np.bincount(owners - rows.start, counts, len(rows)).astype(np.float32)
        self._lengths = np.concatenate([self._lengths, lengths])
        return rows

    def keyword_scores(self, query: Terms, among: Mask) -> Scores:
        """Every row's BM25 score."""
        found = [each.holding(query.ids) for each in self._postings]
        terms, rows, counts = (np.concatenate(column) for column in zip(*found, strict=True))
        kept = among[rows]
        terms, rows, counts = terms[kept], rows[kept], counts[kept]
        holders = np.bincount(terms, minlength=len(query.ids))
        weights = _idf(holders, int(among.sum())) * query.counts * (K3 + 1) / (query.counts + K3)
        usual_length = max(1.0, self._lengths[among].sum() / max(1, among.sum()))
        scores = np.bincount(rows, weights[terms] * _saturated(counts, self._lengths[rows] / usual_length), len(self))
        return scores.astype(np.float32)


class Vocabulary:
    """How many of a collection's texts hold each term."""

    def __init__(self) -> None:
        self.texts = 0
        self.holders = np.zeros(SLOTS, np.int32)

    def count(self, terms: Terms, change: int) -> None:
        self.texts += change
        self.holders[terms.ids % SLOTS] += change


def weighted_cosines(query: Terms, texts: Sequence[Terms], vocabularies: Sequence[Vocabulary]) -> Scores:
    """TF-IDF cosines. Unlike BM25, they count against a text the rare terms that the query lacks."""

    def weights(terms: Terms) -> Scores:
        holders = np.sum([each.holders[terms.ids % SLOTS] for each in vocabularies], axis=0)
        rarities = _idf(holders, sum(each.texts for each in vocabularies))
        return np.asarray((1 + np.log(terms.counts)) * rarities, np.float32)

    if not texts or not len(query.ids):
        return np.zeros(len(texts), np.float32)
    joined = Terms(np.concatenate([each.ids for each in texts]), np.concatenate([each.counts for each in texts]))
    owners = np.repeat(np.arange(len(texts)), [len(each.ids) for each in texts])
    ours, theirs = weights(query), weights(joined)
    places = np.searchsorted(query.ids, joined.ids) % len(query.ids)
    products = np.bincount(owners, theirs * ours[places] * (query.ids[places] == joined.ids), len(texts))
    lengths = np.sqrt(np.bincount(owners, theirs**2, len(texts))) * np.linalg.norm(ours)
    return np.asarray(products / np.maximum(lengths, 1e-9), np.float32)


def best(scores: Scores, limit: int) -> Rows:
    """The places of the highest scores above zero, the highest first."""
    places = np.flatnonzero(scores > 0)
    return places[np.argsort(-scores[places], kind="stable")[:limit]]


def fuse(keywords: Scores, cosines: Scores) -> Scores:
    """Reciprocal rank fusion. A text with no vector yet (NaN) takes its keyword rank twice, so it loses nothing."""
    by_keywords = _reciprocal_ranks(keywords)
    return by_keywords + np.where(np.isnan(cosines), by_keywords, _reciprocal_ranks(cosines))


def _reciprocal_ranks(scores: Scores) -> Scores:
    order = best(scores, len(scores))
    shares = np.zeros(len(scores), np.float32)
    shares[order] = 1 / (RRF_K + 1 + np.arange(len(order)))
    return shares
