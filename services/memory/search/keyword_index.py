"""The documents of an index, their keyword scores, and the final ranking. Every call blocks, and none does I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from wakeline.services.memory.search.scoring import (
    Corpus,
    Mask,
    Rows,
    Scores,
    Vocabulary,
    best,
    fuse,
    weighted_cosines,
)
from wakeline.services.memory.search.terms import Terms, term_cosine, terms_of

LONG_QUERY = 30
"""From this many different terms, a query is ranked by TF-IDF cosine alone, and not by BM25."""
LONGEST_QUOTE = 300

Value = str | int | bool
Fields = Mapping[str, Value | Collection[Value]]


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    fields: Fields = field(default_factory=dict)


@dataclass(frozen=True)
class Hit:
    id: str
    collection: str
    similarity: float
    """From 0 to 1. It depends on the two texts alone, so it does not always fall with the rank."""


@dataclass(frozen=True)
class KeywordMatches:
    query: str
    collections: Sequence[str]
    terms: Terms
    scores: Scores
    """BM25, by row."""
    allowed: list[int]
    """The rows that pass the filter."""
    best: list[int]


@dataclass(frozen=True)
class _Entry:
    collection: str
    document: Document
    terms: Terms


class KeywordIndex:
    def __init__(self) -> None:
        self._corpus = Corpus()
        self.entries: dict[int, _Entry] = {}
        self.rows: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._vocabularies: defaultdict[str, Vocabulary] = defaultdict(Vocabulary)
        self._rows_by_label: defaultdict[tuple[str, Value], set[int]] = defaultdict(set)

    def put(self, collection: str, documents: Sequence[Document]) -> list[int]:
        """Adds or replaces documents, and returns their rows. One whose text is unchanged keeps its row."""
        latest = {document.id: document for document in documents}
        rows, changed = self.rows[collection], []
        for document in latest.values():
            row = rows.get(document.id)
            old = None if row is None else self.entries[row]
            self.remove(collection, [document.id])
            if row is not None and old and old.document.text == document.text:
                self._add(row, _Entry(collection, document, old.terms))
            else:
                changed.append(_Entry(collection, document, terms_of(document.text)))
        for row, entry in zip(self._corpus.add([entry.terms for entry in changed]), changed, strict=True):
            self._add(row, entry)
        return [rows[each] for each in latest]

    def remove(self, collection: str, ids: Iterable[str]) -> None:
        for each in ids:
            if (row := self.rows[collection].pop(each, None)) is not None:
                entry = self.entries.pop(row)
                self._vocabularies[collection].count(entry.terms, -1)
                for label in _labels(entry.document.fields):
                    self._rows_by_label[label].discard(row)

    def match(self, collections: Sequence[str], query: str, where: Fields, depth: int) -> KeywordMatches:
        among = self._mask(self.rows[collection].values() for collection in collections)
        allowed = among.copy()
        for name, values in where.items():
            allowed &= self._mask(self._rows_by_label.get(label, ()) for label in _labels({name: values}))
        terms = terms_of(query)
        scores = self._corpus.keyword_scores(terms, among) * allowed
        rows = np.flatnonzero(allowed).tolist()
        return KeywordMatches(query, collections, terms, scores, rows, best(scores, depth).tolist())

    def rank(self, matches: KeywordMatches, cosines: Mapping[int, float], limit: int, least: float) -> list[Hit]:
        """Orders the best rows by keywords together with those in `cosines`. `least` is the lowest similarity kept."""
        rows = np.array(sorted(row for row in {*matches.best, *cosines} if row in self.entries), np.intp)
        by_meaning = np.array([cosines.get(row, np.nan) for row in rows.tolist()], np.float32)
        scores = fuse(self._keyword_scores(matches, rows), by_meaning) + self._holds_query(matches.query, rows)
        hits = (self._hit(matches, row, cosines.get(row, 0)) for row in rows[best(scores, len(rows))].tolist())
        return list(islice((hit for hit in hits if hit.similarity >= least), limit))

    def _hit(self, matches: KeywordMatches, row: int, cosine: float) -> Hit:
        entry = self.entries[row]
        similarity = min(1.0, max(cosine, term_cosine(matches.terms, entry.terms)))
        return Hit(entry.document.id, entry.collection, round(similarity, 4))

    def _keyword_scores(self, matches: KeywordMatches, rows: Rows) -> Scores:
        """BM25 suits a few words and a cosine suits a whole text, so the query's length sets the blend."""
        vocabularies = [self._vocabularies[collection] for collection in matches.collections]
        cosines = weighted_cosines(matches.terms, [self.entries[row].terms for row in rows.tolist()], vocabularies)
        share = min(1.0, len(matches.terms.ids) / LONG_QUERY)
        return np.asarray(matches.scores[rows] ** (1 - share) * cosines**share, np.float32)

    def _holds_query(self, query: str, rows: Rows) -> Mask:
        """Which texts hold the query word for word. An exact error or name then beats any similar text."""
        if len(query) > LONGEST_QUOTE:
            return np.zeros(len(rows), np.bool_)
        words = query.casefold().split()
        quote = re.compile(r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?!\w)")
        texts = (self.entries[row].document.text.casefold() for row in rows.tolist())
        return np.array([all(word in text for word in words) and bool(quote.search(text)) for text in texts], np.bool_)

    def _add(self, row: int, entry: _Entry) -> None:
        self._vocabularies[entry.collection].count(entry.terms, 1)
        self.entries[row] = entry
        self.rows[entry.collection][entry.document.id] = row
        for label in _labels(entry.document.fields):
            self._rows_by_label[label].add(row)

    def _mask(self, groups: Iterable[Iterable[int]]) -> Mask:
        mask = np.zeros(len(self._corpus), np.bool_)
        for rows in groups:
            mask[np.fromiter(rows, np.intp)] = True
        return mask


def _labels(fields: Fields) -> list[tuple[str, Value]]:
    return [
        (name, value)
        for name, values in fields.items()
        for value in ([values] if isinstance(values, str | int) else values)
    ]
