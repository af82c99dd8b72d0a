"""A page of sessions, newest first. The store narrows them down, and only those that may be shown are read."""

from contextlib import suppress

from wakeline.contracts.base import Refused, UpgradeNeeded
from wakeline.contracts.gateway import SessionPage, SessionQuery, SessionSummary
from wakeline.contracts.session import SessionResumed
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.views.index import UNFINISHED, SessionIndex
from wakeline.gateway.views.sessions import BEGINNINGS, summary, with_liveness


async def list_sessions(index: SessionIndex, query: SessionQuery) -> SessionPage:
    found: list[SessionSummary] = []
    async for page in index.log.pages(await _beginnings(index, query)):
        views = await index.views(each.session_id for each in page.envelopes)
        for envelope in page.envelopes:
            if len(found) == query.limit:
                return SessionPage(sessions=tuple(found), next_cursor=envelope.seq)
            session = views.get(envelope.session_id) or await _by_status_alone(index.log, envelope.session_id)
            if session and query.admits(session.repository) and (session.is_unfinished or not query.unfinished):
                found.append(SessionSummary(**dict(session)))
    if not (found or query.admits(None) or query.cursor is not None or query.prefix):
        if not query.unfinished:
            name = query.repo or query.repo_identity
            raise Refused("not_found", f"no session has run in the repository {name!r:.200}")
        await list_sessions(index, query.model_copy(update={"unfinished": False, "limit": 1}))  # It may refuse so.
    return SessionPage(sessions=tuple(found), next_cursor=None)


async def _beginnings(index: SessionIndex, query: SessionQuery) -> ReadEvents:
    """The first events of the sessions that the query may admit."""
    if names := query.repository_names:
        # The first event of a session whose repository has moved has the old path.
        moves = index.log.scan(ReadEvents(types=(SessionResumed.WIRE,), mentioning=names))
        names += tuple({each.session_id async for each in moves if each.data.get("moved_to")})
    until = index.position if query.cursor is None else min(query.cursor, index.position)
    narrowed = {"until": until, "session_prefix": query.prefix, "mentioning": names}
    wanted = UNFINISHED if query.unfinished else ReadEvents(types=BEGINNINGS)
    return wanted.model_copy(update=narrowed | {"newest_first": True, "limit": query.limit + 1})


async def _by_status_alone(log: Log, session_id: str) -> SessionSummary | None:
    """For a session that a newer release's events keep out of the index. None if even its status cannot be read."""
    with suppress(UpgradeNeeded):
        return await with_liveness(log, await summary(log, session_id))
    return None
