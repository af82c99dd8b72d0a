"""Asks for runs. A judgement that lacks one stops with `RunsNeeded`, and is started again once it is in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wakeline.contracts.check_results import AnalyserRemark, TestStatus
from wakeline.contracts.masks import MASKS
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.split import Split
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested
from wakeline.services.reviewer.evidence.runs import Run

One = TypeVar("One")
Other = TypeVar("Other")

MAX_CHOSEN = 100
MAX_CHOSEN_CHARS = 20_000
AFTER_A_STALL = 1000
"""Added to the number of a run that is tried again, which keeps it apart from the repeats."""


@dataclass(frozen=True)
class Outcome:
    checks: ChecksCompleted
    tests: Mapping[str, TestStatus]
    remarks: Sequence[AnalyserRemark] = ()
    messages: Mapping[str, str] = field(default_factory=dict)

    def run(self, excused: frozenset[str] = frozenset()) -> Run:
        return Run(self.checks.test, self.tests, excused)

    @property
    def stalled(self) -> bool:
        """It timed out, or it failed in a sandbox that was frozen."""
        checks = self.checks
        results = (checks.test, checks.lint, checks.command, checks.analysis and checks.analysis.result)
        return any(each.timed_out or (checks.frozen and not each.passed) for each in results if each)


class RunsNeeded(Exception):
    def __init__(self, checks: Sequence[ChecksRequested]) -> None:
        self.checks = checks


@dataclass(frozen=True)
class Experiments:
    split: Split
    commands: Commands
    outcomes: Mapping[str, Outcome]
    """The checks that are in, by id."""
    reused: dict[str, None] = field(default_factory=dict)
    """In words, the runs that were used and that an earlier session made."""
    revision: int = 0

    def need(self, *checks: ChecksRequested) -> list[Outcome]:
        """A run that stalled may say more about the machine than the code, so its second run counts instead."""
        first = self._need(checks)
        late = {check: check.again(AFTER_A_STALL) for check, its in zip(checks, first, strict=True) if its.stalled}
        second = dict(zip(late, self._need(list(late.values())), strict=True))
        return [second.get(check, outcome) for check, outcome in zip(checks, first, strict=True)]

    def _need(self, checks: Sequence[ChecksRequested]) -> list[Outcome]:
        checks = [check.at_revision(self.revision) for check in checks]
        if missing := [check for check in checks if check.check_id not in self.outcomes]:
            raise RunsNeeded(missing)
        found = [self.outcomes[check.check_id] for check in checks]
        self.reused.update({self._called(each.checks.tree): None for each in found if each.checks.cached})
        return found

    def on(self, tree: str, command: str | None, run: int = 1, only: Sequence[str] = ()) -> ChecksRequested:
        """The same tree gives the same request, so a mix that equals the old or the new tree costs nothing."""
        mix = self.split.mix
        fits = len(only) <= MAX_CHOSEN and sum(map(len, only)) <= MAX_CHOSEN_CHARS
        # No runner knows a test by a name in which a token is masked.
        chosen = tuple(only) if fits and not any(map(MASKS.search, only)) else ()
        if tree in (mix.before, mix.after) and not chosen:
            purpose = "suite" if command == self.commands.test else "fast"
            return ChecksRequested.of(tree=tree, purpose=purpose, test=command, lint=self.commands.lint, run=run)
        return ChecksRequested.of(tree=tree, purpose="experiment", test=command, run=run, only=chosen, mix=mix)

    def _called(self, tree: str) -> str:
        split = self.split
        names = {
            split.new_tests: "the new tests on the old code",
            split.old_tests: "the old tests on the new code",
            split.mix.after: "the checks on the new code",
            split.mix.before: "the checks on the old code",
        }
        return names.get(tree, "an experiment")


def together(
    first: Sequence[Callable[[], One]], second: Sequence[Callable[[], Other]]
) -> tuple[list[One], list[Other]]:
    """The results of all these inquiries, or else `RunsNeeded` with what any of them lacks."""
    results: list[Any] = []
    lacking: list[ChecksRequested] = []
    for inquiry in (*first, *second):
        try:
            results.append(inquiry())
        except RunsNeeded as needs:
            lacking += needs.checks
    if lacking:
        raise RunsNeeded(lacking)
    return results[: len(first)], results[len(first) :]
