"""The little that a batch needs to know of an item's session, and what that means for the item."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts import session as life
from wakeline.contracts.agent import AUXILIARY, ModelFailed, ModelReplied
from wakeline.contracts.batches import BatchItemStarted, BatchItemStopped, ItemEvent, ItemStop
from wakeline.contracts.conductor import GateAnswered, GateOpened, GateWithdrawn
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.gateway import Spend
from wakeline.contracts.model.batch import Item, evolve_item
from wakeline.contracts.model.spend import NO_SPEND, add_charge

DEADLINE = life.PauseRequested(reason="The deadline has passed.")
OUT_OF_MONEY = life.PauseRequested(reason="The budget of the whole batch is spent.")
REMOVED = life.PauseRequested(reason="It was removed from the queue.")
PASSING: tuple[ItemStop, ...] = ("share", "deadline", "outage", "interrupt")
"""The runner carries a session on from these by itself."""
ROUNDING_USD = 1e-9

_CLAIMS = (life.SessionStarted, life.SessionForked, life.SessionResumed)
_STOPS = (life.PauseRequested, life.PauseLifted, life.CancelRequested, life.SessionSuspended, life.SessionEnded)
TYPES = tuple(
    kind.WIRE for kind in (*_CLAIMS, *_STOPS, GateOpened, GateAnswered, GateWithdrawn, ModelReplied, ModelFailed)
)


@dataclass(frozen=True)
class ItemSession:
    epoch: int = 0
    """0 until it has begun."""
    worker: str = ""
    budget_usd: float = 0
    root: str | None = None
    spend: Spend = NO_SPEND
    pauses: tuple[life.PauseRequested, ...] = ()
    is_unpaused: bool = False
    """Since its last claim, a person has lifted its last pause, or cancelled the task that had it."""
    gates: Mapping[str, str | None] = field(default_factory=dict)
    """The task of each open gate."""
    is_cancelled: bool = False
    failure: ModelFailed | None = None
    """The last call that failed for an outage or the set-up, until that model replies."""
    suspension: life.SessionSuspended | None = None
    ending: life.SessionEnded | None = None
    is_interrupted: bool = False
    """No event says this. The reader sets it when the worker of a running session does not answer."""

    @property
    def is_running(self) -> bool:
        return self.epoch > 0 and not (self.suspension or self.ending or self.is_interrupted)


NOT_BEGUN = ItemSession()


def evolve(session: ItemSession, envelope: Envelope) -> ItemSession:
    match event := envelope.event:
        case life.SessionStarted() | life.SessionForked():
            return _claimed(replace(session, root=event.repository.root), event)
        case life.SessionResumed():
            return _claimed(replace(session, root=event.moved_to or session.root), event)
        case life.PauseRequested():
            return replace(session, pauses=(*session.pauses, event), is_unpaused=False)
        case life.PauseLifted():
            return _with_pauses(session, life.pauses_after(session.pauses, event))
        case life.CancelRequested(task_id=None):
            return replace(session, is_cancelled=True)
        case life.CancelRequested(task_id=task_id):
            session = replace(session, gates={key: task for key, task in session.gates.items() if task != task_id})
            return _with_pauses(session, tuple(pause for pause in session.pauses if pause.task_id != task_id))
        case life.SessionSuspended():
            return replace(session, suspension=event)
        case life.SessionEnded():
            return replace(session, ending=event)
        case GateOpened():
            return replace(session, gates={**session.gates, event.gate_id: event.task_id})
        case GateAnswered() | GateWithdrawn():
            return replace(session, gates={key: task for key, task in session.gates.items() if key != event.gate_id})
        case ModelReplied() | ModelFailed():
            return replace(session, spend=add_charge(session.spend, event), failure=_failure(session.failure, event))
    return session


def _claimed(session: ItemSession, claim: life.Claim) -> ItemSession:
    budget = claim.settings.budget_usd or 0
    session = replace(session, pauses=life.pauses_after(session.pauses, claim), is_unpaused=False)
    return replace(session, epoch=claim.epoch, worker=claim.worker, budget_usd=budget, suspension=None)


def _with_pauses(session: ItemSession, left: tuple[life.PauseRequested, ...]) -> ItemSession:
    is_last = session.suspension is not None and bool(session.pauses) and not left
    return replace(session, pauses=left, is_unpaused=session.is_unpaused or is_last)


def _failure(last: ModelFailed | None, event: ModelReplied | ModelFailed) -> ModelFailed | None:
    if isinstance(event, ModelReplied):
        return None if last and last.model == event.model else last
    return event if event.kind in ("outage", "setup") and event.role not in AUXILIARY else last


def news(item: Item, session: ItemSession) -> BatchItemStarted | BatchItemStopped | None:
    """The next thing that has happened to the session, and that the batch has not recorded."""
    if (start := item.start) is None or not session.epoch or item.is_over:
        return None
    known = item.stop.epoch if item.stop and not item.is_running else start.epoch
    if session.epoch > known:
        limit = start.limit_usd if session.budget_usd == start.allowance_usd else session.budget_usd
        taken_over = {"epoch": session.epoch, "allowance_usd": session.budget_usd, "limit_usd": limit, "by_hand": True}
        return start.model_copy(update=taken_over)
    if session.ending:
        return _ended(item, session, session.ending)
    if item.is_running and session.epoch == known and not session.is_running:
        return stopped(item, session, *_why_it_waits(start, session))
    return None


def caught_up(item: Item, session: ItemSession, now: datetime) -> tuple[Item, list[ItemEvent]]:
    """The item as it is once all its news is recorded, and that news."""
    events: list[ItemEvent] = []
    while item.session_id and (event := news(item, session)):
        item, events = evolve_item(item, event, now), [*events, event]
    return item, events


def stopped(item: Item, session: ItemSession, cause: ItemStop | None, reason: str) -> BatchItemStopped:
    return BatchItemStopped(
        item_id=item.id,
        cause=cause,
        reason=reason,
        spent_usd=session.spend.counted_usd,
        assumed_usd=session.spend.assumed_cost_usd,
        is_unpriced=session.spend.cost_usd is None,
        epoch=session.epoch,
    )


def _ended(item: Item, session: ItemSession, ending: life.SessionEnded) -> BatchItemStopped:
    reason = "" if ending.outcome == "verified" else " ".join(ending.reasons)[:2000]
    if ending.outcome == "refused" and session.failure and not session.spend.counted_usd:
        # A wrong key is no fault of the goal, which gets a new session once that is mended.
        return stopped(item, NOT_BEGUN, "model", reason)
    result = {"outcome": ending.outcome, "branch": ending.branch, "root": session.root}
    return stopped(item, session, None, reason).model_copy(update=result)


def _why_it_waits(start: BatchItemStarted, session: ItemSession) -> tuple[ItemStop, str]:
    """A resume lifts pauses, so one that is for a person to lift comes before all that pass."""
    last = session.suspension or life.SessionSuspended(cause="interrupt", reason="Its worker died.")
    causes = [_meaning(pause, start, session) for pause in session.pauses]
    if not any(pause.cause == last.cause for pause in session.pauses):
        is_theirs = start.by_hand and last.cause == "interrupt"  # They took it up, and pressed Ctrl-C.
        causes.append(("pause" if is_theirs else last.cause, last.reason))
    return min(causes, key=lambda each: each[0] in PASSING)


def _meaning(pause: life.PauseRequested, start: BatchItemStarted, session: ItemSession) -> tuple[ItemStop, str]:
    is_used_up = session.spend.counted_usd + ROUNDING_USD >= start.allowance_usd
    is_share = pause.cause == "budget" and not pause.task_id and is_used_up and start.allowance_usd < start.limit_usd
    if is_share or pause == OUT_OF_MONEY:
        return "share", "It has spent its share of the budget."
    if pause.cause == "model" and session.failure and session.failure.kind == "outage":
        return "outage", pause.reason
    return "deadline" if pause == DEADLINE else pause.cause, pause.reason


def needs_person(item: Item, session: ItemSession) -> bool:
    """Whether an item that has stopped stays so until someone answers it, resumes it or mends the set-up."""
    if item.stop is None or item.is_running or item.outcome or item.stop.cause in PASSING:
        return False
    if item.stop.cause == "setup":
        return True
    may_go_on = item.stop.cause in ("gate", "question") or session.is_unpaused
    return not session.is_cancelled and (not may_go_on or bool(session.gates))
