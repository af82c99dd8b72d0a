"""The documents that an index holds, and their exact ranking. Every call blocks, and none does I/O."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wakeline.services.memory.search.corpus import Corpus, Mask, Rows, Scores, Vector
from wakeline.services.memory.search.fusion import best, fuse
from wakeline.services.memory.search.terms import Terms, likeness, terms_of
from wakeline.services.memory.search.vocabulary import Vocabulary, weighted_cosines

LONG_QUERY = 30
"""With this many different terms, a query is a text like those that it is compared with."""
LONGEST_QUOTE = 300

Value = str | int | bool
Fields = Mapping[str, Value | Collection[Value]]
Key = tuple[str, str]
"""A collection, and a document's id in it."""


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
class Shortlist:
    """What is known of a query before its vector is."""

    query: str
    collections: Sequence[str]
    terms: Terms
    weighted: Terms
    keywords: Scores
    allowed: Mask


@dataclass(frozen=True)
class _Entry:
    collection: str
    document: Document
    terms: Terms


class Catalogue:
    def __init__(self) -> None:
        self.corpus = Corpus()
        self.entries: dict[int, _Entry] = {}
        self.rows: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._vocabularies: defaultdict[str, Vocabulary] = defaultdict(Vocabulary)
        self._having: defaultdict[tuple[str, Value], set[int]] = defaultdict(set)

    def put(self, collection: str, documents: Sequence[Document]) -> dict[int, str]:
        """Returns the texts that have no vector, by row. A document whose text is unchanged keeps its row."""
        latest = {document.id: document for document in documents}
        rows, changed = self.rows[collection], []
        for document in latest.values():
            row = rows.get(document.id)
            old = None if row is None else self.entries[row]
            self.remove(collection, [document.id])
            if row is not None and old and old.document.text == document.text:
                self._enter(row, _Entry(collection, document, old.terms))
            else:
                changed.append(_Entry(collection, document, terms_of(document.text)))
        for row, entry in zip(self.corpus.add([entry.terms for entry in changed]), changed, strict=True):
            self._enter(row, entry)
        return {rows[each.id]: each.text for each in latest.values() if not self.corpus.embedded[rows[each.id]]}

    def remove(self, collection: str, ids: Iterable[str]) -> None:
        for each in ids:
            if (row := self.rows[collection].pop(each, None)) is not None:
                entry = self.entries.pop(row)
                self._vocabularies[collection].count(entry.terms, -1)
                for label in _labels(entry.document.fields):
                    self._having[label].discard(row)

    def set_vectors(self, vectors: Mapping[int, Vector]) -> list[Key]:
        for row, vector in vectors.items():
            self.corpus.set_vector(row, vector)
        return [(entry.collection, entry.document.id) for row in vectors if (entry := self.entries.get(row))]

    def shortlist(self, collections: Sequence[str], query: str, where: Fields) -> Shortlist:
        among = self._mask(self.rows[collection].values() for collection in collections)
        allowed = among.copy()
        for name, values in where.items():
            allowed &= self._mask(self._having.get(label, ()) for label in _labels({name: values}))
        terms = terms_of(query)
        scores, weights = self.corpus.keyword_scores(terms, among)
        weighted = Terms(terms.ids[weights > 0], weights[weights > 0])
        return Shortlist(query, collections, terms, weighted, scores * allowed, allowed)

    def nearest(self, shortlist: Shortlist, query: Terms | Vector, depth: int) -> list[int]:
        if isinstance(query, Terms):
            return [int(row) for row in best(shortlist.keywords, depth)]
        rows = np.flatnonzero(shortlist.allowed)
        return [int(row) for row in rows[best(self.corpus.cosines(query, rows), depth)]]

    def rank(self, shortlist: Shortlist, vector: Vector | None, candidates: Iterable[int]) -> list[tuple[int, float]]:
        """The candidates in order, each with its cosine, or 0."""
        allowed = shortlist.allowed
        kept = {row for row in candidates if row in self.entries and row < len(allowed) and allowed[row]}
        rows = np.array(sorted(kept), np.intp)
        cosines = self.corpus.cosines(vector, rows)
        scores = fuse(self._keyword_scores(shortlist, rows), cosines) + self._quoting(shortlist.query, rows)
        order = best(scores, len(rows))
        return list(zip(rows[order].tolist(), np.nan_to_num(cosines[order]).tolist(), strict=True))

    def hit(self, shortlist: Shortlist, row: int, cosine: float) -> Hit:
        entry = self.entries[row]
        similarity = min(1.0, max(cosine, likeness(shortlist.terms, entry.terms)))
        return Hit(entry.document.id, entry.collection, round(similarity, 4))

    def _keyword_scores(self, shortlist: Shortlist, rows: Rows) -> Scores:
        """BM25 suits a few words and a cosine suits a whole text, so the query's length sets the blend."""
        vocabularies = [self._vocabularies[collection] for collection in shortlist.collections]
        cosines = weighted_cosines(shortlist.terms, [self.entries[row].terms for row in rows.tolist()], vocabularies)
        share = min(1.0, len(shortlist.terms.ids) / LONG_QUERY)
        return np.asarray(shortlist.keywords[rows] ** (1 - share) * cosines**share, np.float32)

    def _quoting(self, query: str, rows: Rows) -> Mask:
        """Which texts hold the query word for word. An error's text or a name then beats any mere likeness."""
        if len(query) > LONGEST_QUOTE:
            return np.zeros(len(rows), np.bool_)
        words = query.casefold().split()
        quote = re.compile(r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?!\w)")
        texts = (self.entries[row].document.text.casefold() for row in rows.tolist())
        return np.array([all(word in text for word in words) and bool(quote.search(text)) for text in texts], np.bool_)

    def _enter(self, row: int, entry: _Entry) -> None:
        self._vocabularies[entry.collection].count(entry.terms, 1)
        self.entries[row] = entry
        self.rows[entry.collection][entry.document.id] = row
        for label in _labels(entry.document.fields):
            self._having[label].add(row)

    def _mask(self, groups: Iterable[Iterable[int]]) -> Mask:
        mask = np.zeros(len(self.corpus), np.bool_)
        for rows in groups:
            mask[np.fromiter(rows, np.intp)] = True
        return mask


def _labels(fields: Fields) -> list[tuple[str, Value]]:
    return [
        (name, value)
        for name, values in fields.items()
        for value in ([values] if isinstance(values, str | int) else values)
    ]
