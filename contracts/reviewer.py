"""Verdicts on a task's work: the tester's, which is computed, and those of models."""

from typing import Literal

from wakeline.contracts.base import Message, TaskEvent
from wakeline.contracts.workspace import Diff

CheckStage = Literal["task", "merge"]
ReviewStage = Literal["peer", "planner"]
Verdict = Literal["approve", "rework", "unknown"]


class Judgement(Message):
    """What the checks say about a change. Each list of tests holds its first 50."""

    passed: bool
    summary: str
    """The evidence, in words, for a coder, a reviewer or a person."""
    suite_green: bool
    broken: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    weakened: tuple[str, ...] = ()
    """Tests deleted, skipped or deselected, and changes to what the test command runs."""
    flags: tuple[str, ...] = ()
    """What a person should look at: deletions, CI files, a large change."""
    diff: Diff


class ChecksJudged(TaskEvent, wire="CHECKS_JUDGED"):
    """The tester compared the checks on a tree with those on the tree that it came from."""

    attempt: int
    stage: CheckStage
    judgement: Judgement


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
