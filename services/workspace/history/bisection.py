"""Finds the version of the files at which a command starts to fail."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from wakeline.contracts.base import Refused
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.history import Step
from wakeline.services.workspace.history.lineage import Lineage, Version

Run = Callable[[Version], Awaitable[CommandResult]]


@dataclass(frozen=True)
class Bisection:
    outcome: Literal["found", "base_fails", "nothing_fails"]
    version: Version | None
    result: CommandResult | None
    is_first: bool
    """Every earlier version was tried and passed. Without this, only the version's own parents are known to pass."""
    runs: int
    step: Step | None = None
    """What made the version, if it is the first to fail."""
    is_rolled_back: bool = False


async def bisect(lineage: Lineage, run: Run, *, task_id: str | None = None, every: bool = False) -> Bisection:
    """Runs a binary search on each line of work whose end fails. If no end fails, it tries every version."""
    trials = _Trials(run)
    steps = [each for each in lineage.versions if each.parent and task_id in (None, each.made_by.data["task_id"])]
    # What came before a sync is reached only through the merges that brought it onto the new base.
    versions = [version for version in steps if version.seq > lineage.base.seq]
    base = lineage.base if task_id is None or not versions else versions[0].parent or lineage.base
    if await trials.fails(base):
        result = trials.results[base.tree]
        if result.cannot_run:
            raise Refused("setup", f"`{result.command}` cannot run in the sandbox on the base: {result.cannot_run}")
        return Bisection("base_fails", base, result, True, len(trials.results))
    parents = {version.parent for version in versions}
    ends = [] if every else [version for version in versions if version not in parents]
    breaks = [await trials.search(end, base) for end in ends if await trials.fails(end)]
    breaks.sort(key=lambda version: (version in lineage.rolled_back, version.seq))
    culprit = breaks[0] if breaks else await trials.scan(versions)
    if culprit is None:
        return Bisection("nothing_fails", None, None, True, len(trials.results))
    rivals = versions if culprit in versions else steps
    is_first = all(trials.has_passed(version) for version in rivals if version.seq < culprit.seq)
    return Bisection("found", culprit, trials.results[culprit.tree], is_first, len(trials.results))


class _Trials:
    """Runs the command on versions, at most once for each tree."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.results: dict[str, CommandResult] = {}

    def has_passed(self, version: Version) -> bool:
        return version.tree in self.results and self.results[version.tree].passed

    async def fails(self, version: Version) -> bool:
        if version.tree not in self.results:
            self.results[version.tree] = await self._run(version)
        return not self.has_passed(version)

    async def scan(self, versions: Sequence[Version]) -> Version | None:
        for version in versions:
            if await self.fails(version):
                return version
        return None

    async def search(self, failing: Version, base: Version) -> Version:
        """Binary search between `base` and `failing` for a version that fails while its parents pass."""
        chain = failing.ancestry()
        good, bad = chain.index(base) if base in chain else 0, len(chain) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            if await self.fails(chain[middle]):
                bad = middle
            else:
                good = middle
        work = chain[bad].merged
        if work is None or not await self.fails(work):
            return chain[bad]
        # A command that fails on a former base says nothing about the steps that were made on it.
        if work.base is not chain[0] and await self.fails(work.base):
            return chain[bad]
        return await self.search(work, base)
