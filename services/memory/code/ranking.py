"""Every version of every file that has been indexed, and the ranking of one tree's chunks. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from wakeline.services.kit.grammars import grammar_for
from wakeline.services.kit.paths import USUAL_SIDES, Sides
from wakeline.services.memory.code.chunks import CodeChunk
from wakeline.services.memory.search.scoring import Corpus, Mask, Rows, Scores, Vector, best, fuse
from wakeline.services.memory.search.terms import terms_of

BlobIds = Mapping[str, str]
"""Each file's blob id, by its path."""
File = tuple[str, str]

NON_SOURCE_WEIGHT = 0.7
"""Tests and prose repeat the words of the code that they are about, so they count less than it."""
PATH_WEIGHT = 0.5
MIN_COSINE = 0.3
"""Below this, a chunk that shares no word with the query is no match."""
_NAME = re.compile(r"\w+(?:(?:\.|::)\w+)*")
_CODE_LIKE = re.compile(r"[_.:]|[a-z][A-Z]")


@dataclass(frozen=True, slots=True)
class CodeMatch:
    path: str
    chunk: CodeChunk


class Ranking:
    def __init__(self) -> None:
        self.files: dict[File, int] = {}
        self._matches: list[CodeMatch] = []
        self._chunks, self._paths = Corpus(), Corpus()
        self._vectors: Vector = np.zeros((0, 0), np.float32)
        """By row. Qdrant's local mode is too slow to fill with a large repository's at each start."""
        self._embedded: Mask = np.zeros(0, np.bool_)
        self._file_of = np.zeros(0, np.intp)
        self._weights_by_sides: dict[Sides, Scores] = {}
        self._defining: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, files: Mapping[File, Sequence[CodeChunk]]) -> dict[int, CodeMatch]:
        """Returns the new chunks by row."""
        paths = [path for path, _ in files]
        numbers = self._paths.add([terms_of(path, heading="") for path in paths])
        matches = [CodeMatch(path, chunk) for (path, _), chunks in files.items() for chunk in chunks]
        added = dict(zip(self._chunks.add([match.chunk.terms for match in matches]), matches, strict=True))
        sizes = np.array([len(chunks) for chunks in files.values()], np.intp)
        self._file_of = np.concatenate([self._file_of, np.repeat(np.array(numbers, np.intp), sizes)])
        self._matches += matches
        self._embedded = np.concatenate([self._embedded, np.zeros(len(matches), np.bool_)])
        for row, match in added.items():
            if match.chunk.signature:
                self._defining[match.chunk.symbol.rpartition(".")[2]].append(row)
        self.files.update(zip(files, numbers, strict=True))
        return added

    def set_vectors(self, vectors: Mapping[int, Vector]) -> None:
        for row, vector in vectors.items():
            if len(vector) != self._vectors.shape[1]:  # The first vector, or another model now has the same name.
                self._vectors = np.zeros((0, len(vector)), np.float32)
                self._embedded[:] = False
            if row >= len(self._vectors):
                grown = np.zeros((len(self._matches) * 3 // 2, len(vector)), np.float32)
                grown[: len(self._vectors)] = self._vectors
                self._vectors = grown
            self._vectors[row], self._embedded[row] = vector, True

    @property
    def has_vectors(self) -> bool:
        return bool(self._embedded.any())

    def rank(self, tree: BlobIds, query: str, vector: Vector | None, limit: int, sides: Sides) -> list[CodeMatch]:
        files: Mask = np.zeros(len(self._paths), np.bool_)
        files[[self.files[file] for file in tree.items() if file in self.files]] = True
        among = files[self._file_of]
        if not among.any():
            return []
        terms, rows, weights = terms_of(query), np.flatnonzero(among), self._file_weights(sides)[self._file_of]
        in_path = self._paths.keyword_scores(terms, files)[self._file_of]
        keywords = ((self._chunks.keyword_scores(terms, among) + PATH_WEIGHT * in_path) * weights)[rows]
        cosines = self._cosines(vector, rows)
        scores = fuse(keywords, cosines * weights[rows]) * ((keywords > 0) | (cosines >= MIN_COSINE))
        scores[np.isin(rows, self._definitions(query, among))] += scores.max() + 1
        return [self._matches[row] for row in rows[best(scores, limit)]]

    def _cosines(self, query: Vector | None, rows: Rows) -> Scores:
        """NaN where either side has no vector."""
        cosines = np.full(len(rows), np.nan, np.float32)
        if query is not None and len(query) == self._vectors.shape[1]:
            known = self._embedded[rows]
            cosines[known] = np.einsum("ij,j->i", self._vectors[rows[known]], query)
        return cosines

    def _file_weights(self, sides: Sides) -> Scores:
        """By file. Sessions share the index, and each has its own `test_paths`."""
        known = self._weights_by_sides.get(sides, np.zeros(0, np.float32))
        added = [1 if is_source(path, sides) else NON_SOURCE_WEIGHT for path, _ in islice(self.files, len(known), None)]
        self._weights_by_sides[sides] = np.concatenate([known, np.array(added, np.float32)])
        return self._weights_by_sides[sides]

    def _definitions(self, query: str, among: Mask) -> list[int]:
        """Where the names in a query are defined. In a sentence, only those that look like code and are rare."""
        names, found = _NAME.findall(query), []
        for name in dict.fromkeys(names):
            dotted = "." + name.replace("::", ".")
            named = [row for row in self._defining.get(dotted.rpartition(".")[2], ()) if among[row]]
            rows = [row for row in named if f".{self._matches[row].chunk.symbol}".endswith(dotted)]
            if len(names) == 1:
                found += rows or named
            elif _CODE_LIKE.search(name) and len(rows) <= 3:
                found += rows
        return found


def is_source(path: str, sides: Sides = USUAL_SIDES) -> bool:
    return grammar_for(path) is not None and not sides.is_test(path)
