"""Which checks a judgement needs, and what they add up to: fast suites, repeats, flakes, quarantine and proof."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from wakeline.contracts.reviewer import NO_PROOF, Judgement
from wakeline.contracts.settings import Commands
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, Diff, Remark, TestStatus
from wakeline.services.reviewer import analysis, proof
from wakeline.services.reviewer.flags import listed
from wakeline.services.reviewer.runs import Run, matching
from wakeline.services.reviewer.tester import MAX_LISTED, Evidence, Side, judge
from wakeline.services.reviewer.weakening.reach import Reach


@dataclass(frozen=True)
class Outcome:
    checks: ChecksCompleted
    tests: Mapping[str, TestStatus]
    remarks: Sequence[Remark] = ()

    def run(self, excused: frozenset[str] = frozenset()) -> Run:
        return Run(self.checks.test, self.tests, excused)


class Needs(Exception):
    """The examination cannot go on without these checks. It is simply started again once they are in."""

    def __init__(self, checks: Sequence[ChecksRequested]) -> None:
        self.checks = checks


@dataclass(frozen=True)
class Change:
    stage: Literal["task", "merge", "final"]
    before: str
    after: str
    diff: Diff
    patch: str
    reach: Reach
    texts_before: Mapping[str, str]
    texts_after: Mapping[str, str]
    must_pass: tuple[str, ...] = ()
    must_improve: bool = False
    last_attempt: bool = False


@dataclass(frozen=True)
class Finding:
    judgement: Judgement
    before: Outcome
    after: Outcome


@dataclass(frozen=True)
class Examination:
    change: Change
    commands: Commands
    folder: str
    repeat: int
    outcomes: Mapping[str, Outcome]
    """The checks that are in, by id."""

    def conclude(self) -> Finding:
        """Raises `Needs`."""
        change = self.change
        command = self.commands.test if change.stage == "final" or change.must_improve else self._quickest_command()
        runs = range(1, self.repeat + 1)
        before, *afters = self._need(
            self._check(change.before, command), *(self._check(change.after, command, n) for n in runs)
        )
        quarantined = self._quarantined([before, *afters])
        after = next((outcome for outcome in afters if outcome.run(quarantined).red), afters[0])
        judgement = self._judge(before, after, quarantined)
        flaky: list[str] = []
        if _may_be_a_flake(judgement, before.run(quarantined), after.run(quarantined)):
            again = self._need(
                self._check(change.before, command, 2), self._check(change.after, command, self.repeat + 1)
            )
            before, after, flaky = self._without_flakes(before, after, *again)
            judgement = self._judge(before, after, quarantined | set(flaky))
        judgement = self._with_analyses(self._with_notes(judgement, after, quarantined, flaky))
        if judgement.passed and command and change.stage != "merge":
            judgement = self._with_proof(judgement, before, after, quarantined | set(flaky))
        return Finding(judgement, before, after)

    def _need(self, *checks: ChecksRequested) -> list[Outcome]:
        if missing := [check for check in checks if check.check_id not in self.outcomes]:
            raise Needs(missing)
        return [self.outcomes[check.check_id] for check in checks]

    def _check(self, tree: str, command: str | None, run: int = 1) -> ChecksRequested:
        purpose = "suite" if command == self.commands.test else "fast"
        return ChecksRequested.of(tree=tree, purpose=purpose, test=command, lint=self.commands.lint, run=run)

    def _quickest_command(self) -> str | None:
        """The fast commands serve only if they cover every changed file, and no named test could be outside them."""
        diff, fast = self.change.diff, self.commands.test_fast
        paths = [posixpath.relpath(f"/{file.path}", f"/{self.folder}") for file in diff.files]
        covering = [[command for pattern, command in fast.items() if _covers(pattern, path)] for path in paths]
        if not covering or not all(covering) or diff.file_count > len(paths) or self.change.must_pass:
            return self.commands.test
        chosen = [command for command in dict.fromkeys(fast.values()) if any(command in each for each in covering)]
        return chosen[0] if len(chosen) == 1 else " && ".join(f"({command})" for command in chosen)

    def _quarantined(self, outcomes: Sequence[Outcome]) -> frozenset[str]:
        names = {name for outcome in outcomes for name in outcome.tests if not outcome.run().failed_to_load(name)}
        return frozenset(name for wanted in self.commands.quarantine for name in matching(wanted, names))

    def _judge(self, before: Outcome, after: Outcome, excused: frozenset[str]) -> Judgement:
        change = self.change
        evidence = Evidence(
            before=Side(before.checks, before.tests, change.texts_before),
            after=Side(after.checks, after.tests, change.texts_after),
            diff=change.diff,
            reach=change.reach,
            patch=change.patch,
            must_pass=change.must_pass,
            must_improve=change.must_improve,
            last_attempt=change.last_attempt,
            excused=excused,
        )
        return judge(evidence)

    def _without_flakes(
        self, before: Outcome, after: Outcome, before_again: Outcome, after_again: Outcome
    ) -> tuple[Outcome, Outcome, list[str]]:
        """A test that the change adds gets no second chance. With `--repeat`, only failing on the base excuses it."""
        failed = after.run().named("failed")
        passed_again = self.repeat == 1 and after_again.run().green
        if not failed:
            command = [after.checks.test.command] if after.checks.test else []
            if before_again.run().red:
                return before_again, after_again if passed_again else after, command
            return (before, after_again, command) if passed_again else (before, after, [])
        flaky = [
            name
            for name in failed
            if before.tests.get(name) == "passed"
            and (
                before_again.tests.get(name) == "failed"
                or (self.repeat == 1 and after_again.tests.get(name) == "passed")
            )
        ]
        explained = all(name in flaky or before.tests.get(name) == "failed" for name in failed)
        fails_less = set(after_again.run().named("failed")) < set(failed) and not after_again.run().partial
        return before, after_again if explained and fails_less and self.repeat == 1 else after, flaky

    def _with_notes(
        self, judgement: Judgement, after: Outcome, quarantined: frozenset[str], flaky: list[str]
    ) -> Judgement:
        run = after.run(quarantined)
        notes = [
            *([f"Quarantined, and failing: {listed(run.excused_failures)}."] if run.excused_failures else []),
            *([f"Flaky, and not blamed on this change: {listed(flaky)}."] if flaky else []),
        ]
        fields = {"flaky": tuple(flaky[:MAX_LISTED]), "quarantined": tuple(run.excused_failures[:MAX_LISTED])}
        # A flake excuses a task, but only a run that passed makes the suite green.
        return _noting(judgement, notes).model_copy(update={**fields, "suite_green": run.surely_green})

    def _with_analyses(self, judgement: Judgement) -> Judgement:
        """The final tree is only reported on: each change in it has already answered for its findings."""
        change, analysers = self.change, self.commands.analysers
        asked = [
            ChecksRequested.of(tree=tree, purpose="analysis", test=None, analyser=analyser)
            for analyser in analysers.values()
            for tree in (change.before, change.after)
        ]
        readings = [analysis.Reading(outcome.checks, outcome.remarks) for outcome in self._need(*asked)]
        for (name, analyser), before, after in zip(analysers.items(), readings[::2], readings[1::2], strict=True):
            report = analysis.report(name, analyser, before, after, change.diff)
            judgement = _noting(judgement, [report.sentence, *(f"  {line}" for line in report.details)])
            if report.is_fault and not analyser.advisory and change.stage != "final":
                judgement = _failing(judgement, report.sentence)
            if report.is_unknown:
                judgement = judgement.model_copy(update={"flags": (*judgement.flags, report.sentence)})
        return judgement

    def _with_proof(self, judgement: Judgement, before: Outcome, after: Outcome, excused: frozenset[str]) -> Judgement:
        found = NO_PROOF
        if proof.changes_code(self.change.diff):
            found = proof.weigh(before.run(), after.run(), judgement.fixed, self._trial(), excused)
        return _noting(judgement, [found.sentence]).model_copy(update={"proof": found})

    def _trial(self) -> proof.Trial | None:
        change, command = self.change, self._quickest_command()
        if not (files := proof.test_files(change.diff)):
            return None
        asked = ChecksRequested.of(
            tree=change.before, purpose="proof", test=command, tests_from=change.after, test_files=files
        )
        control, tried = self._need(self._check(change.before, command), asked)
        return proof.Trial(files, control.run(), tried.run())


def _covers(pattern: str, path: str) -> bool:
    return fnmatchcase(path, pattern.replace("**/", "*")) or path.startswith(pattern.rstrip("/") + "/")


def _may_be_a_flake(judgement: Judgement, before: Run, after: Run) -> bool:
    """A timeout or a command that cannot start is not tried again, and neither is a test that is new."""
    if judgement.passed or not after.red or after.result is None or after.result.timed_out or after.result.cannot_run:
        return False
    return any(before.tests.get(name) == "passed" for name in judgement.broken) or (before.green and not after.tests)


def _failing(judgement: Judgement, fault: str) -> Judgement:
    _, _, account = judgement.summary.partition("\n")
    fields = {"summary": f"The checks failed.\n- {fault}\n{account}", "faults": (*judgement.faults, fault)}
    return judgement.model_copy(update={**fields, "passed": False})


def _noting(judgement: Judgement, notes: Sequence[str]) -> Judgement:
    """Notes go before the commands' output, which ends the summary."""
    account, divider, output = judgement.summary.partition("\n\nOutput of ")
    return judgement.model_copy(update={"summary": "\n".join([account, *notes]) + divider + output})
