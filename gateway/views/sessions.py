"""Sessions' statuses, from the few events that change them, and whether their workers are alive. Nothing is woken."""

import asyncio
from collections.abc import Iterable

from wakeline.contracts.gateway import SessionSummary
from wakeline.contracts.record import no_such_session
from wakeline.contracts.session import (
    RunImported,
    SessionEnded,
    SessionForked,
    SessionResumed,
    SessionStarted,
    SessionSuspended,
)
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store.client import Log
from wakeline.gateway.views import session as view

BEGINNINGS = (SessionStarted.WIRE, SessionForked.WIRE, RunImported.WIRE)
STATUS_CHANGES = (SessionResumed.WIRE, SessionSuspended.WIRE, SessionEnded.WIRE)
STATUS_EVENTS = BEGINNINGS + STATUS_CHANGES


async def summary(log: Log, session_id: str) -> SessionSummary:
    """A session's status according to the log, whether or not its worker is alive."""
    if not (changes := [each async for each in log.read(session_id=session_id, types=STATUS_EVENTS)]):
        await log.page(ReadEvents(session_id=session_id, limit=0))  # The store says so if it was forgotten.
        raise no_such_session(session_id)
    return view.summary_of(view.fold(changes).model)


async def is_hosted(log: Log, worker: str | None, session_id: str) -> bool:
    if worker is None:
        return False
    if worker == CLUSTER:
        # A cluster's processes come and go, and any that is up continues a running session.
        return (await summary(log, session_id)).status == "running"
    return await log.is_hosting(worker, session_id)


async def with_liveness(log: Log, session: view.Summary) -> view.Summary:
    """A session that the log shows as running is `interrupted` if its worker does not answer."""
    if session.status != "running" or await is_hosted(log, session.worker, session.session_id):
        return session
    # The worker may have left in good order since the log was read.
    latest = await summary(log, session.session_id)
    if (latest.status, latest.epoch) == ("running", session.epoch):
        return view.interrupted(session)
    return session.model_copy(update=dict(latest) | {"progress": session.progress})


async def all_with_liveness(log: Log, sessions: Iterable[view.Summary]) -> dict[str, view.Summary]:
    """By id, in the same order."""
    found = {each.session_id: each for each in sessions}
    running = (with_liveness(log, each) for each in found.values() if each.status == "running")
    return found | {each.session_id: each for each in await asyncio.gather(*running)}
