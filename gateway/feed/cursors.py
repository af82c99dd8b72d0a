"""Refuses a client's position in a log that has since been restored, where the same numbers mean other events."""

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import Cursor
from wakeline.contracts.store import STALE_CURSOR, Page, ReadEvents
from wakeline.event_store.client import Log


async def check_cursor(log: Log, cursor: Cursor) -> Page:
    """Gives a page that has the log's head and identity."""
    after = cursor.after or 0
    page = await log.page(ReadEvents(after=max(after - 1, 0), until=after, limit=1 if cursor.after_id else 0))
    if fault := fault_of(cursor, page):
        raise Refused(STALE_CURSOR, f"{fault}; if the store was restored from a backup, read it again from the start")
    return page


def fault_of(cursor: Cursor, page: Page) -> str | None:
    """`page` holds the event at the cursor, if the cursor names one."""
    if cursor.log_id not in (None, page.log_id):
        return f"this log's id is now {page.log_id}"
    if (cursor.after or 0) > page.head:
        return f"the log ends at event {page.head}, before {cursor.after}"
    if cursor.after_id and [each.id for each in page.envelopes] != [cursor.after_id]:
        return f"event {cursor.after or 0} is not the one that after_id names"
    return None
