"""Where in its files a task has made changes, in terms that hold however the lines above them move."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import FileEdited
from wakeline.contracts.diffs import read_diff

Seam = tuple[str | None, str | None]
"""The place between two lines, named by their text. None is an end of the file."""

WHOLE: Seam = (None, None)
MAX_PATHS = 1000
MAX_SEAMS = 2000


@dataclass(frozen=True)
class Footprint:
    seams: Mapping[str, frozenset[Seam]] = field(default_factory=dict)
    """By path. Changes that touch the same seam are those that git cannot merge."""

    def after(self, edit: FileEdited) -> "Footprint":
        known = self.seams.get(edit.path, frozenset())
        if len(known) >= MAX_SEAMS or (not known and len(self.seams) >= MAX_PATHS):
            return self
        touched = set(_seams(edit.diff)) - {("", "")} if edit.status == "modified" else {WHOLE}
        return Footprint({**self.seams, edit.path: known | touched})

    def collisions(self, other: "Footprint") -> list[str]:
        shared = ((path, self.seams[path], other.seams[path]) for path in self.seams.keys() & other.seams.keys())
        return sorted(path for path, mine, theirs in shared if mine & theirs or WHOLE in mine or WHOLE in theirs)


def _seams(diff: str) -> Iterator[Seam]:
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
