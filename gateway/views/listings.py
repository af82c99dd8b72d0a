"""Tasks, sandboxes, discoveries and open gates across sessions: filtered, counted and paged. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar, get_args

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateKind, Phase
from wakeline.contracts.oversight import DiscoveryPage
from wakeline.gateway.views.session_index import Entry

Item = TypeVar("Item")
Place = tuple[int, int]
"""Where a session began, and where the item did. Neither changes, so a cursor stays good."""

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


def tasks(entries: Mapping[str, Entry], query: api.TaskQuery) -> api.TaskPage:
    found = ((place, task) for place, task in _matching(entries, query) if query.phase in (None, task.phase))
    page, cursor = _page(found, query)
    return api.TaskPage(tasks=tuple(api.TaskSummary(**dict(task)) for task in page), next_cursor=cursor)


def sandboxes(entries: Mapping[str, Entry], query: api.SandboxQuery) -> api.SandboxPage:
    found = list(_matching(entries, query))
    counts = dict.fromkeys(get_args(api.SandboxStatus), 0)
    for _, task in found:
        counts[status_of(task)] += 1
    page, cursor = _page(((place, task) for place, task in found if query.status in (None, status_of(task))), query)
    listed = tuple(sandbox(entries[task.session_id].board, task) for task in page)
    return api.SandboxPage(sandboxes=listed, total=len(found), counts=counts, next_cursor=cursor)


def gates(entries: Mapping[str, Entry], query: api.Listing, kinds: Collection[GateKind]) -> api.GatePage:
    found = (
        ((entry.begun, entry.gates[gate.gate_id].seq), (entry, gate))
        for entry in _sessions(entries, query)
        for gate in entry.board.gates
        if gate.kind in kinds and entry.board.is_unfinished
    )
    page, cursor = _page(found, query)
    listed = (
        api.OpenGate(session_id=entry.board.session_id, opened=entry.gates[gate.gate_id].time, gate=gate)
        for entry, gate in page
    )
    return api.GatePage(gates=tuple(listed), next_cursor=cursor)


def discoveries(entries: Mapping[str, Entry], query: api.DiscoveryQuery) -> DiscoveryPage:
    found = (
        ((entry.begun, discovery.seq), discovery)
        for entry in _sessions(entries, query)
        for discovery in entry.board.discoveries
        if query.status in (None, discovery.status)
    )
    page, cursor = _page(found, query)
    return DiscoveryPage(discoveries=tuple(page), next_cursor=cursor)


def sandbox(session: api.SessionView, task: api.TaskView) -> api.Sandbox:
    paused = any(pause.task_id in (None, task.task_id) for pause in session.pauses)
    return api.Sandbox(**dict(task), status=status_of(task), session_status=session.status, paused=paused)


def status_of(task: api.TaskSummary) -> api.SandboxStatus:
    """One that a person has given up on is failed at once, even if its session must be resumed to act on that."""
    return "failed" if task.cancelled_by and task.phase != "done" else STATUSES[task.phase]


def task_of(session: api.SessionView, task_id: str) -> api.TaskView:
    for task in session.tasks:
        if task.task_id == task_id:
            return task
    raise Refused("not_found", f"session {session.session_id} has no task {task_id[:100]!r}")


def _sessions(entries: Mapping[str, Entry], query: api.Listing) -> Iterator[Entry]:
    return (entry for session_id, entry in entries.items() if query.session_id in (None, session_id))


def _matching(entries: Mapping[str, Entry], query: api.Search) -> Iterator[tuple[Place, api.TaskView]]:
    wanted = query.search.strip().casefold()
    for entry in _sessions(entries, query):
        for task in entry.board.tasks:
            if any(wanted in (text or "").casefold() for text in (task.title, task.kind, task.id, task.workspace_id)):
                yield (entry.begun, entry.created[task.task_id]), task


def _page(found: Iterable[tuple[Place, Item]], query: api.Listing) -> tuple[list[Item], str | None]:
    """The newest session first, and within one the oldest item first."""
    ordered = sorted(found, key=lambda pair: _rank(*pair[0]))
    start = _rank(*map(int, query.cursor.split("-"))) if query.cursor else None
    rest = list(islice((pair for pair in ordered if start is None or _rank(*pair[0]) >= start), query.limit + 1))
    cursor = "{}-{}".format(*rest.pop()[0]) if len(rest) > query.limit else None
    return [item for _, item in rest], cursor


def _rank(begun: int, seq: int) -> Place:
    return -begun, seq
