"""Reads a step's changed files for placeholders, and for syntax that the step broke."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from wakeline.services.workspace.git.clone import Clone, Entry, File
from wakeline.services.workspace.snapshots import changes, syntax
from wakeline.services.workspace.snapshots.omissions import Omissions
from wakeline.services.workspace.snapshots.placeholders import Placeholders

_REGULAR = ("100644", "100755")


@dataclass(frozen=True)
class Findings:
    left_out: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str | None] = field(default_factory=dict)
    """None for a file that has none, or that is gone."""


@dataclass(frozen=True)
class Proofreader:
    clone: Clone
    tracked: Mapping[str, Entry]
    omissions: Omissions
    placeholders: Placeholders

    def read(self, files: Iterable[File]) -> Findings:
        """Blocks."""
        findings = Findings()
        for file in files:
            if file.mode not in _REGULAR:
                findings.faults[file.path] = None
            elif mark := self.placeholders.gained(file.content, partial(self._previous, file.path)):
                findings.left_out[file.path] = changes.HOLDS_PLACEHOLDER.format(mark)
            elif self.omissions.is_broken(file.path):
                findings.faults[file.path] = syntax.fault(file.path, file.content, lambda: None)
            elif file.path in self.tracked or self.omissions.is_watched(file.path):
                findings.faults[file.path] = syntax.fault(file.path, file.content, partial(self._previous, file.path))
        return findings

    def _previous(self, path: str) -> bytes | None:
        entry = self.tracked.get(path)
        return self.clone.read(entry.id) if entry and entry.mode in _REGULAR else None
