"""Every version of every file that has been indexed, and the ranking of one tree's chunks. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from wakeline.services.kit.grammars import grammar_for
from wakeline.services.kit.paths import USUAL_SIDES, Sides
from wakeline.services.memory.code.chunks import Chunk
from wakeline.services.memory.search.corpus import Corpus, Mask, Scores, Vector
from wakeline.services.memory.search.fusion import best, fuse
from wakeline.services.memory.search.terms import terms_of

Tree = Mapping[str, str]
"""Each file's blob id, by its path."""
File = tuple[str, str]

ASIDE = 0.7
"""Tests and prose repeat the words of the code that they are about, so they count less than it."""
PATH_WEIGHT = 0.5
MIN_COSINE = 0.3
"""Below this, a chunk that shares no word with the query is no match."""
_NAME = re.compile(r"\w+(?:(?:\.|::)\w+)*")
_CODE_LIKE = re.compile(r"[_.:]|[a-z][A-Z]")


@dataclass(frozen=True, slots=True)
class Match:
    path: str
    chunk: Chunk


class Ranking:
    def __init__(self) -> None:
        self.files: dict[File, int] = {}
        self._matches: list[Match] = []
        self._chunks, self._paths = Corpus(), Corpus()
        self._file_of = np.zeros(0, np.intp)
        self._standings: dict[Sides, Scores] = {}
        self._defining: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, files: Mapping[File, Sequence[Chunk]]) -> dict[int, Match]:
        """Returns the new chunks by row."""
        paths = [path for path, _ in files]
        numbers = self._paths.add([terms_of(path, heading="") for path in paths])
        matches = [Match(path, chunk) for (path, _), chunks in files.items() for chunk in chunks]
        added = dict(zip(self._chunks.add([match.chunk.terms for match in matches]), matches, strict=True))
        sizes = np.array([len(chunks) for chunks in files.values()], np.intp)
        self._file_of = np.concatenate([self._file_of, np.repeat(np.array(numbers, np.intp), sizes)])
        self._matches += matches
        for row, match in added.items():
            if match.chunk.signature:
                self._defining[match.chunk.symbol.rpartition(".")[2]].append(row)
        self.files.update(zip(files, numbers, strict=True))
        return added

    def set_vectors(self, vectors: Mapping[int, Vector]) -> None:
        for row, vector in vectors.items():
            self._chunks.set_vector(row, vector)

    @property
    def has_vectors(self) -> bool:
        return bool(self._chunks.embedded.any())

    def rank(self, tree: Tree, query: str, vector: Vector | None, limit: int, sides: Sides) -> list[Match]:
        files: Mask = np.zeros(len(self._paths), np.bool_)
        files[[self.files[file] for file in tree.items() if file in self.files]] = True
        among = files[self._file_of]
        if not among.any():
            return []
        terms, rows, standing = terms_of(query), np.flatnonzero(among), self._standing(sides)[self._file_of]
        in_path = self._paths.keyword_scores(terms, files)[0][self._file_of]
        keywords = ((self._chunks.keyword_scores(terms, among)[0] + PATH_WEIGHT * in_path) * standing)[rows]
        cosines = self._chunks.cosines(vector, rows)
        scores = fuse(keywords, cosines * standing[rows]) * ((keywords > 0) | (cosines >= MIN_COSINE))
        scores[np.isin(rows, self._definitions(query, among))] += scores.max() + 1
        return [self._matches[row] for row in rows[best(scores, limit)]]

    def _standing(self, sides: Sides) -> Scores:
        """By file. Sessions share the index, and each has its own `test_paths`."""
        known = self._standings.get(sides, np.zeros(0, np.float32))
        added = [1 if is_source(path, sides) else ASIDE for path, _ in islice(self.files, len(known), None)]
        self._standings[sides] = np.concatenate([known, np.array(added, np.float32)])
        return self._standings[sides]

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
