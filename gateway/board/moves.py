"""The board's columns, and what it means to move a task to one. No I/O."""

from typing import Literal, NamedTuple

from wakeline.contracts.base import Event, Refused
from wakeline.contracts.board import TaskPromoted
from wakeline.contracts.conductor import GateAnswered, GateOpened, Phase
from wakeline.contracts.gateway import Move, SessionView, TaskView
from wakeline.contracts.session import CancelRequested, MessageSent
from wakeline.gateway import steering

Meaning = Literal["start", "send_back", "approve", "cancel"]


class Column(NamedTuple):
    name: str
    phases: tuple[Phase, ...]
    """The first is the column's key."""
    exit: str
    """How a task leaves it."""


COLUMNS = (
    Column("Backlog", ("pending",), "its dependencies are merged and a coder is free"),
    Column("Coding", ("coding",), "its coder hands it in"),
    Column("Checks", ("checking", "ordered"), "the tests and lint pass"),
    Column("Review", ("peer_review", "planner_review"), "a peer and the planner approve it"),
    Column("Approval", ("awaiting_approval",), "a person approves it"),
    Column("Merge", ("queued", "merging"), "the checks pass on the merged work"),
    Column("Done", ("done",), ""),
    Column("Dropped", ("cancelled", "failed"), ""),
)
COLUMN_OF = {phase: column for column in COLUMNS for phase in column.phases}


def blockers(session: SessionView, task: TaskView) -> list[str]:
    """The tasks that it waits for."""
    if task.phase != "pending" or task.inherits:
        return list(task.waits_for)
    return [other.task_id for other in session.tasks if other.task_id in task.depends_on and other.phase != "done"]


def gate_of(session: SessionView, task: TaskView) -> GateOpened | None:
    return next((gate for gate in session.gates if (gate.kind, gate.task_id) == ("task", task.task_id)), None)


def meaning(session: SessionView, task: TaskView, to: Phase) -> Meaning:
    steering.check_workable(session, task.task_id)
    name, here = task.task_id, COLUMN_OF[task.phase]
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


def move(session: SessionView, task: TaskView, asked: Move) -> list[Event]:
    meant, gate = meaning(session, task, asked.to), gate_of(session, task)
    if meant == "cancel":
        return [CancelRequested(task_id=task.task_id, by=asked.by)]
    if meant == "start":
        return [TaskPromoted(task_id=task.task_id, by=asked.by)]
    if meant == "send_back" and not asked.comment:
        raise Refused("invalid", "say in a comment what its coder should change")
    if meant == "approve" and asked.gate_id is None:
        raise Refused("invalid", "name the gate_id of the change that you approve")
    if asked.gate_id and (gate is None or gate.gate_id != asked.gate_id):
        raise steering.gate_closed(asked.gate_id)
    if gate is None:
        return [MessageSent(task_id=task.task_id, text=asked.comment, by=asked.by)]
    return [GateAnswered(gate_id=gate.gate_id, approved=meant == "approve", comment=asked.comment, by=asked.by)]
