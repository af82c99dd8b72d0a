"""Batches in the API: what it takes, and what it answers with."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from wakeline.contracts.base import Message, Token
from wakeline.contracts.batches import MAX_ITEMS, BatchKind, BatchStop, ItemOutcome, ItemStop, Origin, Terms, Work
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.gateway.views import SessionLabel
from wakeline.contracts.github import PullRequestLeft, PullRequestWithheld
from wakeline.contracts.planner import Priority

ItemState = Literal["queued", "running", "waiting", "ended"]
"""`waiting` has a session that has stopped short of an outcome. `ended` has an outcome, and perhaps no session."""


class NewBatch(Signed):
    kind: Literal["eval"] = "eval"
    """A queue is opened by adding to `queue`."""


class NewItems(Signed):
    items: tuple[Work, ...] = Field(min_length=1, max_length=MAX_ITEMS)

    def in_parts(self, max_bytes: int) -> list[tuple[Work, ...]]:
        """For a request or an append, which have limits. Each item is counted with room for an envelope."""
        parts: list[tuple[Work, ...]] = []
        room = 0
        for work in self.items:
            size = len(work.model_dump_json().encode()) + 1000
            if size > room:
                parts, room = [*parts, ()], max_bytes
            parts[-1], room = (*parts[-1], work), room - size
        return parts


class Removal(Signed):
    item_ids: tuple[Token, ...] = Field(min_length=1, max_length=MAX_ITEMS)


class NewPriority(Signed):
    priority: Priority


class BatchRun(Terms, Signed):
    """A term that is left out stays as it was, except a deadline that has passed."""

    worker: Token | None = None
    """Defaults to the worker of the gateway's own process."""


class ItemView(Message):
    item_id: str
    goal: str
    repo: str | None
    """None for a follow-up, which has `follows`."""
    follows: str | None = None
    priority: Priority = "medium"
    after: str | None = None
    origin: Origin = Origin()
    pull_request: bool = False
    added: datetime
    added_by: str | None = None
    state: ItemState = "queued"
    session_id: str | None = None
    outcome: ItemOutcome | None = None
    ended_as: ItemOutcome | SessionLabel | None = None
    """What to show a person: its outcome, or `cancelled` if its session was."""
    cause: ItemStop | None = None
    """Why it is `waiting`."""
    needs_person: bool = False
    """It is `waiting`, and no runner will carry it on until someone answers or resumes its session."""
    reason: str = ""
    """Why it waits, or why its outcome is not `verified`."""
    branch: str | None = None
    pull_request_url: str | None = None
    unpushed: PullRequestWithheld | None = None
    """Why its pull request, which was asked for, does not have its commits."""
    unfollowed: PullRequestLeft | None = None
    """Why the watcher no longer answers its pull request."""
    cost_usd: float | None = 0
    """None once any call had no known price."""
    spent_usd: float = 0
    """What counts against the budget: the known costs, and what is assumed for the others."""


class BatchSummary(Message):
    batch_id: str
    kind: BatchKind
    opened: datetime
    status: Literal["queued", "running", "stopped", "finished"]
    """`queued` has had no runner yet. `finished` has an outcome for every item."""
    stop: BatchStop | None = None
    """Why it is `stopped`. `interrupt` also stands for a runner that has died."""
    reason: str = ""
    terms: Terms = Terms()
    cost_usd: float | None = 0
    """None once any call had no known price."""
    spent_usd: float = 0
    counts: dict[ItemState, int] = Field(default_factory=dict)


class BatchView(BatchSummary):
    seq: int
    """The batch's last event that this view includes."""
    items: tuple[ItemView, ...] = ()
    """In the order in which they were added."""
    earlier: tuple[ItemView, ...] = ()
    """The items of earlier queues that are still `unpushed`, with ids such as `queue-1/Q2`."""


class BatchPage(Message):
    batches: tuple[BatchSummary, ...]
    """Newest first."""


class AddedItems(Message):
    batch_id: str
    item_ids: tuple[str, ...]
    """One for each that was asked for. An item whose `origin.key` the batch already had keeps its id."""
