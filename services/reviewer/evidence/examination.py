"""The judgement of one change: its checks, with fast suites, repeats, flakes and quarantine, and then its claims."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from wakeline.contracts.evidence import NOT_LOOKED_FOR, Evidence, TaskEvidence
from wakeline.contracts.reviewer import Judgement, Proof
from wakeline.contracts.workspace import ChecksRequested
from wakeline.services.kit.command_groups import enclosed, groups, joined
from wakeline.services.kit.paths import covers
from wakeline.services.kit.text import one_line
from wakeline.services.reviewer.evidence import analysis
from wakeline.services.reviewer.evidence.claims import ChosenKind, Suite, green, task_evidence, whole_suite
from wakeline.services.reviewer.evidence.counterexamples import with_counterexamples
from wakeline.services.reviewer.evidence.experiments import Experiments, Outcome, together
from wakeline.services.reviewer.evidence.kept import changed_expectations, kept
from wakeline.services.reviewer.evidence.runs import Run, listed, matching, turned_red
from wakeline.services.reviewer.evidence.tester import MAX_LISTED, CheckInputs, JudgementDraft, judge

_CI_ADVICE = "Under CI, runners refuse a focused test (`.only`), and a snapshot that is missing or obsolete."
_CI_DOUBT = "With CI=true, the tests fail here. That may not be this change's fault, but they may fail in CI."


@dataclass(frozen=True)
class TaskPart:
    """One task within a change. Its Shown and Connected claims are tested on its own diff."""

    task_id: str | None
    kind: ChosenKind
    experiments: Experiments


@dataclass(frozen=True)
class JudgedChange:
    stage: Literal["task", "merge", "final", "branch"]
    patch: str
    parts: Sequence[TaskPart] = ()
    must_pass: tuple[str, ...] = ()
    must_improve: bool = False
    last_attempt: bool = False
    counterexamples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conclusion:
    judgement: Judgement
    before: Outcome
    after: Outcome


@dataclass(frozen=True)
class Examination:
    change: JudgedChange
    experiments: Experiments
    folder: str
    repeat: int

    def conclude(self) -> Conclusion:
        """Raises `RunsNeeded` while a run is missing."""
        change, mix, on = self.change, self.experiments.split.mix, self.experiments.on
        needs_all = change.stage in ("final", "branch") or change.must_improve
        command = self.experiments.commands.test if needs_all else self._quickest_command()
        repeats = (on(mix.after, command, number) for number in range(1, self.repeat + 1))
        before, *afters = self.experiments.need(on(mix.before, command), *repeats)
        if _may_have_gained_a_linter(before, afters):
            (before,) = self.experiments.need(on(mix.before, command, 2))
        quarantined = self._quarantined([before, *afters])
        after = next((outcome for outcome in afters if outcome.run(quarantined).red), afters[0])
        judgement = self._judge(before, after, quarantined)
        flaky: list[str] = []
        if _may_be_a_flake(judgement, before.run(quarantined), after.run(quarantined)):
            again = self.experiments.need(on(mix.before, command, 2), on(mix.after, command, self.repeat + 1))
            before, after, flaky = self._without_flakes(before, after, *again)
            judgement = self._judge(before, after, quarantined | set(flaky))
        judgement = self._with_analyses(self._with_notes(judgement, after, quarantined, flaky))
        excused, notes = quarantined | set(flaky), _idle_lints(after)
        if command and judgement.passed and change.stage != "merge":
            in_ci = under_ci(self.experiments, command, before, after, excused)
            judgement = judgement.with_fault(in_ci.fault, in_ci.output) if in_ci.fault else judgement
            notes += filter(None, [in_ci.doubt])
        if judgement.passed:
            judgement = with_counterexamples(judgement, change.counterexamples, self.experiments, self.repeat)
        if change.stage != "merge" and (judgement.passed or change.stage != "task"):
            suite = Suite(command, before.run(excused), after.run(excused))
            evidence = self._evidence(suite, after.run(quarantined), judgement, notes)
            judgement = _with_evidence(judgement, evidence, suite, is_a_tasks=change.stage == "task")
        return Conclusion(judgement.finished(), before, after)

    def _evidence(self, suite: Suite, unexcused: Run, judgement: JudgementDraft, notes: Sequence[str]) -> Evidence:
        """The claims do not depend on each other, so the runs that each lacks are asked for together."""
        experiments, parts = self.experiments, self.change.parts if judgement.passed else ()
        (is_green, is_kept), tasks = together(
            [
                partial(green, experiments, suite.before, unexcused, self.repeat),
                partial(kept, experiments, suite.command, suite.before, suite.after),
            ],
            [partial(self._of_part, part, suite) for part in parts],
        )
        whose = "the branch's own" if self.change.stage == "branch" else "agent-written"
        is_unchecked = not suite.before.had_tests and suite.after.had_tests
        is_altered = not (is_kept.holds or suite.after.fails_without_names)
        evidence = Evidence(
            green=is_green,
            kept=is_kept,
            shown=NOT_LOOKED_FOR,
            connected=NOT_LOOKED_FOR,
            changed_expectations=changed_expectations(is_kept.tests, experiments.split.hunks) if is_altered else (),
            notes=(*[f"Only {whose} tests were run: the old code had none."] * is_unchecked, *notes),
            reused=tuple(experiments.reused),
        )
        return evidence.with_tasks(tasks)

    def _of_part(self, part: TaskPart, suite: Suite) -> TaskEvidence:
        if part.experiments.split.mix != self.experiments.split.mix:
            suite = whole_suite(part.experiments, suite.after.excused)
        return task_evidence(part.experiments, part.task_id, part.kind, suite)

    def _quickest_command(self) -> str | None:
        """The fast commands serve only if they cover every changed file, and no named test could be outside them."""
        diff, fast = self.experiments.split.diff, self.experiments.commands.test_fast
        paths = [posixpath.relpath(f"/{file.path}", f"/{self.folder}") for file in diff.files]
        covering = [[command for pattern, command in fast.items() if covers(pattern, path)] for path in paths]
        if not covering or not all(covering) or diff.file_count > len(paths) or self.change.must_pass:
            return self.experiments.commands.test
        chosen = [command for command in dict.fromkeys(fast.values()) if any(command in each for each in covering)]
        return joined(chosen)

    def _quarantined(self, outcomes: Sequence[Outcome]) -> frozenset[str]:
        names = {name for outcome in outcomes for name in outcome.tests if not outcome.run().failed_to_load(name)}
        return frozenset(name for wanted in self.experiments.commands.quarantine for name in matching(wanted, names))

    def _judge(self, before: Outcome, after: Outcome, excused: frozenset[str]) -> JudgementDraft:
        change = self.change
        demands = change.must_pass, change.must_improve, change.last_attempt
        return judge(CheckInputs(before, after, self.experiments.split, excused, change.patch, *demands))

    def _without_flakes(
        self, before: Outcome, after: Outcome, before_again: Outcome, after_again: Outcome
    ) -> tuple[Outcome, Outcome, list[str]]:
        """A test that the change adds gets no second chance. With `--repeat`, only failing on the base excuses it."""
        failed = after.run().named("failed")
        parts = {part.title: part.result.command for part in turned_red(before.run(), after.run()) if part.result}
        if all(before.tests.get(name) == "failed" for name in failed):
            passing = {part.title for part in after_again.run().parts if part.green}
            passed_again = self.repeat == 1 and parts.keys() <= passing
            if parts.keys() <= {part.title for part in before_again.run().parts if part.red}:
                return before_again, after_again if passed_again else after, list(parts.values())
            return (before, after_again, list(parts.values())) if passed_again else (before, after, [])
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
        self, judgement: JudgementDraft, after: Outcome, quarantined: frozenset[str], flaky: list[str]
    ) -> JudgementDraft:
        run = after.run(quarantined)
        notes = [
            *([f"Quarantined, and failing: {listed(run.excused_failures)}."] if run.excused_failures else []),
            *([f"Flaky, and not blamed on this change: {listed(flaky)}."] if flaky else []),
        ]
        fields = {"flaky": tuple(flaky[:MAX_LISTED]), "quarantined": tuple(run.excused_failures[:MAX_LISTED])}
        # A flake excuses a task, but only a run that passed makes the suite green.
        return judgement.with_notes(notes, **fields, suite_green=run.surely_green)

    def _with_analyses(self, judgement: JudgementDraft) -> JudgementDraft:
        """The final tree is only reported on: each change in it has already answered for its findings."""
        split, analysers = self.experiments.split, self.experiments.commands.analysers
        asked = [
            ChecksRequested.of(tree=tree, purpose="analysis", test=None, analyser=analyser)
            for analyser in analysers.values()
            for tree in (split.mix.before, split.mix.after)
        ]
        readings = [analysis.AnalyserRun(outcome.checks, outcome.remarks) for outcome in self.experiments.need(*asked)]
        for (name, analyser), before, after in zip(analysers.items(), readings[::2], readings[1::2], strict=True):
            report = analysis.report(name, analyser, before, after, split.diff)
            judgement = judgement.with_notes([report.sentence, *(f"  {line}" for line in report.details)])
            if report.is_fault and not analyser.advisory and self.change.stage != "final":
                judgement = judgement.with_fault(report.sentence)
            if report.is_unknown:
                judgement = judgement.model_copy(update={"flags": (*judgement.flags, report.sentence)})
        return judgement


def _with_evidence(judgement: JudgementDraft, evidence: Evidence, suite: Suite, *, is_a_tasks: bool) -> JudgementDraft:
    """Failures that were there before are no gap for a coder to close."""
    theirs = {"green": not suite.after.red, "kept": suite.after.green or bool(suite.after.tests)}
    claims = {name: claim for name, claim in evidence.claims.items() if claim.is_gap and theirs.get(name, True)}
    fields = {
        "evidence": evidence,
        "gaps": tuple(claim.line(name) for name, claim in claims.items()) if suite.command else (),
        "weakened": (evidence.kept.sentence,) if "kept" in claims else (),
        "proof": Proof.of(evidence.shown, judgement.fixed) if evidence.tasks else None,
    }
    # The final judgement lacks the tasks' claims, so there the conductor says what they all add up to.
    notes = [*evidence.lines, *evidence.remarks] if is_a_tasks else []
    return judgement.with_notes(notes, **fields)


def _may_be_a_flake(judgement: JudgementDraft, before: Run, after: Run) -> bool:
    """A timeout has had its second run. A command that cannot start gets none, and neither does a test that is new."""
    if judgement.passed or not after.red or after.result is None or after.result.timed_out or after.result.cannot_run:
        return False
    is_nameless = any(not part.tests for part in turned_red(before, after))
    return is_nameless or any(before.tests.get(name) == "passed" for name in judgement.broken)


def _may_have_gained_a_linter(before: Outcome, afters: Sequence[Outcome]) -> bool:
    """That a linter could not start in an earlier session does not excuse what it finds now."""
    was_missing = before.checks.cached and any(part.cannot_run for part in before.checks.lint_parts)
    parts = (part for after in afters for part in after.checks.lint_parts)
    return was_missing and any(not (part.passed or part.cannot_run) for part in parts)


def _idle_lints(after: Outcome) -> list[str]:
    idle = [f"{part.title} ({one_line(part.cannot_run, 150)})" for part in after.checks.lint_parts if part.cannot_run]
    return [f"This lint could not be run, so it checked nothing: {listed(idle, 5)}."] if idle else []


@dataclass(frozen=True)
class CiRun:
    fault: str = ""
    output: str = ""
    doubt: str = ""
    """Where the suite fails, and the change cannot be blamed."""


def under_ci(experiments: Experiments, command: str, before: Outcome, after: Outcome, excused: frozenset[str]) -> CiRun:
    """Checks run as in the user's shell, so a suite that may behave otherwise in CI also runs with `CI=true`.

    Raises `RunsNeeded`. `before` and `after` are the ordinary runs, by which the change has passed.
    """
    if not (after.checks.test and after.checks.test.may_differ_in_ci):
        return CiRun()
    mix, with_ci = experiments.split.mix, " && ".join(["export CI=true", *map(enclosed, groups(command))])

    def run(tree: str, number: int = 1) -> Outcome:
        return experiments.need(ChecksRequested.of(tree=tree, purpose="experiment", test=with_ci, run=number))[0]

    if not _is_worse(after, first := run(mix.after), excused):
        return CiRun()
    base = run(mix.before)
    # CI may have a service that the sandbox lacks. A new test may need it if the old ones do, or if only CI runs it.
    needs_more = _is_worse(before, base, excused)
    new = first.tests.keys() - base.tests.keys()
    unblamed = excused | {name for name in new if needs_more or after.tests.get(name) == "skipped"}
    # These are judged without `must_pass`, since CI may skip those tests.
    last = first if judge(CheckInputs(base, first, experiments.split, unblamed)).passed else run(mix.after, 2)
    if not (judgement := judge(CheckInputs(base, last, experiments.split, unblamed))).passed:
        fault = f"With CI=true, which the project's CI sets, the tests fail. {' '.join(judgement.faults)} {_CI_ADVICE}"
        return CiRun(fault, judgement.output)
    return CiRun(doubt=_CI_DOUBT if _is_worse(after, last, excused) else "")


def _is_worse(plain: Outcome, with_ci: Outcome, excused: frozenset[str]) -> bool:
    usual, run = plain.run(excused), with_ci.run(excused)
    return bool(turned_red(usual, run) or set(run.named("failed")) - set(usual.named("failed")))
