"""Turns a change to a task into the events that record it, or refuses. No I/O."""

from graphlib import CycleError, TopologicalSorter

from wakeline.contracts.base import Event, Refused
from wakeline.contracts.board import TaskCommented, TaskEdited, TaskLinked, TaskUnlinked
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.gateway import Link, NewComment, SessionView, TaskEdit, TaskView
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.session import MessageSent
from wakeline.gateway import steering
from wakeline.gateway.views.listings import task_of

WORDING = ("title", "description", "acceptance")


def edit(session: SessionView, task: TaskView, asked: TaskEdit) -> list[Event]:
    """New wording is also a message to the coder. That reopens submitted work, so every review is of the new task."""
    steering.check_workable(session, task.task_id)
    given = asked.model_dump(exclude={"by"}, exclude_none=True)
    changes = {name: value for name, value in given.items() if value != getattr(task, name)}
    if not changes:
        raise Refused("invalid", f"this edit changes nothing in {task.task_id}")
    spec = _spec(task).model_copy(update=changes)
    events: list[Event] = [
        TaskEdited(task_id=task.task_id, changed=tuple(changes), by=asked.by),
        TaskAmended(task_id=task.task_id, spec=spec, reason=f"{asked.by} edited its {', '.join(changes)}."),
    ]
    if task.phase != "pending" and changes.keys() & WORDING:
        events.append(MessageSent(task_id=task.task_id, text=_rewording(spec), by=asked.by))
    return events


def link(session: SessionView, task: TaskView, asked: Link) -> list[Event]:
    other = _other(session, task, asked)
    if other.task_id in getattr(task, asked.kind):
        raise Refused("conflict", f"{task.task_id} is already linked to {other.task_id}")
    linked = TaskLinked(task_id=task.task_id, **asked.model_dump())
    if asked.kind == "related":
        return [linked]
    if other.phase in ("failed", "cancelled") or other.cancelled_by:
        raise Refused("conflict", f"{other.task_id} will not be merged, so {task.task_id} could never start")
    needs = (*task.depends_on, other.task_id)
    return [linked, _needing(session, task, needs, f"{asked.by} made it wait for {other.task_id}.")]


def unlink(session: SessionView, task: TaskView, asked: Link) -> list[Event]:
    other = _other(session, task, asked)
    if other.task_id not in getattr(task, asked.kind):
        raise Refused("conflict", f"{task.task_id} has no such link to {other.task_id}")
    unlinked = TaskUnlinked(task_id=task.task_id, **asked.model_dump())
    if asked.kind == "related":
        return [unlinked]
    needs = tuple(name for name in task.depends_on if name != other.task_id)
    return [unlinked, _needing(session, task, needs, f"{asked.by} freed it from {other.task_id}.")]


def comment(session: SessionView, task: TaskView, asked: NewComment) -> list[Event]:
    steering.check_workable(session, None)
    return [TaskCommented(task_id=task.task_id, text=asked.text, by=asked.by)]


def _other(session: SessionView, task: TaskView, asked: Link) -> TaskView:
    steering.check_workable(session, None)
    if asked.other_id == task.task_id:
        raise Refused("invalid", "a task cannot be linked to itself")
    return task_of(session, asked.other_id)


def _needing(session: SessionView, task: TaskView, needs: tuple[str, ...], reason: str) -> TaskAmended:
    steering.check_workable(session, task.task_id)
    if task.phase != "pending":
        raise Refused("conflict", f"{task.task_id} has started, so what it starts from can no longer change")
    if task.inherits:
        raise Refused("conflict", f"{task.task_id} starts from the files of {task.parent_id}, and from no others")
    try:
        TopologicalSorter({each.task_id: each.depends_on for each in session.tasks} | {task.task_id: needs}).prepare()
    except CycleError as error:
        raise Refused("conflict", f"that would make a cycle: {' needs '.join(reversed(error.args[1]))}") from error
    return TaskAmended(task_id=task.task_id, spec=_spec(task).model_copy(update={"depends_on": needs}), reason=reason)


def _spec(task: TaskView) -> TaskSpec:
    return TaskSpec(id=task.task_id, **task.model_dump(include=TaskSpec.model_fields.keys() - {"id"}))


def _rewording(spec: TaskSpec) -> str:
    criteria = "".join(f"\n{number}. {text}" for number, text in enumerate(spec.acceptance, 1))
    return (
        "I edited your task. This replaces its earlier wording, and your reviewers will judge by it.\n\n"
        f"{spec.title}\n\n{spec.description}\n\nAcceptance criteria:{criteria or ' none'}"
    )
