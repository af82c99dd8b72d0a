"""One task's events, a page at a time in either direction, with those that it inherits through forks."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import EventPage, HistoryQuery
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.feed import check_cursor
from wakeline.gateway.views.session_index import Entry


async def task_history(log: Log, entry: Entry, task_id: str, query: HistoryQuery) -> EventPage:
    now = await check_cursor(log, query)
    head = now.head
    backwards = query.after is None
    after = max(query.after or 0, entry.created[task_id] - 1)
    until = min(head, entry.merged.get(task_id, head), query.before - 1 if query.before else head)
    span = ReadEvents(
        after=after, until=until, types=query.event_types, newest_first=backwards, limit=max(query.limit + 1, 200)
    )
    found: list[Envelope] = []
    cursor = None
    async with aclosing(_scan(log, entry, span, until)) as envelopes:
        async for envelope in envelopes:
            if _task_of(entry, envelope) != task_id:
                continue
            if len(found) == query.limit:
                cursor = found[-1].seq
                break
            found.append(envelope)
    events = tuple(reversed(found) if backwards else found)
    return EventPage(events=events, next_cursor=cursor, head=head, log_id=now.log_id)


async def _scan(log: Log, entry: Entry, span: ReadEvents, until: int) -> AsyncGenerator[Envelope]:
    lineage = [*entry.ancestors.items(), (entry.board.session_id, until)]
    for session_id, last in reversed(lineage) if span.newest_first else lineage:
        request = span.model_copy(update={"session_id": session_id, "until": min(last, until)})
        while True:
            page = await log.page(request)
            for envelope in page.envelopes:
                yield envelope
            if not page.more:
                break
            seq = page.envelopes[-1].seq
            request = request.model_copy(update={"until": seq - 1} if span.newest_first else {"after": seq})


def _task_of(entry: Entry, envelope: Envelope) -> str | None:
    gate = entry.gates.get(envelope.data.get("gate_id", ""))
    return gate.task_id if gate else envelope.data.get("task_id")
