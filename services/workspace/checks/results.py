"""Results by test, under names that are the same in every sandbox and differ for every test."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from wakeline.contracts.workspace import TestStatus
from wakeline.services.kit.namesakes import numbered, without_number

Results = dict[str, TestStatus]


@dataclass(frozen=True)
class Naming:
    root: str
    """The repository's, in the sandbox."""
    working_folder: str
    group_folder: str
    """From the working folder."""

    def of(self, reported: str) -> str:
        """A file is named from the working folder. Any other name starts with its group's folder."""
        for place in (self.working_folder, self.root):
            if reported.startswith(f"{place}/"):
                return reported.removeprefix(f"{place}/")
        return self._prefix + reported

    def for_the_runner(self, name: str) -> str:
        """The end of the name that was reported."""
        return without_number(name).removeprefix(self._prefix)

    @property
    def _prefix(self) -> str:
        folder = posixpath.normpath(posixpath.join(self.working_folder, self.group_folder))
        return (
            folder.removeprefix(f"{self.working_folder}/") + "/" if folder.startswith(f"{self.working_folder}/") else ""
        )


def added(results: Results, named: Iterable[tuple[str, TestStatus]]) -> Results:
    """Adds these tests, and gives them by the names that they got. A name that is taken gets a number."""
    own: Results = {}
    taken = Counter[str]()
    for name, status in named:
        while (free := numbered(name, taken[name] + 1)) in results:
            taken[name] += 1
        results[free] = own[free] = status
    return own


def count(statuses: Iterable[TestStatus]) -> dict[TestStatus, int]:
    return {"passed": 0, "failed": 0, "skipped": 0, **Counter(statuses)}
