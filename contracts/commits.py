"""How a project writes commit messages, and the kinds of change, which decide the claims that a change needs."""

import re
from collections.abc import Iterable
from typing import Literal, get_args

from wakeline.contracts.base import Message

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


Prefix = Literal["kind", "area:", "[area]", "emoji", "none"]
"""What opens a subject. `kind` is Conventional Commits."""


class Conventions(Message):
    prefix: Prefix = "kind"
    capital: bool = False
    """The words after the prefix start with a capital letter."""
    full_stop: bool = False
    max_length: int = 72
    scopes: tuple[str, ...] = ()
    """The project's scopes or areas, the most used first."""
    needs_scope: bool = False
    only_these_scopes: bool = False
    types: tuple[str, ...] = ()
    """The types that commitlint allows. Empty allows any."""
    sign_off: bool = False
