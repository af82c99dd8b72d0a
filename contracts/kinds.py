"""The kinds of change, as Conventional Commits names them. A kind decides which claims a change needs."""

import re
from collections.abc import Iterable
from typing import Literal, get_args

CommitKind = Literal["feat", "fix", "refactor", "perf", "test", "docs", "build", "ci", "chore"]
CONVENTIONAL = re.compile(r"(feat|fix|refactor|perf|test|docs|build|ci|chore|style|revert)(\([^()]+\))?!?: \S")
KIND_TRAILER = "Wakeline-Kind"
"""Gives the kind of a commit whose subject, in its project's style, does not."""
_STRICTEST_FIRST: tuple[CommitKind | None, ...] = ("fix", "feat", None, *get_args(CommitKind)[2:])


def kind_in(subject: str) -> CommitKind | None:
    """A change of style is a chore. A revert changes behaviour, so it has no kind."""
    found = CONVENTIONAL.match(subject.lower())
    name = found and {"style": "chore"}.get(found[1], found[1])
    return next((kind for kind in _STRICTEST_FIRST if kind == name), None)


def strictest(kinds: Iterable[CommitKind | None]) -> CommitKind | None:
    return min(kinds, key=_STRICTEST_FIRST.index, default=None)
