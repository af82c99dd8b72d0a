"""An eval: tasks from a repository's own commits, each set-up's attempts at them, and the scores."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from wakeline.contracts.base import Digest, Event, Message, ObjectId, Request, Token
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import Outcome
from wakeline.contracts.settings import EditMode, SandboxKind, Section
from wakeline.contracts.worker import Command, Folder

MAX_TASKS = 50
MAX_ATTEMPTS = 150
MAX_NAME_CHARS = 200
MAX_COMMITS = 1000
"""How far back an eval looks."""
CHECKS_PER_TASK = 5
"""How many commits may be checked for each task that is wanted."""

Verdict = Literal["solved", "unsolved", "not_run", "pending"]
"""`not_run` says nothing of the set-up: the budget, an outage or a fault stopped it. Only the first two are scored."""

SkipCause = Literal[
    "root", "shallow", "no_code", "no_tests", "too_large", "no_message", "not_shown", "red", "cannot_check"
]
SKIP_CAUSES: dict[SkipCause, str] = {
    "root": "has no parent",
    "shallow": "has a parent that this shallow clone lacks",
    "no_code": "changes no source",
    "no_tests": "changes no test",
    "too_large": "changes too much",
    "no_message": "has no message to make a goal of",
    "not_shown": "has no test that fails before it and passes after",
    "red": "fails its own checks",
    "cannot_check": "could not be checked",
}


class Setup(Section):
    """What is compared. None leaves it to the config."""

    model: str | None = Field(default=None, min_length=1)
    profile: str | None = Field(default=None, min_length=1)
    coder: str | None = Field(default=None, min_length=1)

    @property
    def name(self) -> str:
        parts = (self.model, self.profile and f"profile {self.profile}", self.coder and f"coder {self.coder}")
        return ", ".join(filter(None, parts)) or "your config"


class NewEval(Section):
    repo: Folder
    last: int = Field(ge=1, le=MAX_TASKS)
    setups: tuple[Setup, ...] = Field(min_length=1)
    test: Command | None = None
    edit_mode: EditMode | None = None
    sandbox: SandboxKind | None = None
    with_memory: bool = False

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if (attempts := self.last * len(self.setups)) > MAX_ATTEMPTS:
            raise ValueError(f"that makes {attempts:,} attempts, and the limit is {MAX_ATTEMPTS}")
        if any(len(setup.name) > MAX_NAME_CHARS for setup in self.setups):
            raise ValueError(f"a set-up's names may have {MAX_NAME_CHARS} characters together")
        return self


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
    """They fail before it, twice, and pass after."""
    kept: frozenset[str] = frozenset()
    """The other old tests that pass after it."""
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


class History(Message):
    commits: tuple[Skipped | PastCommit, ...]
    """A branch's, by their first parents and newest first. Those that are not `Skipped` are worth a check."""


class ReadHistory(Request[History]):
    SUBJECT = "wakeline.worker.{worker}.checkout.history"

    worker: Token
    repository: Repository
    test_paths: tuple[str, ...]
    candidates: int
    """It stops at this many commits that are worth a check."""


class NewName(Message):
    path: str
    name: str
    signature: str


class CommitAccount(Message):
    """What a goal is made of."""

    message: str
    names: tuple[NewName, ...]
    """What the commit's tests use, and the code before it lacks."""
    answer: tuple[str, ...] = ()
    """Lines of code that the commit adds, which no goal may quote."""


class DescribeCommit(Request[CommitAccount]):
    SUBJECT = "wakeline.worker.{worker}.checkout.describe"

    worker: Token
    repository: Repository
    test_paths: tuple[str, ...]
    commit: PastCommit


class EvalEvent(Event):
    """It lies beside the events of the eval's batch, under the same id."""

    STREAM = "eval"


class EvalOpened(EvalEvent, wire="EVAL_OPENED"):
    """A person asked for an eval."""

    request: NewEval
    commits: tuple[Skipped | PastCommit, ...]
    """As in `History`."""


class EvalTaskFound(EvalEvent, wire="EVAL_TASK_FOUND"):
    """A check showed that a commit's tests fail before it and pass after."""

    task: EvalTask


class EvalCommitSkipped(EvalEvent, wire="EVAL_COMMIT_SKIPPED"):
    """A commit was checked, and makes no task."""

    skipped: Skipped


class EvalAttemptScored(EvalEvent, wire="EVAL_ATTEMPT_SCORED"):
    """An attempt is `solved` or `unsolved`, for good."""

    attempt: Attempt


class Score(Message):
    """One set-up, on the tasks that every set-up has a verdict for, set-ups with none aside."""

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
    wrongly_verified_interval: tuple[float, float]
    """Of that share, as `interval` is."""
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
    stop: str | None = None
    """Why its batch stopped short of that."""
    wanted: int
    budget_usd: float
    cost_usd: float | None
    """Of every attempt, scored or not. None if any call had no known price."""
    scores: tuple[Score, ...]
    comparisons: tuple[str, ...] = ()
    """The set-up that solved most against each other one, and whether chance explains its lead."""
    tasks: tuple[EvalTask, ...]
    """Newest first."""
    attempts: tuple[Attempt, ...]
    """By task, and then by set-up."""
    skipped: tuple[Skipped, ...]
    """The commits that were passed over on the way to the last task."""


class EvalPage(Message):
    evals: tuple[EvalSummary, ...]
    """Newest first."""
