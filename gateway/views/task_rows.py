"""The little of a task that lists filter and count by. It is small enough to keep for every task in the log."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wakeline.contracts import conductor, coordination
from wakeline.contracts import gateway as api
from wakeline.contracts.conductor import Phase
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.task import SETTLED, Tasks, evolve_tasks
from wakeline.contracts.session import SessionEnded, SessionForked
from wakeline.gateway.views.cached_session import CachedSession
from wakeline.gateway.views.standing import STOPPED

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
SETTLING = tuple(
    kind.WIRE
    for kind in (
        *(conductor.TaskCreated, coordination.TaskAmended, conductor.TaskAssigned),
        *(conductor.TaskCompleted, conductor.TaskFailed, conductor.TaskCancelled, SessionForked, SessionEnded),
    )
)
"""Enough to tell how a task ended, since only a fork that syncs moves a settled task again."""


class TaskRow(NamedTuple):
    place: Position
    session_id: str
    task_id: str
    phase: Phase
    status: api.SandboxStatus
    is_stopped: bool
    texts: tuple[str, ...]

    def matches(self, search: str) -> bool:
        wanted = search.strip().casefold()
        return any(wanted in text for text in self.texts)


def rows_of(cached: CachedSession, session: api.SessionView) -> tuple[TaskRow, ...]:
    """Oldest first. `session` is the view as it is once it is known whether its worker answers."""
    rows = (
        TaskRow(
            place=(cached.begun, cached.created[task.task_id]),
            session_id=session.session_id,
            task_id=task.task_id,
            phase=task.phase,
            status=status_of(task),
            is_stopped=task.label in STOPPED,
            texts=_searched(task.title, task.kind, task.id, task.workspace_id),
        )
        for task in session.tasks
    )
    return tuple(sorted(rows))


def settled_rows(begun: int, events: Sequence[Envelope]) -> tuple[TaskRow, ...] | None:
    """The same from a session's few `SETTLING` events. None unless it is no fork, and ended with every task settled."""
    types = {each.type for each in events}
    if SessionForked.WIRE in types or SessionEnded.WIRE not in types:
        return None
    tasks: Tasks = {}
    created: dict[str, int] = {}
    for envelope in (each for each in events if each.type != SessionEnded.WIRE):
        tasks = evolve_tasks(tasks, envelope, head="")
        created = dict.fromkeys(tasks, envelope.seq) | created
    if any(task.phase not in SETTLED for task in tasks.values()):
        return None
    name = events[0].session_id
    return tuple(
        TaskRow(
            place=(begun, created[key]),
            session_id=name,
            task_id=key,
            phase=task.phase,
            status=STATUSES[task.phase],
            is_stopped=False,
            texts=_searched(task.spec.title, task.spec.kind, f"{name}.{key}", task.workspace_id),
        )
        for key, task in tasks.items()
    )


def _searched(*texts: str | None) -> tuple[str, ...]:
    return tuple((text or "").casefold() for text in texts)


def status_of(task: api.TaskSummary) -> api.SandboxStatus:
    """A task that a person has cancelled shows as failed at once, even before the conductor acts on that."""
    return "failed" if task.cancelled_by and task.phase != "done" else STATUSES[task.phase]
