"""A session's tasks as people see them: a pure fold over its events."""

from typing import Any

from wakeline.contracts import agent, board, conductor, coordination, guardian
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import Comment, Spend, TaskView
from wakeline.contracts.oversight import Alignment
from wakeline.contracts.session import (
    CancelRequested,
    SessionForked,
)
from wakeline.gateway.views.session.parts import changed, evolve_spend


def evolve_tasks(tasks: tuple[TaskView, ...], envelope: Envelope) -> tuple[TaskView, ...]:
    event, session_id = envelope.event, envelope.session_id
    if isinstance(event, conductor.TaskCreated):
        created = TaskView(
            **event.spec.model_dump(exclude={"id"}),
            **_names(session_id, event.task_id),
            parent_id=event.parent_id,
            inherits=event.inherits is not None,
            related=tuple(task.task_id for task in tasks if event.task_id in task.related),
            # A task that is planned anew keeps the constraints of its id.
            constraints=next((task.constraints for task in tasks if task.task_id == event.task_id), ()),
            created=envelope.time,
            updated=envelope.time,
        )
        return (*(task for task in tasks if task.task_id != event.task_id), created)
    if isinstance(event, SessionForked):
        return tuple(changed(task, **_names(session_id, task.task_id), spend=Spend()) for task in tasks)
    if isinstance(event, board.TaskLinked | board.TaskUnlinked) and event.kind == "related":
        return tuple(_related(task, event) for task in tasks)
    task_id = getattr(event, "task_id", None)
    return tuple(_timed(task, envelope) if task.task_id == task_id else task for task in tasks)


def _related(task: TaskView, event: board.TaskLinked | board.TaskUnlinked) -> TaskView:
    if (other := {event.task_id: event.other_id, event.other_id: event.task_id}.get(task.task_id)) is None:
        return task
    rest = tuple(name for name in task.related if name != other)
    return changed(task, related=(*rest, other) if isinstance(event, board.TaskLinked) else rest)


def _names(session_id: str, task_id: str) -> dict[str, Any]:
    return {"id": f"{session_id}.{task_id}", "session_id": session_id, "task_id": task_id}


def _timed(task: TaskView, envelope: Envelope) -> TaskView:
    after = _supervised(_task(task, envelope.event), envelope)
    return after if after.phase == task.phase else changed(after, updated=envelope.time, waits_for=())


def _supervised(task: TaskView, envelope: Envelope) -> TaskView:
    match event := envelope.event:
        case conductor.TaskAssigned():
            takeovers = (*task.takeovers, event.takeover) if event.takeover else task.takeovers
            return changed(task, agent_id=event.agent_id, takeovers=takeovers, alignment=None)
        case coordination.TaskAmended():
            return changed(task, **event.spec.model_dump(exclude={"id"}))
        case board.TaskPromoted():
            return changed(task, promoted=True)
        case board.TaskCommented():
            return changed(task, comments=(*task.comments, Comment(time=envelope.time, by=event.by, text=event.text)))
        case coordination.TaskOrdered():
            return changed(task, waits_for=event.after)
        case guardian.SteeringIssued(kind="add_constraint"):
            return changed(task, constraints=(*task.constraints, event.text))
        case guardian.SteeringIssued(kind="prioritize", cause=None):
            return changed(task, priority="critical")
        case guardian.AlignmentAssessed() if event.agent_id == task.agent_id:
            alignment = Alignment(time=envelope.time, score=event.score, band=event.band, reasons=event.reasons)
            return changed(task, alignment=alignment)
    return task


def _task(task: TaskView, event: Event) -> TaskView:
    match event:
        case conductor.TaskAssigned():
            return changed(task, phase="coding", model=event.model, workspace_id=event.workspace_id)
        case CancelRequested():
            return changed(task, cancelled_by=event.by)
        case conductor.TaskMoved():
            return changed(task, phase=event.phase, note="")
        case conductor.TaskReturned():
            return changed(task, phase="coding", reworks=task.reworks + 1, note=event.reasons)
        case conductor.TaskCompleted():
            return changed(task, phase="done", note="")
        case conductor.TaskFailed():
            return changed(task, phase="failed", note=event.reason)
        case conductor.TaskCancelled():
            return changed(task, phase="cancelled", note=event.reason, duplicate_of=event.duplicate_of)
        case agent.ModelReplied():
            return changed(task, steps=task.steps + (event.role == "coder"), spend=evolve_spend(task.spend, event))
        case agent.ModelFailed():
            return changed(task, spend=evolve_spend(task.spend, event))
    return task
