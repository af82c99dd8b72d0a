"""The two ways in which tasks are compared: by the words that describe them, and by the lines that they edit."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import FileEdited
from wakeline.contracts.diffs import read_diff

_TOKEN = re.compile(r"\w+(?:[./-]\w+)*")
_CODE_NAME = re.compile(r"[\d_./]|[a-z][A-Z]|^[B-HJ-Z]$")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|e|s)$")
_FILLER = re.compile(
    "a|add|an|and|are|as|at|be|bug|by|create|do|fix|for|from|implement|in|into|is|it|its|make|new|of|on|or|should|so"
    "|that|the|this|to|use|when|which|with"
)
MAX_CHARS = 4000

Boundary = tuple[str | None, str | None]
"""The place between two lines, named by their text. None is an end of the file."""

WHOLE: Boundary = (None, None)
MAX_PATHS = 1000
MAX_BOUNDARIES = 2000


@dataclass(frozen=True)
class Keywords:
    title: frozenset[str]
    words: frozenset[str]
    names: frozenset[str]
    """Identifiers, paths and numbers."""

    @classmethod
    def of(cls, title: str, description: str) -> "Keywords":
        tokens = _TOKEN.findall(f"{title} {description[:MAX_CHARS]}")
        names = frozenset(token.lower() for token in tokens if _CODE_NAME.search(token))
        return cls(_stems(_TOKEN.findall(title)), _stems(tokens), names)


def keyword_similarity(one: Keywords, other: Keywords) -> float:
    """From 0 to 1. Work made from one template differs in a name or two, and is no duplicate however alike it reads."""
    if one.names - other.names and other.names - one.names:
        return 0
    return (_jaccard(one.title, other.title) + _jaccard(one.words, other.words)) / 2


def _stems(tokens: list[str]) -> frozenset[str]:
    return frozenset(_ENDING.sub("", word) for word in map(str.lower, tokens) if not _FILLER.fullmatch(word))


def _jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / (len(one | other) or 1)


@dataclass(frozen=True)
class EditedLines:
    """Where a task has changed its files, in terms that hold however the lines above move."""

    boundaries: Mapping[str, frozenset[Boundary]] = field(default_factory=dict)
    """By path. git cannot merge two changes that touch the same boundary."""

    def after(self, edit: FileEdited) -> "EditedLines":
        known = self.boundaries.get(edit.path, frozenset())
        if len(known) >= MAX_BOUNDARIES or (not known and len(self.boundaries) >= MAX_PATHS):
            return self
        touched = set(_boundaries(edit.diff)) - {("", "")} if edit.status == "modified" else {WHOLE}
        return EditedLines({**self.boundaries, edit.path: known | touched})

    def collisions(self, other: "EditedLines") -> list[str]:
        shared = (
            (path, self.boundaries[path], other.boundaries[path])
            for path in self.boundaries.keys() & other.boundaries.keys()
        )
        return sorted(path for path, mine, theirs in shared if mine & theirs or WHOLE in mine or WHOLE in theirs)


def _boundaries(diff: str) -> Iterator[Boundary]:
    for hunk in (hunk for file in read_diff(diff) for hunk in file.hunks):
        above: str | None = None
        is_touched = False
        for line in hunk.lines:
            mark, text = line[:1], line[1:].strip()
            if mark == "+":
                is_touched = True
            elif mark in ("-", " "):
                if is_touched or mark == "-":
                    yield above, text
                above, is_touched = text, mark == "-"
        if is_touched:
            yield above, None
