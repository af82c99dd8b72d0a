"""Reads from the log what there is to tell of an event. It reads nothing later, so every try says the same."""

from functools import reduce

from wakeline.contracts.agent import ModelFailed, ModelReplied
from wakeline.contracts.bases import imported_claim_name, imported_session_name
from wakeline.contracts.batches import MAX_PARALLEL, BatchEvent, BatchItemStarted, BatchItemStopped, BatchStopped
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model import batch as batches
from wakeline.contracts.model.spend import NO_SPEND, add_charge
from wakeline.contracts.session import (
    Claim,
    SessionEnded,
    SessionForked,
    SessionResumed,
    SessionStarted,
    SessionSuspended,
)
from wakeline.contracts.store import FindNames, ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.webhooks import messages
from wakeline.gateway.webhooks.messages import SORTED_BY_THE_QUEUE, Body, Run

TYPES = tuple(kind.WIRE for kind in (GateOpened, SessionSuspended, SessionEnded, BatchItemStopped, BatchStopped))
"""The events that can be news."""
_OF_A_RUN = tuple(kind.WIRE for kind in (SessionStarted, SessionForked, SessionResumed, GateOpened))


async def message_about(log: Log, envelope: Envelope) -> Body | None:
    match event := envelope.event:
        case BatchStopped() if batch := await _batch(log, envelope):
            return messages.of_batch(envelope, batch)
        case BatchItemStopped() if event.cause in SORTED_BY_THE_QUEUE and (batch := await _batch(log, envelope)):
            session_id = batch.items[event.item_id].session_id
        case BatchEvent():
            return None
        case _:
            session_id = envelope.session_id
    run = await _run(log, session_id, envelope.seq) if session_id else None
    if run is None or not messages.is_news(envelope, run):
        return None
    calls = log.read(session_id=session_id, until=envelope.seq, types=(ModelReplied.WIRE, ModelFailed.WIRE))
    return messages.of_session(envelope, run, reduce(add_charge, [each.event async for each in calls], NO_SPEND))


async def _batch(log: Log, last: Envelope) -> batches.Batch | None:
    if await _is_imported(log, imported_session_name(last.session_id)):
        return None
    return batches.fold([each async for each in log.read(session_id=last.session_id, until=last.seq)])


async def _run(log: Log, session_id: str, until: int) -> Run | None:
    """None for one that happened elsewhere."""
    history = [each async for each in log.read(session_id=session_id, until=until, types=_OF_A_RUN)]
    claims = [(each.seq, each.event) for each in history if isinstance(each.event, Claim)]
    if not claims or not isinstance(first := claims[0][1], SessionStarted | SessionForked):
        return None
    seq, claim = claims[-1]
    if await _is_imported(log, imported_claim_name(session_id, claim.epoch)):
        return None
    gates = [each.event for each in history if each.seq > seq and isinstance(each.event, GateOpened)]
    item = await _item_started(log, session_id, claims[-2][0] if claims[1:] else 0, seq)
    return Run(session_id, first, claim, gates, *item)


async def _item_started(log: Log, session_id: str, after: int, until: int) -> tuple[str | None, str | None]:
    """A runner records an item's start just before it claims the session, so only the last few can be its."""
    types, limit = (BatchItemStarted.WIRE,), 2 * MAX_PARALLEL
    page = await log.page(ReadEvents(after=after, until=until, types=types, newest_first=True, limit=limit))
    starts = ((each.session_id, each.data) for each in page.envelopes)
    found = ((batch_id, data["item_id"]) for batch_id, data in starts if data["session_id"] == session_id)
    return next(found, (None, None))


async def _is_imported(log: Log, name: str) -> bool:
    return name in (await log.ask(FindNames(names=(name,)))).names
