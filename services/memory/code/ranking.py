"""Ranks one tree's chunks among every indexed version of every file, and writes the matches as text. No I/O."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from wakeline.services.kit.grammars import grammar_for
from wakeline.services.kit.paths import DEFAULT_CLASSIFIER, PathClassifier, is_documentation
from wakeline.services.kit.text import one_line
from wakeline.services.memory.code.unpacking import CodeChunk
from wakeline.services.memory.search.scoring import Corpus, Mask, Rows, Scores, Vector, best, fuse
from wakeline.services.memory.search.terms import Terms, terms_of

BlobIds = Mapping[str, str]
"""Each file's blob id, by its path."""
File = tuple[str, str]

NON_SOURCE_WEIGHT = 0.7
"""Tests and prose repeat the words of the code that they are about, so they count less than it."""
PATH_WEIGHT = 0.5
MIN_COSINE = 0.3
"""Below this, a chunk that shares no word with the query is no match."""
HINT_SHARE = 0.4
"""To be hinted at, which nobody asked for, a file needs a match with this share of the best keyword score."""
HINT_COSINE, HINT_COSINE_SHARE = 0.2, 0.7
"""Or else a chunk needs this cosine and this share of the best one, since a goal in plain words names no code."""
_NAME = re.compile(r"\w+(?:(?:\.|::)\w+)*")
_CODE_LIKE = re.compile(r"[_.:]|[a-z][A-Z]")
SNIPPET_LINES = 14
LINE_CHARACTERS = 200
CHARACTERS_PER_TOKEN = 3
SYMBOLS_PER_FILE = 5
NOTHING = "No code matches."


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
        self._weights_by_sides: dict[PathClassifier, Scores] = {}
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

    def rank(
        self,
        tree: BlobIds,
        query: str,
        vector: Vector | None,
        limit: int,
        sides: PathClassifier,
        as_hints: bool = False,
    ) -> list[CodeMatch]:
        """With `as_hints`, the weak ones among the best `limit` are left out."""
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
        defines = np.isin(rows, self._definitions(query, among))
        scores[defines] += scores.max() + 1
        found = {place: self._matches[rows[place]] for place in best(scores, limit)}
        if not as_hints:
            return list(found.values())
        code = {at: match for at, match in found.items() if defines[at] or not _is_prose(match.path, sides)}
        return _hints(code, terms, defines, keywords, np.nan_to_num(cosines))

    def _cosines(self, query: Vector | None, rows: Rows) -> Scores:
        """NaN where either side has no vector."""
        cosines = np.full(len(rows), np.nan, np.float32)
        if query is not None and len(query) == self._vectors.shape[1]:
            known = self._embedded[rows]
            cosines[known] = np.einsum("ij,j->i", self._vectors[rows[known]], query)
        return cosines

    def _file_weights(self, sides: PathClassifier) -> Scores:
        """A weight for each file. Sessions share the index, and each has its own `test_paths`."""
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


def _hints(
    code: Mapping[int, CodeMatch], query: Terms, defines: Mask, keywords: Scores, cosines: Scores
) -> list[CodeMatch]:
    """The matches that are strong by their words or by their meaning. `code` is keyed by place in the arrays."""
    by_words = {at for at, match in code.items() if defines[at] or _is_about(match, query)}
    is_strong = defines | (keywords >= HINT_SHARE * keywords.max())
    strong_files = {code[at].path for at in by_words if is_strong[at]}
    is_near = cosines >= max(HINT_COSINE, HINT_COSINE_SHARE * float(cosines.max()))
    return [match for at, match in code.items() if is_near[at] or (at in by_words and match.path in strong_files)]


def _is_prose(path: str, sides: PathClassifier) -> bool:
    return is_documentation(path) or (sides.is_test(path) and grammar_for(path) is None)


def _is_about(match: CodeMatch, query: Terms) -> bool:
    """Code that shares two terms with the query, or one in its name. One word in a body is most often chance."""
    name = terms_of(f"{match.path.rpartition('/')[2].partition('.')[0]} {match.chunk.symbol}")
    in_name, in_body = (len(np.intersect1d(each.ids, query.ids)) for each in (name, match.chunk.terms))
    return in_name > 0 or in_body >= min(2, len(query.ids))


def is_source(path: str, sides: PathClassifier = DEFAULT_CLASSIFIER) -> bool:
    return grammar_for(path) is not None and not sides.is_test(path)


def results(matches: Sequence[CodeMatch], query: str, characters: int) -> str:
    """Each match's path, lines and snippet. Once snippets no longer fit, only its path and lines."""
    terms, text = terms_of(query), ""
    for match in matches:
        chunk = match.chunk
        place = f"{one_line(match.path, 300)}:{chunk.start}-{chunk.end} {chunk.symbol}".rstrip()
        forms = (f"{place}\n{_snippet(match, terms)}\n\n", f"{place}\n")
        text += next((form for form in forms if len(text) + len(form) <= characters), "")
    return text.rstrip() if matches else NOTHING[:characters]


def outline(matches: Sequence[CodeMatch], tokens: int) -> str:
    """Files in the order of their best match, each with its matching symbols in the order of their lines."""
    room = tokens * CHARACTERS_PER_TOKEN
    files: dict[str, dict[str, tuple[int, str]]] = {}
    for match in matches:
        path, chunk = one_line(match.path, 300), match.chunk
        listed = files.get(path, {})
        first, last = chunk.symbol_lines
        line = f"  {first}-{last} {_described(match)}"
        cost = len(line) + 1 + (0 if listed else len(path) + 1)
        if chunk.symbol not in listed and len(listed) < SYMBOLS_PER_FILE and cost <= room:
            files[path] = listed | {chunk.symbol: (first, line)}
            room -= cost
    return "\n".join("\n".join([path, *(line for _, line in sorted(each.values()))]) for path, each in files.items())


def _described(match: CodeMatch) -> str:
    chunk = match.chunk
    scope = chunk.symbol.rpartition(".")[0]
    if chunk.signature:
        return chunk.signature.rstrip(" {:") + (f" (in {scope})" if scope else "")
    worded = (line for line in chunk.text.split("\n") if _NAME.search(line))
    return chunk.symbol or one_line(next(worded, ""), 80)


def _snippet(match: CodeMatch, query: Terms) -> str:
    """The run of lines that holds most of the query's terms, and the earliest of equals."""
    lines = match.chunk.text.split("\n")
    held = [set(np.intersect1d(terms_of(line).ids, query.ids).tolist()) for line in lines]
    starts = range(max(1, len(lines) - SNIPPET_LINES + 1))
    start = max(starts, key=lambda at: len(set().union(*held[at : at + SNIPPET_LINES])))
    if start:  # The earliest run ends on a matching line, so move on to show what follows it.
        first_held = next(at for at in range(start, len(lines)) if held[at])
        start = min(max(start, first_held - 2), starts[-1])
    shown = enumerate(lines[start : start + SNIPPET_LINES], match.chunk.start + start)
    return "\n".join(f"{number:>5}  {line[:LINE_CHARACTERS]}".rstrip() for number, line in shown)
