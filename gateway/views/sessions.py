"""Sessions' statuses, from the few events that change them, and whether their workers are alive. Nothing is woken."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from wakeline.contracts.base import Refused, Unavailable, UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionPage, SessionQuery, SessionSummary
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
from wakeline.contracts.worker import CLUSTER, IsHosting
from wakeline.event_store.client import Log
from wakeline.gateway.views import session as view

BEGINNINGS = (SessionStarted.WIRE, SessionForked.WIRE, RunImported.WIRE)
STATUS_CHANGES = (SessionResumed.WIRE, SessionSuspended.WIRE, SessionEnded.WIRE)
STATUS_EVENTS = BEGINNINGS + STATUS_CHANGES
LIVENESS_SECONDS = 5


async def summary(log: Log, session_id: str) -> SessionSummary:
    """A session's status according to the log, whether or not its worker is alive."""
    if not (changes := [each async for each in log.read(session_id=session_id, types=STATUS_EVENTS)]):
        await log.page(ReadEvents(session_id=session_id, limit=0))  # The store says so if it was forgotten.
        raise no_such_session(session_id)
    return view.summary_of(view.fold(changes).model)


async def list_sessions(log: Log, query: SessionQuery) -> SessionPage:
    """Reads only the events that start, stop and resume sessions, however long their histories are.

    So their labels and progress are not yet known, nor whether their workers are alive: `SessionCache.page` adds those.
    """
    found: list[SessionSummary] = []
    is_repository_known = query.admits(None) or query.cursor is not None or bool(query.prefix)
    changes: defaultdict[str, list[Envelope]] = defaultdict(list)
    wanted = ReadEvents(session_prefix=query.prefix, types=STATUS_EVENTS, newest_first=True, limit=200)
    async for envelope in log.scan(wanted):
        changes[envelope.session_id].append(envelope)
        if envelope.type in STATUS_CHANGES:
            continue
        if query.cursor is not None and envelope.seq > query.cursor:
            continue
        if len(found) == query.limit:
            return SessionPage(sessions=tuple(found), next_cursor=envelope.seq)
        try:
            session = view.summary_of(view.fold(reversed(changes.pop(envelope.session_id))).model)
        except UpgradeNeeded:
            continue  # A newer release wrote it. The other sessions can still be listed.
        if query.admits(session.repository):
            is_repository_known = True
            if session.is_unfinished or not query.unfinished:
                found.append(session)
    if not is_repository_known:
        raise Refused("not_found", f"no session has run in the repository {(query.repo or query.repo_identity)!r:.200}")
    return SessionPage(sessions=tuple(found), next_cursor=None)


async def is_hosted(log: Log, worker: str | None, session_id: str) -> bool:
    if worker is None:
        return False
    if worker == CLUSTER:
        # A cluster's processes come and go, and any that is up continues a running session.
        return (await summary(log, session_id)).status == "running"
    try:
        return (await log.bus.ask(IsHosting(worker=worker, session_id=session_id), timeout=LIVENESS_SECONDS)).hosting
    except Unavailable:
        return False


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
