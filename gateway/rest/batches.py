"""The endpoints of the queue and of other batches. The model decides each command, and a worker's runner acts on it."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from secrets import token_hex

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.batches import QUEUE, BatchOpened, RunBatch, Sequel, Work
from wakeline.contracts.checkout import InspectCheckout, StoreCheckout
from wakeline.contracts.model import batch as model
from wakeline.contracts.model.batch import Batch
from wakeline.contracts.repository import Repository
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store.retry import Result, retry
from wakeline.gateway.rest.commands import SOURCE
from wakeline.gateway.rest.endpoint import Endpoint, Gateway
from wakeline.gateway.rest.starting import CLAIM_SECONDS, chosen_worker
from wakeline.gateway.views import sessions

APPEND_BYTES = 700_000
RETRY_SECONDS = 10


class _Changed(Refused):
    """The batch had another event while a command was being decided."""


async def list_batches(gateway: Gateway, _: api.NoInput) -> api.BatchPage:
    """The 50 newest queues and evals."""
    return await gateway.batches.page()


async def get_batch(gateway: Gateway, _: api.NoInput, batch_id: str) -> api.BatchView:
    """A batch with its items. Here and below, `queue` names the newest queue."""
    return await gateway.batches.view(batch_id)


async def open_batch(gateway: Gateway, body: api.NewBatch) -> api.BatchView:
    """Open an empty batch for an eval. Nothing runs it unasked."""
    name = f"{body.kind}-{token_hex(4)}"
    await _append(gateway, Batch(id=name), [BatchOpened(kind=body.kind, by=body.by)])
    return await gateway.batches.view(name)


async def add_items(gateway: Gateway, body: api.NewItems, batch_id: str) -> api.AddedItems:
    """Add items. If the newest queue has finished, adding to `queue` opens the next."""
    checkouts: dict[InspectCheckout, Repository] = {}
    works = [await _checked(gateway, _keyed(gateway, work, n), checkouts) for n, work in enumerate(body.items)]
    ids: list[str] = []
    for part in api.NewItems(items=tuple(works)).in_parts(APPEND_BYTES):
        batch_id, added = await _add(gateway, batch_id, works[len(ids) :], len(part), body.by)
        ids += added
    return api.AddedItems(batch_id=batch_id, item_ids=tuple(ids))


async def _add(gateway: Gateway, batch_id: str, works: Sequence[Work], count: int, by: str) -> tuple[str, list[str]]:
    """Adds the first `count`, unless any of them all would be refused."""

    async def attempt() -> tuple[str, list[str]]:
        batch = await (_newest_queue(gateway) if batch_id == QUEUE else gateway.batches.batch(batch_id))
        opening = []
        if batch_id == QUEUE and not model.joins(batch, works, datetime.now(UTC)):
            batch, opening = model.next_queue(batch), [BatchOpened(kind="queue", by=by)]
        model.add(batch, works, by)
        added, ids = model.add(batch, works[:count], by)
        if added:
            await _append(gateway, batch, [*opening, *added])
        return batch.id, ids

    return await _until_stored(attempt)


async def _newest_queue(gateway: Gateway) -> Batch:
    """A person may have taken its last sessions to their end by hand, with no runner there to record that."""
    if (queue := await gateway.batches.newest_queue()).opened is None or queue.is_finished:
        return queue
    queue, events = await gateway.batches.last_news(queue.id)
    if events:
        await _append(gateway, queue, events)
    return await gateway.batches.batch(queue.id)


def _keyed(gateway: Gateway, work: Work, position: int) -> Work:
    """A request that is repeated with its `Idempotency-Key` then adds nothing."""
    if work.origin.key or not gateway.request_id:
        return work
    origin = work.origin.model_copy(update={"key": f"{gateway.request_id}/{position}"})
    return work.model_copy(update={"origin": origin})


async def _checked(gateway: Gateway, work: Work, checkouts: dict[InspectCheckout, Repository]) -> Work:
    """Pins the item's base. A home's host has no worker to look at a checkout, so there the command has done that."""
    if work.pull_request and gateway.worker == CLUSTER:
        raise Refused("invalid", "a cluster sees no checkout, so its queue cannot open a pull request")
    if isinstance(start := work.request, Sequel):
        await sessions.summary(gateway.log, start.session_id)
        return work
    if work.pull_request and (start.sent or start.include_uncommitted):
        cause = "the server cannot see the checkout" if start.sent else "it would hold your uncommitted changes"
        raise Refused("invalid", f"the queue cannot open a pull request for this item, as {cause}")
    if start.sent or start.captured or gateway.worker is None:
        return work
    if gateway.worker == CLUSTER:
        raise Refused("invalid", "a cluster sees no checkout, so a repository must be sent, as `queue add` does")
    if (asked := InspectCheckout.of(gateway.worker, start)) not in checkouts:
        found = await gateway.log.bus.ask(asked, timeout=CLAIM_SECONDS)
        if start.include_uncommitted:
            store = StoreCheckout(worker=gateway.worker, repository=found, uncommitted=True, whole=start.names_remote)
            found = await gateway.log.bus.ask(store, timeout=CLAIM_SECONDS)
        checkouts[asked] = found
    return work if start.check else work.model_copy(update={"request": model.pinned(start, checkouts[asked])})


async def remove_items(gateway: Gateway, body: api.Removal, batch_id: str) -> api.Recorded:
    """Take items out, all or none. A session that runs is paused."""
    view = await gateway.batches.view(batch_id)
    unpushed = {item.item_id for item in view.items if item.unpushed}
    return await _submit(gateway, view.batch_id, lambda batch: model.remove(batch, body.item_ids, body.by, unpushed))


async def prioritise_item(gateway: Gateway, body: api.NewPriority, batch_id: str, item_id: str) -> api.Recorded:
    """Give an item another priority."""
    return await _submit(gateway, batch_id, lambda batch: [model.prioritise(batch, item_id, body.priority, body.by)])


async def run_batch(gateway: Gateway, body: api.BatchRun, batch_id: str) -> api.BatchView:
    """Set the batch's terms, and have a worker run it. A `BATCH_STOPPED` after the reply's `seq` ends that run."""
    worker, name = chosen_worker(gateway, body.worker), (await gateway.batches.batch(batch_id)).id
    recorded = await _submit(gateway, name, lambda batch: [model.set_terms(batch, body, body.by, datetime.now(UTC))])
    await gateway.log.bus.ask(RunBatch(worker=worker, batch_id=name), retry_seconds=RETRY_SECONDS)
    return (await gateway.batches.view(name)).model_copy(update={"seq": recorded.seq})


async def _submit(gateway: Gateway, batch_id: str, decide: Callable[[Batch], Sequence[Event]]) -> api.Recorded:
    async def attempt() -> api.Recorded:
        events = decide(batch := await gateway.batches.batch(batch_id))
        return api.Recorded(seq=await _append(gateway, batch, events, gateway.request_id), type=events[0].WIRE)

    return await _until_stored(attempt)


async def _until_stored(attempt: Callable[[], Awaitable[Result]]) -> Result:
    return await retry(attempt, on=_Changed, wait=0, seconds=RETRY_SECONDS)


async def _append(gateway: Gateway, batch: Batch, events: Sequence[Event], first_id: str | None = None) -> int:
    appended = await gateway.log.try_append(batch.id, SOURCE, events, expected=batch.as_it_is, first_id=first_id)
    if appended is None:
        raise _Changed("conflict", f"{batch.id} kept changing while this was being recorded")
    return appended.last_seq


BATCH = "/batches/{batch_id}"
ENDPOINTS = (
    Endpoint("GET", "/batches", "read", api.NoInput, api.BatchPage, list_batches),
    Endpoint("POST", "/batches", "steer", api.NewBatch, api.BatchView, open_batch, status=201),
    Endpoint("GET", BATCH, "read", api.NoInput, api.BatchView, get_batch),
    Endpoint("POST", BATCH + "/items", "steer", api.NewItems, api.AddedItems, add_items, status=201),
    Endpoint("POST", BATCH + "/remove", "steer", api.Removal, api.Recorded, remove_items),
    Endpoint("POST", BATCH + "/items/{item_id}/priority", "steer", api.NewPriority, api.Recorded, prioritise_item),
    Endpoint("POST", BATCH + "/run", "steer", api.BatchRun, api.BatchView, run_batch),
)
