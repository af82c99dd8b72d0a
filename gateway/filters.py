"""Refuses a filter that names nothing, since an empty page or a silent feed would hide the mistake."""

from difflib import get_close_matches

from pydantic import BaseModel

from wakeline.contracts.base import Refused
from wakeline.contracts.batches import MAX_PARALLEL, BatchItemStarted
from wakeline.contracts.envelope import EVENTS
from wakeline.contracts.gateway import Cursor
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.record import no_such_session
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.feed import check_cursor


async def check_filters(log: Log, query: BaseModel) -> None:
    """For any query with `event_types` or `session_id`. What is in the log counts as known, whoever wrote it."""
    try:
        for name in getattr(query, "event_types", ()):
            if name not in EVENTS and not await _finds(log, ReadEvents(types=(name,), limit=1)):
                raise _no_such_type(name)
        session_id = getattr(query, "session_id", None)
        if session_id in (None, SYSTEM_SESSION):  # That one can be followed before its first event.
            return
        # The store itself refuses a session that was forgotten, and says so.
        if not await _finds(log, ReadEvents(session_id=session_id, limit=1)) and session_id not in await _reserved(log):
            raise no_such_session(str(session_id))
    except Refused:
        if isinstance(query, Cursor):
            await check_cursor(log, query)  # A restore may have taken it away, which is then the thing to say.
        raise


async def _finds(log: Log, wanted: ReadEvents) -> bool:
    return bool((await log.page(wanted)).envelopes)


async def _reserved(log: Log) -> set[str]:
    """A queue announces a session's id before that session's first event, and a client may follow it at once."""
    latest = await log.page(ReadEvents(types=(BatchItemStarted.WIRE,), newest_first=True, limit=2 * MAX_PARALLEL))
    return {each.event.session_id for each in latest.envelopes if isinstance(each.event, BatchItemStarted)}


def _no_such_type(name: str) -> Refused:
    known = {wire.casefold(): wire for wire in EVENTS}
    nearest = ", ".join(known[each] for each in get_close_matches(name.casefold(), known))
    advice = f"the nearest: {nearest}" if nearest else "/api/v1/asyncapi.json lists them"
    return Refused("invalid", f"event_types: there is no event type {name!r}; {advice}")
