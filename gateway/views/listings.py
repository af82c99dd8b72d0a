"""Tasks, sandboxes, discoveries and open gates across sessions, and one task's events: filtered and paged."""

from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing
from itertools import islice
from typing import TypeVar, get_args

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateKind
from wakeline.contracts.coordination import DiscoveryMade
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import Discovery, DiscoveryPage, EventPage, HistoryQuery
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.feed import check_cursor
from wakeline.gateway.views.cache import SessionCache
from wakeline.gateway.views.cached_session import CachedSession
from wakeline.gateway.views.index import Entries
from wakeline.gateway.views.sessions import with_liveness
from wakeline.gateway.views.task_rows import Position, TaskRow, rows_of, status_of

Item = TypeVar("Item")


async def tasks(cache: SessionCache, query: api.TaskQuery) -> api.TaskPage:
    rows = _rows(cache, query, until=_begun_by(query))
    page, cursor = await _first_page(
        ((row.place, row) async for row in rows if query.phase in (None, row.phase)), query
    )
    listed = (api.TaskSummary(**dict(task)) for _, task in await _shown(cache, query, page))
    return api.TaskPage(tasks=tuple(listed), next_cursor=cursor)


async def sandboxes(cache: SessionCache, query: api.SandboxQuery) -> api.SandboxPage:
    if query.session_id is None:
        await (await cache.index()).prepare_all_rows()
    found = [row async for row in _rows(cache, query)]
    counts = dict.fromkeys(get_args(api.SandboxStatus), 0)
    stopped = dict(counts)
    for row in found:
        counts[row.status] += 1
        stopped[row.status] += row.is_stopped
    wanted = (row for row in found if query.status in (None, row.status) and query.stopped in (None, row.is_stopped))
    page, cursor = _page(((row.place, row) for row in wanted), query)
    listed = tuple(sandbox(*each) for each in await _shown(cache, query, page))
    return api.SandboxPage(sandboxes=listed, total=len(found), counts=counts, stopped=stopped, next_cursor=cursor)


def gates(entries: Entries, query: api.Listing, kinds: Collection[GateKind]) -> api.GatePage:
    found = (
        ((cached.begun, cached.gates[gate.gate_id].seq), (cached, gate))
        for cached in entries.values()
        for gate in cached.view.gates
        if gate.kind in kinds and cached.view.is_unfinished
    )
    page, cursor = _page(found, query)
    listed = (
        api.OpenGate(session_id=cached.view.session_id, opened=cached.gates[gate.gate_id].time, gate=gate)
        for cached, gate in page
    )
    return api.GatePage(gates=tuple(listed), next_cursor=cursor)


async def discoveries(cache: SessionCache, query: api.DiscoveryQuery) -> DiscoveryPage:
    page, cursor = await _first_page(_discoveries(cache, query), query)
    return DiscoveryPage(discoveries=tuple(page), next_cursor=cursor)


def sandbox(session: api.SessionView, task: api.TaskView) -> api.Sandbox:
    paused = any(pause.task_id in (None, task.task_id) for pause in session.pauses)
    return api.Sandbox(**dict(task), status=status_of(task), session_status=session.status, paused=paused)


def task_of(session: api.SessionView, task_id: str) -> api.TaskView:
    for task in session.tasks:
        if task.task_id == task_id:
            return task
    raise Refused("not_found", f"session {session.session_id} has no task {task_id[:100]!r}")


async def _rows(cache: SessionCache, query: api.Search, until: int | None = None) -> AsyncGenerator[TaskRow]:
    if query.session_id is None:
        async for row in (await cache.index()).task_rows(until):
            if row.matches(query.search):
                yield row
    elif cached := await cache.find(query.session_id):
        for row in rows_of(cached, await with_liveness(cache.log, cached.view)):
            if row.matches(query.search):
                yield row


async def _discoveries(cache: SessionCache, query: api.DiscoveryQuery) -> AsyncGenerator[tuple[Position, Discovery]]:
    async for cached in _with_discoveries(cache, query):
        for discovery in sorted(cached.view.discoveries, key=lambda each: each.seq):
            if query.status in (None, discovery.status):
                yield (cached.begun, discovery.seq), discovery


async def _with_discoveries(cache: SessionCache, query: api.Listing) -> AsyncGenerator[CachedSession]:
    if query.session_id is None:
        async for entries in (await cache.index()).inheriting(DiscoveryMade.WIRE, _begun_by(query)):
            for each in entries.values():
                yield each
    elif cached := await cache.find(query.session_id):
        yield cached


async def _shown(
    cache: SessionCache, query: api.Listing, rows: Sequence[TaskRow]
) -> list[tuple[api.SessionView, api.TaskView]]:
    if query.session_id and rows:
        views = {query.session_id: await with_liveness(cache.log, (await cache.listed(query.session_id)).view)}
    else:
        views = await (await cache.index()).views(row.session_id for row in rows) if rows else {}
    return [(view, task_of(view, row.task_id)) for row in rows if (view := views.get(row.session_id))]


async def _first_page(
    in_order: AsyncGenerator[tuple[Position, Item]], query: api.Listing
) -> tuple[list[Item], str | None]:
    """Reads no further than the page needs."""
    start, found = _start(query), list[tuple[Position, Item]]()
    async with aclosing(in_order):
        async for place, item in in_order:
            if start is None or _rank(*place) >= start:
                found.append((place, item))
            if len(found) > query.limit:
                break
    return _page(found, query)


def _page(found: Iterable[tuple[Position, Item]], query: api.Listing) -> tuple[list[Item], str | None]:
    """The newest session first, and within one the oldest item first."""
    ordered = sorted(found, key=lambda pair: _rank(*pair[0]))
    start = _start(query)
    rest = list(islice((pair for pair in ordered if start is None or _rank(*pair[0]) >= start), query.limit + 1))
    cursor = "{}-{}".format(*rest.pop()[0]) if len(rest) > query.limit else None
    return [item for _, item in rest], cursor


def _start(query: api.Listing) -> Position | None:
    return _rank(*map(int, query.cursor.split("-"))) if query.cursor else None


def _begun_by(query: api.Listing) -> int | None:
    """Sessions that began after this `seq` were on earlier pages."""
    return -start[0] if (start := _start(query)) else None


def _rank(begun: int, seq: int) -> Position:
    return -begun, seq


async def task_history(log: Log, cached: CachedSession, task_id: str, query: HistoryQuery) -> EventPage:
    """A page of one task's events, forwards or backwards, with those that it inherits through forks."""
    now = await check_cursor(log, query)
    head = now.head
    backwards = query.after is None
    after = max(query.after or 0, cached.created[task_id] - 1)
    until = min(head, cached.merged.get(task_id, head), query.before - 1 if query.before else head)
    span = ReadEvents(
        after=after, until=until, types=query.event_types, newest_first=backwards, limit=max(query.limit + 1, 200)
    )
    found: list[Envelope] = []
    cursor = None
    async with aclosing(_scan(log, cached, span, until)) as envelopes:
        async for envelope in envelopes:
            if _task_id_of(cached, envelope) != task_id:
                continue
            if len(found) == query.limit:
                cursor = found[-1].seq
                break
            found.append(envelope)
    events = tuple(reversed(found) if backwards else found)
    return EventPage(events=events, next_cursor=cursor, head=head, log_id=now.log_id)


async def _scan(log: Log, cached: CachedSession, span: ReadEvents, until: int) -> AsyncGenerator[Envelope]:
    lineage = list((cached.lineage | {cached.view.session_id: until}).items())
    for session_id, last in reversed(lineage) if span.newest_first else lineage:
        async for envelope in log.scan(span.model_copy(update={"session_id": session_id, "until": min(last, until)})):
            yield envelope


def _task_id_of(cached: CachedSession, envelope: Envelope) -> str | None:
    gate = cached.gates.get(envelope.data.get("gate_id", ""))
    return gate.task_id if gate else envelope.data.get("task_id")
