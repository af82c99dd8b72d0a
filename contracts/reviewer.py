"""Verdicts on a task's work: the tester's, which is computed, and those of models."""

from collections.abc import Collection
from typing import Literal

from wakeline.contracts.base import Digest, Event, Message, ObjectId, TaskEvent
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.concerns import Raiser
from wakeline.contracts.evidence import ClaimResult, Evidence
from wakeline.contracts.workspace import Diff

CheckStage = Literal["task", "merge"]
ReviewStage = Literal["peer", "planner"]
Verdict = Literal["approve", "rework", "unknown"]


class Proof(Message):
    """The tests that fail without a change, and pass with it. Each list holds its first 50."""

    statement: Literal["fails before, passes now", "no test demonstrates this change"]
    new_tests: tuple[str, ...] = ()
    """New or changed tests that were run against the code from before the change."""
    existing_tests: tuple[str, ...] = ()

    @classmethod
    def of(cls, shown: ClaimResult, failed_before: Collection[str]) -> "Proof":
        if not shown.holds:
            return NO_PROOF
        existing = tuple(name for name in shown.tests if name in failed_before)
        new = tuple(name for name in shown.tests if name not in existing)
        return cls(statement="fails before, passes now", new_tests=new, existing_tests=existing)


NO_PROOF = Proof(statement="no test demonstrates this change")


class Judgement(Message):
    """What the checks say about a change. Each list of tests holds its first 50."""

    passed: bool
    summary: str
    """The evidence, in words, for a coder, a reviewer or a person."""
    suite_green: bool
    faults: tuple[str, ...] = ()
    """Why it did not pass, a sentence each."""
    broken: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    weakened: tuple[str, ...] = ()
    """Why Kept does not hold."""
    flags: tuple[str, ...] = ()
    """What a person should look at: deletions, CI files, a large change."""
    diff: Diff
    flaky: tuple[str, ...] = ()
    quarantined: tuple[str, ...] = ()
    """The quarantined tests that failed."""
    counterexamples: tuple[str, ...] = ()
    """The reviewers' commands that still fail. They are run only when there is no other fault."""
    met_by_tests: tuple[str, ...] = ()
    """Those that pass, but fail on the new code with the old test side."""
    proof: Proof | None = None
    """None when it was not looked for: after failed checks, and in the merge queue."""
    evidence: Evidence | None = None
    """None after a task's failed checks, in the merge queue, and in what 0.1.0 recorded."""
    gaps: tuple[str, ...] = ()
    """The missing claims that a coder could do something about, a sentence each."""
    splits: tuple[Digest, ...] = ()
    """Blobs that hold the `Split` of the change, and then of each task that was tried with it."""


class ChecksJudged(TaskEvent, wire="CHECKS_JUDGED"):
    """The tester compared the checks on a tree with those on the tree that it came from."""

    attempt: int
    stage: CheckStage
    tree: ObjectId
    judgement: Judgement


class FinalJudged(Event, wire="FINAL_JUDGED"):
    """The tester compared the whole suite on the session's last tree with that on its base."""

    before: ObjectId
    after: ObjectId
    judgement: Judgement
    test: CommandResult | None
    had_tests: bool
    """False when the base had no test that could run, so that every test is an agent's."""
    added: Diff | None = None
    """For a follow-up: what it adds to the branch."""

    @property
    def is_red(self) -> bool:
        """Tests ran on the last tree, and some fail."""
        return self.test is not None and not self.test.no_tests and not self.judgement.suite_green


class EvidenceRequested(Event, wire="EVIDENCE_REQUESTED"):
    """The tester waits for these checks before it goes on with one judgement."""

    STREAM = "evidence"

    case: str
    check_ids: tuple[str, ...]


class Criterion(Message):
    criterion: str
    met: bool
    evidence: str
    """The file and line, or the test, that shows it."""


class ReviewSubmitted(TaskEvent, wire="REVIEW_SUBMITTED"):
    """A model's verdict. One that failed or could not be read is `unknown`, which is never an approval."""

    review_id: str
    stage: ReviewStage
    model: str
    verdict: Verdict
    comments: str
    criteria: tuple[Criterion, ...] = ()
    counterexample: CommandResult | None = None
    """The reviewer's command, as it failed on a clean copy of the task's tree. It must pass from now on."""
    refused_counterexample: str | None = None
    """Why the command that the reviewer attached was not accepted."""
    concerns: tuple[str, ...] = ()
    """Doubts that do not block."""
    settles: tuple[str, ...] = ()
    """The ids of earlier concerns that no longer hold."""

    @property
    def by(self) -> Raiser:
        return "reviewer" if self.stage == "peer" else "planner"
