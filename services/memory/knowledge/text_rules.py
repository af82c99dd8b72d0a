"""Word-based rules, with no model: a task's type, a text's tags, and whether two texts say the same."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from wakeline.contracts.tools.submissions import MAX_BULLET_CHARS, PlaybookSection

MAX_TAGS = 6
OPENING_CHARS = 2000
SHARED_TERMS = 0.8

_FILLER = frozenset(
    """a an the and or but of to in on at by for with from as is are was were be been it its this that these those
    we you i they there here then than so also just very please must should need needs always has have had do does
    did will would can could into when if you're we're it's""".split()  # noqa: SIM905
)
_VAGUE = frozenset(
    """add make use used using new implement create update change fix work works well good all any each other which
    what how not task file files code""".split()  # noqa: SIM905
)
_NOT_KEYWORDS = _FILLER | _VAGUE
_CHANGES_MEANING = frozenset({"not", "no", "never", "avoid", "without", "before", "after", "instead", "only"})
_TASK_TYPES = {
    "bugfix": "fix fixes bug crash crashes broken regression repair",
    "testing": "test tests cover coverage",
    "refactoring": "refactor rename extract simplify restructure",
    "documentation": "document documentation docs readme",
    "performance": "optimize optimise speed performance faster",
    "implementation": "implement add create build support",
}
_TYPE_OF_WORD = {word: kind for kind, words in _TASK_TYPES.items() for word in words.split()}
_TYPE_OF_COMMIT = {
    "feat": "implementation",
    "fix": "bugfix",
    "refactor": "refactoring",
    "perf": "performance",
    "test": "testing",
    "docs": "documentation",
    "build": "chore",
    "ci": "chore",
    "chore": "chore",
}
_STYLE = re.compile(r"(?i)\b(nam(e|es|ing)|style|format\w*|convention\w*|docstrings?|lint\w*|type hints?)\b")
_ARCHITECTURE = re.compile(r"(?i)\b(architect\w*|design\w*|chose|decid\w+|decision|layer\w*|interface\w*)\b")


def task_type(description: str, commit_kind: str | None = None) -> str:
    """From the planner's kind of commit, or else from the first word that names a type."""
    named = (_TYPE_OF_WORD[word] for word in _words(description[:200]) if word in _TYPE_OF_WORD)
    return _TYPE_OF_COMMIT.get(commit_kind or "") or next(named, "implementation")


def section_for(text: str) -> PlaybookSection:
    if _STYLE.search(text):
        return "coding_style"
    return "architecture_decisions" if _ARCHITECTURE.search(text) else "shared_insights"


def keywords(text: str) -> list[str]:
    words = _words(text[:OPENING_CHARS])
    return [word for word in words if 2 < len(word) < 30 and word.isalnum() and word not in _NOT_KEYWORDS]


def tags(*texts: str) -> tuple[str, ...]:
    counts = Counter(word for text in texts for word in keywords(text) if not word.isdigit())
    return tuple(word for word, _ in counts.most_common(MAX_TAGS))


def statements(text: str) -> list[str]:
    """The sentences that can stand as bullets."""
    parts = (" ".join(part.split()).lstrip("-*• ") for part in re.split(r"\n|(?<=\w\w[.!?]) (?=[A-Z])", text))
    return [part for part in parts if len(part.split()) > 2 and len(part) <= MAX_BULLET_CHARS]


def first_duplicate(text: str, others: Iterable[tuple[str, str]]) -> str | None:
    """The id of the first of `others` that says the same as `text`."""
    wording = _Wording.of(text)
    return next((key for key, other in others if wording.says_the_same_as(_Wording.of(other))), None)


@dataclass(frozen=True)
class _Wording:
    """Texts with close vectors can be opposites, so only their words decide. In doubt, both are kept.

    One text may add a few plain words to the other. It may not replace a word, move one, or add a name or a negation.
    """

    terms: tuple[str, ...]

    @staticmethod
    @lru_cache(maxsize=20_000)
    def of(text: str) -> "_Wording":
        spelled_out = re.sub(r"n['\u2019]t\b|(?<=can)not\b", " not", text.casefold())
        terms = (term.strip(".,;:!?\"'`()") for term in spelled_out.split())
        kept = (term.removesuffix("s") if term.isalpha() else term for term in terms if term and term not in _FILLER)
        return _Wording(tuple(kept) or (spelled_out,))

    def says_the_same_as(self, other: "_Wording") -> bool:
        short, long = sorted((self.terms, other.terms), key=len)
        if len(short) < len(long) * SHARED_TERMS:
            return False
        rest = iter(long)
        if not all(term in rest for term in short):
            return False
        return all(term.isalpha() and term not in _CHANGES_MEANING for term in Counter(long) - Counter(short))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
