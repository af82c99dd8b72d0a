"""A batch: a list of items, each of which becomes a session, under one budget. The queue is one, and so is an eval.

A batch's events lie in the log under its id, in place of a session's, and in one stream.
"""

from typing import Literal

from pydantic import AwareDatetime, Field

from wakeline.contracts.base import Done, Event, Request, Token
from wakeline.contracts.github import FeedbackPulled, Labelling
from wakeline.contracts.planner import Priority
from wakeline.contracts.session import Outcome, StopCause
from wakeline.contracts.settings import Dollars, Section
from wakeline.contracts.worker import FollowUp, RunOptions, StartRequest

BatchKind = Literal["queue", "eval"]
QUEUE = "queue"
"""Where a batch's id is asked for, this names the newest queue."""
MAX_ITEMS = 1000
MAX_PARALLEL = 32

BatchStop = Literal["finished", "budget", "deadline", "people", "model", "interrupt"]
"""`people`: all that is left waits for a person. `model`: a key or a model's name is wrong, so nothing more starts."""

ItemOutcome = Outcome | Literal["skipped", "removed"]
"""`skipped`: the item that it was to come after delivered nothing to build on, or its issue was declined."""

ItemStop = StopCause | Literal["share", "deadline", "outage", "setup"]
"""Why an item waits. `share` is the batch's money, and `budget` a limit of its own. With `setup`, the worker refused
to start or resume its session. From `share`, `deadline`, `outage` and `interrupt`, the runner carries it on by itself.
"""


def is_batch_id(name: str) -> bool:
    """No session's id has a hyphen."""
    return name.startswith(("queue-", "eval-"))


class Origin(Section):
    """Where an item came from."""

    kind: Literal["person", "issue", "label", "repair", "eval"] = "person"
    """`label` and `repair` are added by the watcher of GitHub, with no person's request."""
    key: str | None = Field(default=None, min_length=1, max_length=500)
    """A batch takes one item for each key, so that a request can be repeated."""
    url: str | None = Field(default=None, pattern=r"^https?://\S+$", max_length=2000)
    """Of the issue, or for a `repair`, of the pull request."""
    labelling: Labelling | None = None
    declined: str | None = Field(default=None, max_length=1000)
    """Why the labelled issue cannot be trusted. The item is skipped at once, and is there to say so."""
    answers: FeedbackPulled | None = None
    """For a `repair`."""
    task: str | None = Field(default=None, max_length=200)
    """In an eval, as is `setup`."""
    setup: str | None = Field(default=None, max_length=200)


class Sequel(Section):
    """A follow-up of a session that has ended."""

    session_id: Token
    follow_up: FollowUp


class Work(Section):
    """What an item is to do, and when."""

    request: StartRequest | Sequel
    """Its `budget_usd` is the most that the item may spend. It always runs unattended, and passes gates."""
    priority: Priority = "medium"
    after: Token | None = None
    """An item of the same batch. This one starts when that has delivered a branch, and in one repository, on it."""
    origin: Origin = Origin()
    pull_request: bool = False
    """A draft pull request is to be opened for its branch."""

    @property
    def goal(self) -> str:
        return self.request.follow_up.message if isinstance(self.request, Sequel) else self.request.goal

    @property
    def repo(self) -> str | None:
        return None if isinstance(self.request, Sequel) else self.request.repo

    @property
    def options(self) -> RunOptions:
        return self.request.follow_up if isinstance(self.request, Sequel) else self.request

    @property
    def calls_models(self) -> bool:
        return isinstance(self.request, Sequel) or self.request.check is None


class Terms(Section):
    """None leaves a term to `[queue]` in the runner's config."""

    budget_usd: Dollars | None = None
    """The most that all of the batch's sessions may spend together."""
    deadline: AwareDatetime | None = None
    """From then on nothing starts, and what runs is paused."""
    parallel: int | None = Field(default=None, ge=1, le=MAX_PARALLEL)


class QueueDefaults(Section):
    """`[queue]` in the config."""

    budget_usd: Dollars = 50
    """The most that one queue spends, unless `queue run --budget` is given."""
    parallel: int = Field(default=3, ge=1, le=MAX_PARALLEL)
    """How many of its sessions run at once."""


class BatchEvent(Event):
    STREAM = "batch"


class BatchOpened(BatchEvent, wire="BATCH_OPENED"):
    """The first event of a batch."""

    kind: BatchKind
    by: str


class BatchTermsSet(BatchEvent, wire="BATCH_TERMS_SET"):
    """A person asked for the batch to be run, on these terms. Only this grants money or lifts a deadline."""

    terms: Terms
    by: str


class BatchStarted(BatchEvent, wire="BATCH_STARTED"):
    """A runner takes the batch. Every append names the stream's version, so the one before can no longer write."""

    worker: Token
    """The runner's own name, at which it answers `IsHosting` for the batch."""
    terms: Terms
    """With the budget and `parallel` filled in."""


class BatchStopped(BatchEvent, wire="BATCH_STOPPED"):
    """Nothing of the batch runs, and nothing can start."""

    cause: BatchStop
    reason: str


class ItemEvent(BatchEvent):
    item_id: Token


class BatchItemAdded(ItemEvent, wire="BATCH_ITEM_ADDED"):
    """An item joins the batch."""

    work: Work
    by: str


class BatchItemChanged(ItemEvent, wire="BATCH_ITEM_CHANGED"):
    """A person gave an item another priority."""

    priority: Priority
    by: str


class BatchItemRemoved(ItemEvent, wire="BATCH_ITEM_REMOVED"):
    """A person took an item out. Its session is paused if it runs, and is theirs to resume or cancel."""

    by: str


class BatchItemStarted(ItemEvent, wire="BATCH_ITEM_STARTED"):
    """The item's session is to be started or resumed. This comes first, so that no crash can start it twice."""

    session_id: Token
    epoch: int = 1
    """Of the session's claim that is to follow."""
    allowance_usd: float
    """The session's budget: what it has spent, and its share of what the batch has left. 0 if it calls no model."""
    limit_usd: float = 0
    """The most that the allowance may become."""
    by_hand: bool = False
    """A person has resumed the session, and the runner only takes note."""


class BatchItemStopped(ItemEvent, wire="BATCH_ITEM_STOPPED"):
    """The item has its `outcome`, or else waits for a `cause`."""

    outcome: ItemOutcome | None = None
    cause: ItemStop | None = None
    reason: str = ""
    branch: str | None = None
    spent_usd: float = 0
    """All that its session has spent so far, with what is assumed for calls that had no price."""
    assumed_usd: float = 0
    """That part of it."""
    is_unpriced: bool = False
    """A call had no price, so the cost is not known."""
    epoch: int = 0
    """Of the session's latest claim. 0 if there is no session to go on with."""
    root: str | None = None
    """The checkout that has `branch`."""


class RunBatch(Request[Done]):
    """Has a worker work through a batch. While a live runner holds that, it stands by."""

    SUBJECT = "wakeline.worker.{worker}.batch"

    worker: Token
    batch_id: Token
