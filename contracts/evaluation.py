"""An eval: tasks from a repository's own commits, each set-up's attempts at them, and the scores."""

from datetime import datetime
from typing import Literal

from wakeline.contracts.base import Digest, Message, ObjectId
from wakeline.contracts.session import Outcome

MAX_TASKS = 100
MAX_SETUPS = 12

Verdict = Literal["solved", "unsolved", "not_run", "pending"]
"""`not_run` says nothing of the set-up: the budget, an outage or a fault stopped it. Only the first two are scored."""

SkipCause = Literal[
    "root", "shallow", "no_code", "no_tests", "too_large", "no_message", "not_shown", "red", "cannot_check"
]
SKIP_CAUSES: dict[SkipCause, str] = {
    "root": "has no parent",
    "shallow": "has files or a parent that this clone lacks",
    "no_code": "changes no source",
    "no_tests": "changes no test",
    "too_large": "changes too much",
    "no_message": "has no message to make a goal of",
    "not_shown": "has no test that fails before it and passes after",
    "red": "fails its own checks",
    "cannot_check": "could not be checked",
}


class Setup(Message):
    """What is compared. None leaves it to the config."""

    model: str | None = None
    profile: str | None = None
    coder: str | None = None

    @property
    def name(self) -> str:
        parts = (self.model, self.profile and f"profile {self.profile}", self.coder and f"coder {self.coder}")
        return ", ".join(filter(None, parts)) or "your config"


class PastCommit(Message):
    commit: ObjectId
    parent: ObjectId | None
    """Its first."""
    subject: str


class Skipped(PastCommit):
    cause: SkipCause
    detail: str = ""
    session_id: str | None = None
    """The check that ruled it out, if it took one."""


class EvalTask(PastCommit):
    goal: str
    tests: tuple[str, ...]
    """Up to 50 of those that fail before the commit and pass after. Empty if the runner names none."""
    session_id: str
    """The check that showed this."""
    answer_key: Digest
    """A blob that holds an `AnswerKey`."""


class AnswerKey(Message):
    """What the real commit's tests did on the real commit. All are empty if the runner names no tests."""

    mended: frozenset[str] = frozenset()
    """They fail before it, and pass after."""
    kept: frozenset[str] = frozenset()
    """They pass before it and after."""
    excused: frozenset[str] = frozenset()
    """They fail on it too, or are flaky."""


class Attempt(Message):
    """One set-up on one task."""

    commit: ObjectId
    setup: str
    """Its name."""
    verdict: Verdict = "pending"
    reason: str = ""
    session_id: str | None = None
    """The session to replay. None if none began."""
    judged_in: str | None = None
    """The session that ran the commit's tests on the result."""
    outcome: Outcome | None = None
    """What the session said of itself."""
    cost_usd: float | None = 0.0
    """None if any call had no known price."""
    seconds: float = 0

    @property
    def is_scored(self) -> bool:
        return self.verdict in ("solved", "unsolved")

    @property
    def is_wrongly_verified(self) -> bool:
        return self.outcome == "verified" and self.verdict == "unsolved"


class Score(Message):
    """One set-up, on the tasks that every set-up has a verdict for."""

    setup: str
    tasks: int
    solved: int
    share: float | None
    """From 0 to 1. None with no tasks."""
    interval: tuple[float, float]
    """Wilson's, at 95%."""
    verified: int
    wrongly_verified: int
    """Of `verified`, those that the commit's own tests fail."""
    cost_usd: float | None
    """Of all these attempts, solved or not. None if any call had no known price."""
    cost_per_solved_usd: float | None
    """`cost_usd` over `solved`."""
    seconds_per_solved: float | None
    left_out: int
    """The eval's tasks that are not counted, because this set-up or another has no verdict for them."""


class EvalSummary(Message):
    eval_id: str
    """Also its batch's id."""
    repo: str
    started: datetime
    setups: tuple[str, ...]


class EvalView(EvalSummary):
    is_finished: bool
    """No more commits are to be checked, and every attempt is scored."""
    wanted: int
    budget_usd: float
    cost_usd: float | None
    """Of every attempt, scored or not. None if any call had no known price."""
    scores: tuple[Score, ...]
    tasks: tuple[EvalTask, ...]
    """Newest first."""
    attempts: tuple[Attempt, ...]
    """By task, and then by set-up."""
    skipped: tuple[Skipped, ...]
    """The commits that were passed over on the way to the last task."""


class EvalPage(Message):
    evals: tuple[EvalSummary, ...]
    """Newest first."""
