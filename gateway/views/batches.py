"""A batch as the API shows it. What its sessions have done is counted in, so it is true while it has no runner."""

from collections import Counter, OrderedDict
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import takewhile

from wakeline.contracts.base import Refused
from wakeline.contracts.batches import QUEUE, BatchOpened, ItemEvent, Sequel, is_batch_id
from wakeline.contracts.gateway import BatchPage, BatchSummary, BatchView, ItemState, ItemView
from wakeline.contracts.github import PullRequestWithheld
from wakeline.contracts.model.batch import UNOPENED, Batch, Item
from wakeline.contracts.model.item_session import NOT_BEGUN, ItemSession, caught_up, needs_person
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.batch_reader import BatchReader, newest_queue
from wakeline.event_store.client import Log
from wakeline.gateway.github.decisions import Queues, unpushed
from wakeline.gateway.github.queues import QueueReader
from wakeline.gateway.views.standing import ending_label

MAX_LISTED = 50
"""As many are kept folded."""


class BatchCache:
    def __init__(self, log: Log, queues: QueueReader) -> None:
        self._log, self._queues = log, queues
        self._readers: OrderedDict[str, BatchReader] = OrderedDict()

    async def newest_queue(self) -> Batch:
        """Unopened if nothing was ever queued."""
        name = await newest_queue(self._log)
        return await self._reader(name).batch() if name else UNOPENED

    async def batch(self, batch_id: str) -> Batch:
        if batch_id == QUEUE:
            if (queue := await self.newest_queue()).opened is None:
                raise Refused("not_found", "nothing has been queued; `wakeline queue add GOAL` does that")
            return queue
        if is_batch_id(batch_id) and (batch := await self._reader(batch_id).batch()).opened:
            return batch
        raise Refused("not_found", f"there is no batch {batch_id[:100]!r}")

    async def view(self, batch_id: str) -> BatchView:
        view = await self._without_github(batch_id)
        if view.kind != "queue" or not (any(item.pull_request for item in view.items) or await self._has_withheld()):
            return view
        return with_pull_requests(view, await self._queues.read())

    async def last_news(self, batch_id: str) -> tuple[Batch, list[ItemEvent]]:
        """What no runner has recorded, if that is all that keeps the batch from being finished."""
        batch, sessions = await self._reader(batch_id).with_sessions()
        now = datetime.now(UTC)
        found = [caught_up(item, sessions.get(item.id, NOT_BEGUN), now) for item in batch.items.values()]
        is_finished = all(item.is_over for item, _ in found)
        return batch, [event for _, events in found for event in events if is_finished]

    async def page(self) -> BatchPage:
        newest = await self._log.page(ReadEvents(types=(BatchOpened.WIRE,), newest_first=True, limit=MAX_LISTED))
        views = [await self._without_github(envelope.session_id) for envelope in newest.envelopes]
        return BatchPage(batches=tuple(BatchSummary(**dict(view)) for view in views))

    async def _without_github(self, batch_id: str) -> BatchView:
        reader = self._reader((await self.batch(batch_id)).id)
        batch, sessions = await reader.with_sessions()
        return view_of(batch, sessions, has_runner=not batch.is_finished and await reader.has_runner(batch))

    async def _has_withheld(self) -> bool:
        return bool((await self._log.page(ReadEvents(types=(PullRequestWithheld.WIRE,), limit=1))).envelopes)

    def _reader(self, batch_id: str) -> BatchReader:
        reader = self._readers.setdefault(batch_id, BatchReader(self._log, batch_id))
        self._readers.move_to_end(batch_id)
        if len(self._readers) > MAX_LISTED:
            self._readers.popitem(last=False)
        return reader


def view_of(batch: Batch, sessions: Mapping[str, ItemSession], *, has_runner: bool) -> BatchView:
    assert batch.opened
    items = tuple(_item_view(item, sessions.get(item.id, NOT_BEGUN), has_runner) for item in batch.items.values())
    costs = [item.cost_usd for item in items]
    view = BatchView(
        batch_id=batch.id,
        kind=batch.kind,
        opened=batch.opened,
        status="running" if has_runner else "queued",
        terms=batch.terms,
        cost_usd=None if None in costs else round(sum(filter(None, costs)), 12),
        spent_usd=round(sum(item.spent_usd for item in items), 12),
        counts=Counter(item.state for item in items),
        seq=batch.seq,
        items=items,
    )
    if items and all(item.state == "ended" for item in items):
        return view.model_copy(update={"status": "finished"})
    if batch.stop and batch.stop.cause != "finished":
        return view.model_copy(update={"status": "stopped", "stop": batch.stop.cause, "reason": batch.stop.reason})
    if batch.runner and not (has_runner or batch.stop):
        return view.model_copy(update={"status": "stopped", "stop": "interrupt", "reason": "Its runner has left."})
    return view


def _item_view(item: Item, session: ItemSession, has_runner: bool) -> ItemView:
    item, _ = caught_up(item, session, datetime.now(UTC))
    session = session if item.session_id else NOT_BEGUN
    work, state = item.work, _state(item, session, has_runner)
    stop = item.stop if state != "running" else None
    outcome = item.outcome if state == "ended" else None
    ending = session.ending if outcome != "removed" else None
    spent, assumed = session.spend.counted_usd, session.spend.assumed_cost_usd
    unpriced = session.spend.cost_usd is None
    if item.stop and not session.epoch:
        spent, assumed, unpriced = item.stop.spent_usd, item.stop.assumed_usd, item.stop.is_unpriced
    return ItemView(
        item_id=item.id,
        goal=work.goal,
        repo=work.repo,
        follows=work.request.session_id if isinstance(work.request, Sequel) else None,
        priority=work.priority,
        after=work.after,
        origin=work.origin,
        pull_request=work.pull_request,
        added=item.added,
        added_by=item.added_by,
        state=state,
        session_id=item.session_id if session.epoch or item.is_over else None,
        outcome=outcome,
        ended_as=ending_label(ending, is_cancelled=session.is_cancelled) if outcome and ending else outcome,
        cause=stop.cause if stop and state == "waiting" else None,
        needs_person=needs_person(item, session),
        reason=_reason(item, session) if stop else "",
        branch=stop.branch if stop else None,
        cost_usd=None if unpriced else round(spent - assumed, 12),
        spent_usd=spent,
    )


def with_pull_requests(view: BatchView, queues: Queues) -> BatchView:
    """A queue finishes with a push still held back, so the queues after it go on showing that."""

    def shown(batch_id: str, item: ItemView) -> ItemView:
        folded = queues.batches[batch_id].items[item.item_id]
        state, withheld = queues.of(folded), unpushed(queues, folded)
        url = state.published.url if state.published else None
        return item.model_copy(update={"pull_request_url": url, "unpushed": withheld, "unfollowed": state.left})

    earlier = (
        shown(batch.id, _item_view(item, NOT_BEGUN, False)).model_copy(update={"item_id": f"{batch.id}/{item.id}"})
        for batch, item in takewhile(lambda each: each[0].id != view.batch_id, queues.items())
        if unpushed(queues, item)
    )
    items = tuple(shown(view.batch_id, item) for item in view.items)
    return view.model_copy(update={"items": items, "earlier": tuple(earlier)})


def _reason(item: Item, session: ItemSession) -> str:
    assert item.stop
    may_go_on = item.stop.cause in ("gate", "question") or session.is_unpaused
    is_answered = may_go_on and not (item.outcome or session.gates)
    return "It has its answer, and goes on when its turn comes." if is_answered else item.stop.reason


def _state(item: Item, session: ItemSession, has_runner: bool) -> ItemState:
    if item.is_running and (has_runner or session.is_running):
        return "running"
    return "ended" if item.outcome else "waiting" if item.stop else "queued"
