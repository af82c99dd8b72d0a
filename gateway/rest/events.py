"""The endpoints that read the log and its blobs."""

from wakeline.contracts import gateway as api
from wakeline.contracts.store import ReadEvents
from wakeline.gateway.feed import check_cursor
from wakeline.gateway.rest.endpoint import Gateway


async def list_events(gateway: Gateway, query: api.EventQuery) -> api.EventPage:
    """Read stored events, oldest first."""
    await check_cursor(gateway.log, query)
    page = await gateway.log.page(
        ReadEvents(after=query.after, session_id=query.session_id, types=query.event_types, limit=query.limit)
    )
    cursor = page.envelopes[-1].seq if page.more else None
    return api.EventPage(events=page.envelopes, next_cursor=cursor, head=page.head, log_id=page.log_id)
