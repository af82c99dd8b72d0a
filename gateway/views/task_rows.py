"""The little of a task that lists filter and count by. It is small enough to keep for every task in the log."""

from collections.abc import Mapping
from typing import NamedTuple

from wakeline.contracts import gateway as api
from wakeline.contracts.conductor import Phase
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
            texts=tuple((text or "").casefold() for text in (task.title, task.kind, task.id, task.workspace_id)),
        )
        for task in session.tasks
    )
    return tuple(sorted(rows))


def status_of(task: api.TaskSummary) -> api.SandboxStatus:
    """A task that a person has cancelled shows as failed at once, even before the conductor acts on that."""
    return "failed" if task.cancelled_by and task.phase != "done" else STATUSES[task.phase]
