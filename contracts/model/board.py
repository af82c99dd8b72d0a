"""The board's columns, and the commands that edit, link, move or comment on a task."""

from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.board import TaskCommented, TaskEdited, TaskLinked, TaskPromoted, TaskUnlinked
from wakeline.contracts.conductor import GateAnswered, Phase
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.model.session import Session, gate_closed
from wakeline.contracts.model.task import Task
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.session import CancelRequested, MessageSent

WORDING = ("title", "description", "acceptance")
Meaning = Literal["start", "send_back", "approve", "cancel"]


class BoardColumn(NamedTuple):
    name: str
    phases: tuple[Phase, ...]
    """The first phase identifies the column."""
    exit: str
    """When a task leaves the column, in words for a refusal."""


COLUMNS = (
    BoardColumn("Backlog", ("pending",), "its dependencies are merged and a coder is free"),
    BoardColumn("Coding", ("coding",), "its coder hands it in"),
    BoardColumn("Checks", ("checking", "ordered"), "the tests and lint pass"),
    BoardColumn("Review", ("peer_review", "planner_review"), "a peer and the planner approve it"),
    BoardColumn("Approval", ("awaiting_approval",), "a person approves it"),
    BoardColumn("Merge", ("queued", "merging"), "the checks pass on the merged work"),
    BoardColumn("Done", ("done",), ""),
    BoardColumn("Dropped", ("cancelled", "failed"), ""),
)
COLUMN_OF = {phase: column for column in COLUMNS for phase in column.phases}


class EditTask(api.TaskEdit):
    """Change a task's wording, kind or priority. Its coder and its reviewers get the new wording."""

    task_id: str


class LinkTask(api.Link):
    """Make a pending task wait for another, or mark two as related."""

    task_id: str


class UnlinkTask(api.Link):
    """Take a link away."""

    task_id: str


class CommentOnTask(api.NewComment):
    """Leave a note for other people. No agent reads it."""

    task_id: str


class MoveTask(api.Move):
    """Start a task next, send it back to its coder, approve it or cancel it. Any other move is refused."""

    task_id: str


BoardCommand = EditTask | LinkTask | UnlinkTask | CommentOnTask | MoveTask


def edit(command: EditTask, session: Session) -> list[Event]:
    """New wording is also a message to the coder. That reopens submitted work, so every review is of the new task."""
    task, by = session.task(command.task_id), command.by
    session.check_workable(task.id)
    given = command.model_dump(exclude={"by", "task_id"}, exclude_none=True)
    changes = {name: value for name, value in given.items() if value != getattr(task.spec, name)}
    if not changes:
        raise Refused("invalid", f"this edit changes nothing in {task.id}")
    spec = task.spec.model_copy(update=changes)
    events: list[Event] = [
        TaskEdited(task_id=task.id, changed=tuple(changes), by=by),
        TaskAmended(task_id=task.id, spec=spec, reason=f"{by} edited its {', '.join(changes)}."),
    ]
    if task.phase != "pending" and changes.keys() & WORDING:
        events.append(MessageSent(task_id=task.id, text=_rewording(spec), by=by, is_edit_note=True))
    return events


def _rewording(spec: TaskSpec) -> str:
    criteria = "".join(f"\n{number}. {text}" for number, text in enumerate(spec.acceptance, 1))
    return (
        "A person edited your task. This replaces its earlier wording, and your reviewers will judge by it.\n\n"
        f"{spec.title}\n\n{spec.description}\n\nAcceptance criteria:{criteria or ' none'}"
    )


def link(command: LinkTask, session: Session) -> list[Event]:
    task, other, is_linked = _ends(command, session)
    if is_linked:
        raise Refused("conflict", f"{task.id} is already linked to {other.id}")
    linked = TaskLinked(**dict(command))
    if command.kind == "related":
        return [linked]
    if other.phase in ("failed", "cancelled") or other.cancelled_by:
        raise Refused("conflict", f"{other.id} will not be merged, so {task.id} could never start")
    needs = (*task.spec.depends_on, other.id)
    return [linked, _with_dependencies(session, task, needs, f"{command.by} made it wait for {other.id}.")]


def unlink(command: UnlinkTask, session: Session) -> list[Event]:
    task, other, is_linked = _ends(command, session)
    if not is_linked:
        raise Refused("conflict", f"{task.id} has no such link to {other.id}")
    unlinked = TaskUnlinked(**dict(command))
    if command.kind == "related":
        return [unlinked]
    needs = tuple(name for name in task.spec.depends_on if name != other.id)
    return [unlinked, _with_dependencies(session, task, needs, f"{command.by} freed it from {other.id}.")]


def _ends(command: LinkTask | UnlinkTask, session: Session) -> tuple[Task, Task, bool]:
    """The two tasks, and whether they already have this link."""
    task = session.task(command.task_id)
    session.check_workable()
    if command.other_id == task.id:
        raise Refused("invalid", "a task cannot be linked to itself")
    links = task.related if command.kind == "related" else task.spec.depends_on
    return task, session.task(command.other_id), command.other_id in links


def _with_dependencies(session: Session, task: Task, needs: tuple[str, ...], reason: str) -> TaskAmended:
    session.check_workable(task.id)
    if task.phase != "pending":
        raise Refused("conflict", f"{task.id} has started, so what it starts from can no longer change")
    if task.inherits:
        raise Refused("conflict", f"{task.id} starts from the files of {task.parent_id}, and from no others")
    graph = {each.id: each.spec.depends_on for each in session.tasks.values()} | {task.id: needs}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise Refused("conflict", f"that would make a cycle: {' needs '.join(reversed(error.args[1]))}") from error
    return TaskAmended(task_id=task.id, spec=task.spec.model_copy(update={"depends_on": needs}), reason=reason)


def comment(command: CommentOnTask, session: Session) -> list[Event]:
    session.task(command.task_id)
    session.check_workable()
    return [TaskCommented(**dict(command))]


def move(command: MoveTask, session: Session) -> list[Event]:
    task, by = session.task(command.task_id), command.by
    meant = meaning(session, task, command.to)
    gate = next((gate for gate in session.gates_of(task.id) if gate.kind == "task"), None)
    if meant == "cancel":
        return [CancelRequested(task_id=task.id, by=by, reason=command.comment)]
    if meant == "start":
        return [TaskPromoted(task_id=task.id, by=by)]
    if meant == "send_back" and not command.comment:
        raise Refused("invalid", "say in a comment what its coder should change")
    if meant == "approve" and command.gate_id is None:
        raise Refused("invalid", "name the gate_id of the change that you approve")
    if command.gate_id and (gate is None or gate.gate_id != command.gate_id):
        raise gate_closed(command.gate_id)
    if gate is None:
        return [MessageSent(task_id=task.id, text=command.comment, by=by)]
    return [GateAnswered(gate_id=gate.gate_id, approved=meant == "approve", comment=command.comment, by=by)]


def meaning(session: Session, task: Task, to: Phase) -> Meaning:
    """What a person asks for by moving a task to another column. Refuses a move that means nothing."""
    session.check_workable(task.id)
    name, here = task.id, COLUMN_OF[task.phase]
    if COLUMN_OF[to] == here:
        raise Refused("conflict", f"{name} is already in {here.name}")
    match task.phase, to:
        case _, "cancelled":
            return "cancel"
        case _, "failed":
            raise Refused("conflict", "a person can cancel a task, but only its checks and reviews can fail it")
        case "pending", "coding" if awaited := blockers(session, task):
            raise Refused("conflict", f"{name} cannot start before {', '.join(awaited)} is merged, or unlinked")
        case "pending", "coding":
            return "start"
        case _, "coding":
            return "send_back"
        case "awaiting_approval", "queued":
            return "approve"
    if COLUMNS.index(COLUMN_OF[to]) < COLUMNS.index(here):
        raise Refused("conflict", f"{name} has started, and started work can go back only to its coder")
    raise Refused("conflict", f"a task never skips a stage: {name} leaves {here.name} when {here.exit}")


def blockers(session: Session, task: Task) -> list[str]:
    """The ids of the tasks that this task waits for."""
    if task.phase != "pending" or task.inherits:
        return list(task.after)
    return [other.id for other in session.tasks.values() if other.id in task.spec.depends_on and other.phase != "done"]
