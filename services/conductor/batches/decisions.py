"""What a batch's runner records next, and what it is to ask of sessions."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import PurePath
from statistics import fmean
from typing import get_args

from wakeline.contracts.base import Event, Refusal
from wakeline.contracts.batches import BatchItemStarted, BatchItemStopped, BatchStopped, Sequel
from wakeline.contracts.model import item_session
from wakeline.contracts.model.batch import Batch, Item, can_be_built_on
from wakeline.contracts.model.item_session import NOT_BEGUN, ROUNDING_USD, ItemSession, needs_person, stopped
from wakeline.contracts.planner import Priority
from wakeline.contracts.session import PauseRequested
from wakeline.contracts.worker import (
    UNSIGNED,
    Continuation,
    FollowUpSession,
    OpenSession,
    ReservedId,
    ResumeSession,
    SessionRequest,
    StartRequest,
)

FIRST_GUESS_USD = 1.0
"""What an item is taken to need, until one has ended."""
OUTAGE_WAITS = tuple(timedelta(seconds=seconds) for seconds in (2, 10, 30, 120, 300))
"""Before each resume. The last repeats. A session itself retries for `limits.outage_seconds` before it stops."""
FAULTS_TO_HOLD = 2
EVENTS_PER_APPEND = 100
PRIORITIES = get_args(Priority)


@dataclass(frozen=True)
class State:
    batch: Batch
    sessions: Mapping[str, ItemSession]
    """By item, for those that have one and are not over."""
    now: datetime
    session_limit_usd: float
    """For an item that has no limit of its own."""
    asking: Collection[BatchItemStarted] = ()
    """The starts for which the worker is being asked."""
    refusals: Mapping[BatchItemStarted, Refusal] = field(default_factory=dict)

    def session(self, item: Item) -> ItemSession:
        return self.sessions.get(item.id, NOT_BEGUN)

    def spent(self, item: Item) -> float:
        return max(item.spent_usd, self.session(item).spend.counted_usd)

    @cached_property
    def open_items(self) -> list[Item]:
        return [item for item in self.batch.items.values() if not item.is_over]

    @cached_property
    def running(self) -> list[Item]:
        return [item for item in self.batch.items.values() if item.is_running]

    @property
    def is_past_deadline(self) -> bool:
        return self.batch.terms.deadline is not None and self.now >= self.batch.terms.deadline

    @cached_property
    def left_usd(self) -> float:
        return (self.batch.terms.budget_usd or 0) - sum(map(self.spent, self.batch.items.values()))

    @property
    def free_usd(self) -> float:
        """What is neither spent, nor promised to a running session."""
        return self.left_usd - sum(map(self.promised, self.running))

    def promised(self, item: Item) -> float:
        return max(item.start.allowance_usd - self.spent(item), 0) if item.start else 0


def decide(state: State, new_session_id: str) -> list[Event]:
    if happened := [event for item in state.open_items if (event := _happened(state, item))]:
        return list(happened[:EVENTS_PER_APPEND])
    waiting = _able_to_go_on(state)
    if start := _next_start(state, [item for item in waiting if _is_due(state, item)], new_session_id):
        return [start]
    stop = None if state.running else _stop(state, waiting)
    return [stop] if stop and stop != state.batch.stop else []


def _happened(state: State, item: Item) -> BatchItemStarted | BatchItemStopped | None:
    session = state.session(item)
    if event := item_session.news(item, session):
        return event
    if start := _unclaimed(state, item):
        if refusal := state.refusals.get(start):
            return _refused(item, session, refusal)
        if (item.removed_by or state.is_past_deadline) and start not in state.asking:
            return stopped(item, session, "deadline" if state.is_past_deadline else "pause", "It was called off.")
    earlier = state.batch.items[item.work.after] if item.work.after else None
    if earlier and earlier.is_over and not can_be_built_on(earlier):
        reason = f"It was to come after {earlier.id}, whose outcome is {earlier.outcome}."
        return BatchItemStopped(item_id=item.id, outcome="skipped", reason=reason)
    return None


def _refused(item: Item, session: ItemSession, refusal: Refusal) -> BatchItemStopped:
    """A fault of the set-up can be mended, so the item waits. A fault of the request cannot."""
    if session.epoch or refusal.code in ("setup", "storage", "internal"):
        return stopped(item, session, "setup", refusal.detail)
    return BatchItemStopped(item_id=item.id, outcome="refused", reason=refusal.detail)


def _unclaimed(state: State, item: Item) -> BatchItemStarted | None:
    """The item's start, if no claim of its session has followed that."""
    return item.start if item.is_running and item.start and state.session(item).epoch < item.start.epoch else None


def _able_to_go_on(state: State) -> list[Item]:
    """The items that need only time, money or a place, in the order in which they get those."""
    held = _out_of_order(state)

    def is_able(item: Item) -> bool:
        if item.is_running or _is_parked(state, item):
            return False
        is_next = item.work.after is None or state.batch.items[item.work.after].is_over
        return bool(item.session_id) or (is_next and held.isdisjoint(_needs(item)))

    able = filter(is_able, state.open_items)
    return sorted(able, key=lambda item: (PRIORITIES.index(item.work.priority), item.session_id is None))


def _is_parked(state: State, item: Item) -> bool:
    """A fault of the set-up is tried once more each time that the batch is asked to run."""
    if item.stop and item.stop.cause in ("model", "setup") and item.stopped and state.batch.asked:
        return needs_person(item, state.session(item)) and item.stopped >= state.batch.asked
    return needs_person(item, state.session(item))


def _needs(item: Item) -> tuple[Hashable, Hashable]:
    """Its models, and its whole set-up."""
    options = item.work.options
    models = (item.work.calls_models, options.model, options.coder, options.profile)
    return models, (models, item.work.repo, options.sandbox, options.label)


def _out_of_order(state: State) -> set[Hashable]:
    """The needs for which no new item is started, since it would only meet a fault that others have met.

    One session's error may be its conversation's own. So it takes two, with no item delivered since.
    """
    delivered = [item.stopped for item in state.batch.items.values() if item.stopped and can_be_built_on(item)]
    faults: Counter[Hashable] = Counter()
    for item in state.open_items:
        if item.stop is None or item.stopped is None:
            continue
        cause, (models, setup) = item.stop.cause, _needs(item)
        if cause == "setup" and item.session_id is None and _is_parked(state, item):
            faults[setup] += FAULTS_TO_HOLD
        elif (cause == "outage" and state.session(item).failure) or (cause == "model" and _is_parked(state, item)):
            faults[models] += item.stopped >= max(delivered, default=item.stopped)
    return {need for need, count in faults.items() if count >= FAULTS_TO_HOLD}


def _is_due(state: State, item: Item) -> bool:
    if not item.outages or item.stopped is None or state.session(item).is_cancelled:
        return True
    failure = state.session(item).failure
    asked = timedelta(seconds=failure.retry_after if failure else 0)
    return state.now >= item.stopped + max(asked, OUTAGE_WAITS[min(item.outages, len(OUTAGE_WAITS)) - 1])


def _next_start(state: State, ready: list[Item], new_session_id: str) -> BatchItemStarted | None:
    places = (state.batch.terms.parallel or 1) - len(state.running)
    if places <= 0 or state.is_past_deadline or not ready:
        return None
    # Each place keeps a share for what may be added later, unless a session has already run out of its own.
    is_short = ready[0].stop is not None and ready[0].stop.cause == "share"
    share = _share(state, min(places, len(ready)) if is_short else places)
    for item in ready:
        session = state.session(item)
        is_free = session.is_cancelled or not item.work.calls_models
        if is_free or share:
            own = item.work.options.budget_usd or state.session_limit_usd
            limit = item.start.limit_usd if item.start and session.epoch else own
            return BatchItemStarted(
                item_id=item.id,
                session_id=_session_id(item) or new_session_id,
                epoch=session.epoch + 1,
                allowance_usd=0 if is_free else min(state.spent(item) + share, limit),
                limit_usd=limit,
            )
    return None


def _session_id(item: Item) -> str | None:
    """An id that was recorded is kept, in case its session did begin. Only one that a wrong key ended is given up."""
    is_given_up = item.session_id is None and item.stop is not None and item.stop.cause == "model"
    return item.start.session_id if item.start and not is_given_up else None


def _share(state: State, among: int) -> float:
    """Short money goes to one item at a time, so that it finishes a few and does not leave many half done."""
    costs = [item.spent_usd for item in state.batch.items.values() if can_be_built_on(item) and item.spent_usd]
    free, usual = state.free_usd, fmean(costs) if costs else FIRST_GUESS_USD
    if free <= ROUNDING_USD or (free < usual and any(item.work.calls_models for item in state.running)):
        return 0
    return min(free, max(free / among, usual))


def _stop(state: State, able: list[Item]) -> BatchStopped | None:
    """With nothing running. None while an outage is waited out."""
    if not state.open_items:
        return BatchStopped(cause="finished", reason="Every item has its outcome.")
    if able and state.is_past_deadline:
        return BatchStopped(cause="deadline", reason="The deadline has passed.")
    if able and state.left_usd <= ROUNDING_USD:
        return BatchStopped(cause="budget", reason="The budget is spent.")
    if able:
        return None
    for item in state.open_items:
        if item.stop and item.stop.cause in ("model", "setup"):
            return BatchStopped(cause="model" if item.stop.cause == "model" else "people", reason=item.stop.reason)
    return BatchStopped(cause="people", reason="All that is left waits for a person.")


def pauses_due(state: State) -> Iterator[tuple[str, PauseRequested]]:
    """With each session's id. One that a person resumed is theirs to stop."""
    for item in state.running:
        session = state.session(item)
        if not (item.start and session.is_running) or any(not pause.task_id for pause in session.pauses):
            continue
        if item.removed_by:
            yield item.start.session_id, item_session.REMOVED
        elif not item.start.by_hand and state.is_past_deadline:
            yield item.start.session_id, item_session.DEADLINE
        elif not item.start.by_hand and state.promised(item) and state.left_usd <= 0:
            yield item.start.session_id, item_session.OUT_OF_MONEY


def claims_due(state: State, worker: str) -> Iterator[tuple[BatchItemStarted, SessionRequest]]:
    for item in state.running:
        if (start := _unclaimed(state, item)) and start not in state.asking:
            yield start, _request(state, item, start, worker)


def _request(state: State, item: Item, start: BatchItemStarted, worker: str) -> SessionRequest:
    unattended = {"auto_approve": True, "attended": False, "budget_usd": start.allowance_usd or None}
    asked, reserved = item.work.request, ReservedId(session_id=start.session_id, cause=f"{state.batch.id}/{item.id}")
    if state.session(item).epoch:
        options = Continuation(
            sandbox=item.work.options.sandbox, label=item.work.options.label, by=f"the {state.batch.kind}"
        )
        return ResumeSession(worker=worker, session_id=start.session_id, options=options.model_copy(update=unattended))
    signed = {**unattended, "by": item.added_by if item.work.options.by == UNSIGNED else item.work.options.by}
    if isinstance(asked, Sequel):
        follow_up = asked.follow_up.model_copy(update=signed)
        return FollowUpSession(worker=worker, session_id=asked.session_id, follow_up=follow_up, reserved=reserved)
    opening = asked.model_copy(update={**signed, "base": _base(state, item, asked)})
    return OpenSession(worker=worker, start=opening, reserved=reserved)


def _base(state: State, item: Item, asked: StartRequest) -> str | None:
    earlier = state.batch.items[item.work.after].stop if item.work.after else None
    if earlier and earlier.branch and earlier.root and PurePath(asked.repo).is_relative_to(earlier.root):
        return earlier.branch
    return asked.base
