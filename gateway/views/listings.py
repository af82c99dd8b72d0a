"""Tasks, sandboxes, discoveries and open gates across sessions, and one task's events: filtered and paged."""

from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Mapping
from contextlib import aclosing
from itertools import islice
from typing import TypeVar, get_args

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateKind, Phase
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import DiscoveryPage, EventPage, HistoryQuery
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.feed import check_cursor
from wakeline.gateway.views.cache import CachedSession
from wakeline.gateway.views.standing import STOPPED

Item = TypeVar("Item")
Index = Mapping[str, CachedSession]
Current = Mapping[str, api.SessionView]
"""The views of an index's sessions, as they are once it is known whether their workers answer."""
Position = tuple[int, int]
"""The `seq` of a session's first event, and of the item's. Neither changes, so a cursor stays valid."""

STATUSES: Mapping[Phase, api.SandboxStatus] = {
    "pending": "pending",
    "coding": "running",
    "ordered": "awaiting_validation",
    "checking": "validating",
    "peer_review": "validating",
    "planner_review": "validating",
    "awaiting_approval": "awaiting_validation",
    "queued": "awaiting_validation",
    "merging": "validating",
    "done": "completed",
    "failed": "failed",
    "cancelled": "failed",
}


def tasks(index: Index, current: Current, query: api.TaskQuery) -> api.TaskPage:
    found = ((place, task) for place, task in _matching(index, current, query) if query.phase in (None, task.phase))
    page, cursor = _page(found, query)
    return api.TaskPage(tasks=tuple(api.TaskSummary(**dict(task)) for task in page), next_cursor=cursor)


def sandboxes(index: Index, current: Current, query: api.SandboxQuery) -> api.SandboxPage:
    found = list(_matching(index, current, query))
    counts = dict.fromkeys(get_args(api.SandboxStatus), 0)
    stopped = dict(counts)
    for _, task in found:
        counts[status_of(task)] += 1
        stopped[status_of(task)] += task.label in STOPPED
    wanted = (
        (place, task)
        for place, task in found
        if query.status in (None, status_of(task)) and query.stopped in (None, task.label in STOPPED)
    )
    page, cursor = _page(wanted, query)
    listed = tuple(sandbox(current[task.session_id], task) for task in page)
    return api.SandboxPage(sandboxes=listed, total=len(found), counts=counts, stopped=stopped, next_cursor=cursor)


def gates(index: Index, query: api.Listing, kinds: Collection[GateKind]) -> api.GatePage:
    found = (
        ((cached.begun, cached.gates[gate.gate_id].seq), (cached, gate))
        for cached in _sessions(index, query)
        for gate in cached.view.gates
        if gate.kind in kinds and cached.view.is_unfinished
    )
    page, cursor = _page(found, query)
    listed = (
        api.OpenGate(session_id=cached.view.session_id, opened=cached.gates[gate.gate_id].time, gate=gate)
        for cached, gate in page
    )
    return api.GatePage(gates=tuple(listed), next_cursor=cursor)


def discoveries(index: Index, query: api.DiscoveryQuery) -> DiscoveryPage:
    found = (
        ((cached.begun, discovery.seq), discovery)
        for cached in _sessions(index, query)
        for discovery in cached.view.discoveries
        if query.status in (None, discovery.status)
    )
    page, cursor = _page(found, query)
    return DiscoveryPage(discoveries=tuple(page), next_cursor=cursor)


def sandbox(session: api.SessionView, task: api.TaskView) -> api.Sandbox:
    paused = any(pause.task_id in (None, task.task_id) for pause in session.pauses)
    return api.Sandbox(**dict(task), status=status_of(task), session_status=session.status, paused=paused)


def status_of(task: api.TaskSummary) -> api.SandboxStatus:
    """A task that a person has cancelled shows as failed at once, even before the conductor acts on that."""
    return "failed" if task.cancelled_by and task.phase != "done" else STATUSES[task.phase]


def task_of(session: api.SessionView, task_id: str) -> api.TaskView:
    for task in session.tasks:
        if task.task_id == task_id:
            return task
    raise Refused("not_found", f"session {session.session_id} has no task {task_id[:100]!r}")


def _sessions(index: Index, query: api.Listing) -> Iterator[CachedSession]:
    return (cached for session_id, cached in index.items() if query.session_id in (None, session_id))


def _matching(index: Index, current: Current, query: api.Search) -> Iterator[tuple[Position, api.TaskView]]:
    wanted = query.search.strip().casefold()
    for cached in _sessions(index, query):
        for task in current[cached.view.session_id].tasks:
            if any(wanted in (text or "").casefold() for text in (task.title, task.kind, task.id, task.workspace_id)):
                yield (cached.begun, cached.created[task.task_id]), task


def _page(found: Iterable[tuple[Position, Item]], query: api.Listing) -> tuple[list[Item], str | None]:
    """The newest session first, and within one the oldest item first."""
    ordered = sorted(found, key=lambda pair: _rank(*pair[0]))
    start = _rank(*map(int, query.cursor.split("-"))) if query.cursor else None
    rest = list(islice((pair for pair in ordered if start is None or _rank(*pair[0]) >= start), query.limit + 1))
    cursor = "{}-{}".format(*rest.pop()[0]) if len(rest) > query.limit else None
    return [item for _, item in rest], cursor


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
