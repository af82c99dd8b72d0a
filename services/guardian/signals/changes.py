"""The latest changes to files, to tell new content from content that comes back."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.services.guardian.signals.calls import quoted
from wakeline.services.guardian.signals.marks import fingerprint
from wakeline.services.guardian.signals.steps import Edit

FLIPS = 4
"""Three are ordinary: a fix, its removal to see the test fail, and the fix again."""


@dataclass(frozen=True)
class Change:
    path: str
    removed: int
    added: int

    @classmethod
    def of(cls, edit: Edit) -> "Change":
        return cls(edit.path, fingerprint(*edit.lines("-")), fingerprint(*edit.lines("+")))

    @property
    def inverse(self) -> "Change":
        return Change(self.path, self.added, self.removed)


def undone(earlier: Sequence[Change], change: Change) -> str | None:
    expected, flips = change.inverse, 1
    if expected == change:
        return None
    for past in reversed(earlier):
        if past == expected:
            expected, flips = past.inverse, flips + 1
    if flips < FLIPS:
        return None
    return f"You made the same change to {quoted(change.path)} and undid it, {flips // 2} times over."
