"""How alike two pieces of work sound, by their words alone."""

import re
from dataclasses import dataclass

_TOKEN = re.compile(r"\w+(?:[./-]\w+)*")
_CODE_NAME = re.compile(r"[\d_./]|[a-z][A-Z]|^[B-HJ-Z]$")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|e|s)$")
_FILLER = re.compile(
    "a|add|an|and|are|as|at|be|bug|by|create|do|fix|for|from|implement|in|into|is|it|its|make|new|of|on|or|should|so"
    "|that|the|this|to|use|when|which|with"
)
MAX_CHARS = 4000


@dataclass(frozen=True)
class Wording:
    title: frozenset[str]
    words: frozenset[str]
    names: frozenset[str]
    """Identifiers, paths and numbers."""

    @classmethod
    def of(cls, title: str, description: str) -> "Wording":
        tokens = _TOKEN.findall(f"{title} {description[:MAX_CHARS]}")
        names = frozenset(token.lower() for token in tokens if _CODE_NAME.search(token))
        return cls(_stems(_TOKEN.findall(title)), _stems(tokens), names)


def likeness(one: Wording, other: Wording) -> float:
    """From 0 to 1. Work made from one template differs in a name or two, and is no duplicate however alike it reads."""
    if one.names - other.names and other.names - one.names:
        return 0
    return (_jaccard(one.title, other.title) + _jaccard(one.words, other.words)) / 2


def _stems(tokens: list[str]) -> frozenset[str]:
    return frozenset(_ENDING.sub("", word) for word in map(str.lower, tokens) if not _FILLER.fullmatch(word))


def _jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / (len(one | other) or 1)
