"""Reads from the log what there is to tell of an event. It reads nothing later, so every try says the same."""

from functools import reduce

from wakeline.contracts.agent import ModelFailed, ModelReplied
from wakeline.contracts.bases import imported_claim_name
from wakeline.contracts.batches import MAX_PARALLEL, BatchItemStarted, BatchItemStopped, BatchStopped, is_batch_id
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import EvalAttemptScored, EvalCommitSkipped
from wakeline.contracts.github import PullRequestLeft, PullRequestWithheld
from wakeline.contracts.model import batch as batches
from wakeline.contracts.model.spend import NO_SPEND, add_charge
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    SessionEnded,
    SessionForked,
    SessionResumed,
    SessionStarted,
    SessionSuspended,
)
from wakeline.contracts.store import FindNames, ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.views.standing import cancelled_sessions
from wakeline.gateway.webhooks import messages
from wakeline.gateway.webhooks.messages import Body, Run

_OF_A_SESSION = (GateOpened, SessionSuspended, SessionEnded, PullRequestWithheld, PullRequestLeft)
_OF_A_BATCH = (BatchItemStopped, BatchStopped, EvalAttemptScored, EvalCommitSkipped)
TYPES = tuple(kind.WIRE for kind in (*_OF_A_SESSION, *_OF_A_BATCH))
"""The events that can be news."""
_CLAIMS = (SessionStarted, SessionForked, SessionResumed)
_OF_A_RUN = tuple(kind.WIRE for kind in (*_CLAIMS, GateOpened, SessionSuspended, CancelRequested))


async def message_about(log: Log, envelope: Envelope) -> Body | None:
    match event := envelope.event:
        case BatchStopped() | BatchItemStopped(cause="setup") | EvalAttemptScored() | EvalCommitSkipped():
            history = await _of_batch(log, envelope)
            return messages.of_batch(history) if history else None
        case BatchItemStopped() if messages.needs_a_person(event) and (history := await _of_batch(log, envelope)):
            session_id = batches.fold(history).items[event.item_id].session_id
        case BatchItemStopped():
            return None
        case _:
            session_id = envelope.session_id
    run = await _run(log, session_id, envelope.seq) if session_id else None
    if run is None or not messages.is_news(envelope.event, run):
        return None
    calls = log.read(session_id=session_id, until=envelope.seq, types=(ModelReplied.WIRE, ModelFailed.WIRE))
    return messages.of_session(envelope, run, reduce(add_charge, [each.event async for each in calls], NO_SPEND))


async def _of_batch(log: Log, last: Envelope) -> list[Envelope]:
    if not is_batch_id(last.session_id):  # Only an import can put a batch's events elsewhere.
        return []
    return [each async for each in log.read(session_id=last.session_id, until=last.seq)]


async def _run(log: Log, session_id: str, until: int) -> Run | None:
    """None for one that happened elsewhere."""
    history = [each async for each in log.read(session_id=session_id, until=until, types=_OF_A_RUN)]
    claims = [(each.seq, each.event) for each in history if isinstance(each.event, Claim)]
    if not claims or not isinstance(first := claims[0][1], SessionStarted | SessionForked):
        return None
    seq, claim = claims[-1]
    if (await log.ask(FindNames(names=(imported_claim_name(session_id, claim.epoch),)))).names:
        return None
    since = [each for each in history if each.seq > seq]
    gates = [each.event for each in since if isinstance(each.event, GateOpened)]
    stops = ((each.seq, each.event) for each in since if isinstance(each.event, SessionSuspended))
    stopped, suspension = next(stops, (until, None))
    item = await _item_of(log, session_id, claim.epoch, seq, stopped)
    is_cancelled = bool(cancelled_sessions(history))
    return Run(session_id, first, claim, gates, suspension, *item, is_cancelled)


async def _item_of(log: Log, session_id: str, epoch: int, claimed: int, stopped: int) -> tuple[str | None, str | None]:
    """A runner records an item's start just before its own claim, or as soon as it sees a person's."""
    types, limit = (BatchItemStarted.WIRE,), 2 * MAX_PARALLEL
    before = await log.page(ReadEvents(until=claimed, types=types, newest_first=True, limit=limit))
    after = await log.page(ReadEvents(after=claimed, until=stopped, types=types, limit=limit))
    for each in (*before.envelopes, *after.envelopes):
        if isinstance(start := each.event, BatchItemStarted) and (start.session_id, start.epoch) == (session_id, epoch):
            return each.session_id, start.item_id
    return None, None
