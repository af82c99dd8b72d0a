"""Texts as numbered rows, each with its terms and perhaps a vector, and the scores of a query against them."""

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


def saturated(counts: Scores, relative_length: Scores | float) -> Scores:
    """BM25's weight for a term's count: each repeat adds less, and less still in a long text."""
    return np.asarray(counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_length)), np.float32)


def rarity(holders: NDArray[np.integer], texts: int) -> Scores:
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
    """Rows are only ever added. A query names the rows that it is asked among, and the others have no say in it."""

    def __init__(self) -> None:
        self._postings: list[_Postings] = []
        self._lengths: Scores = np.zeros(0, np.float32)
        self._vectors: Vector = np.zeros((0, 0), np.float32)
        self.embedded: Mask = np.zeros(0, np.bool_)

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
        self.embedded = np.concatenate([self.embedded, np.zeros(len(rows), np.bool_)])
        return rows

    def set_vector(self, row: int, vector: Vector) -> None:
        if len(vector) != self._vectors.shape[1]:  # The first vector, or another model now answers to the same name.
            self._vectors = np.zeros((0, len(vector)), np.float32)
            self.embedded[:] = False
        if row >= len(self._vectors):
            grown = np.zeros((len(self) * 3 // 2, len(vector)), np.float32)
            grown[: len(self._vectors)] = self._vectors
            self._vectors = grown
        self._vectors[row], self.embedded[row] = vector, True

    def vector(self, row: int) -> Vector | None:
        return self._vectors[row] if self.embedded[row] else None

    def keyword_scores(self, query: Terms, among: Mask) -> tuple[Scores, Scores]:
        """Every row's BM25 score, and the weight that each of the query's terms had in it."""
        found = [each.holding(query.ids) for each in self._postings]
        terms, rows, counts = (np.concatenate(column) for column in zip(*found, strict=True))
        kept = among[rows]
        terms, rows, counts = terms[kept], rows[kept], counts[kept]
        holders = np.bincount(terms, minlength=len(query.ids))
        weights = rarity(holders, int(among.sum())) * query.counts * (K3 + 1) / (query.counts + K3) * (holders > 0)
        usual_length = max(1.0, self._lengths[among].sum() / max(1, among.sum()))
        scores = np.bincount(rows, weights[terms] * saturated(counts, self._lengths[rows] / usual_length), len(self))
        return scores.astype(np.float32), weights.astype(np.float32)

    def cosines(self, query: Vector | None, rows: Rows) -> Scores:
        """NaN where either side has no vector."""
        cosines = np.full(len(rows), np.nan, np.float32)
        if query is not None and len(query) == self._vectors.shape[1]:
            known = self.embedded[rows]
            cosines[known] = np.einsum("ij,j->i", self._vectors[rows[known]], query)
        return cosines
