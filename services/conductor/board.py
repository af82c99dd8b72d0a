"""The conductor's fold: the plan, the tasks, the gates, and the merged work so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import ModelFailed, ModelReplied, ModelRequested, ToolCompleted, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    BoardEntry,
    ChecksRequested,
    DeliveryRequested,
    GateAnswered,
    GateOpened,
    GateWithdrawn,
    PlannedCommit,
    PlanRequested,
    TaskAssigned,
    TaskCancelled,
    TaskCompleted,
    TaskCreated,
    TaskFailed,
    TaskReturned,
    WorkspaceReleased,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted
from wakeline.contracts.session import Claim, SessionEnded
from wakeline.contracts.workspace import BranchDelivered, ChecksCompleted, ChecksUnderway
from wakeline.services.conductor.task import Task, evolve_task
from wakeline.services.kit.session import Session, evolve_session
from wakeline.services.kit.text import one_line


@dataclass(frozen=True)
class Round:
    """One request for a plan, and how far it has come."""

    request: PlanRequested
    plan: PlanSubmitted | PlanAbandoned | None = None
    shown: bool = False
    answer: GateAnswered | None = None
    closed: bool = False


@dataclass(frozen=True)
class Board:
    session: Session = field(default_factory=Session)
    rounds: tuple[Round, ...] = ()
    tasks: Mapping[str, Task] = field(default_factory=dict)
    assignments: int = 0
    gates: Mapping[str, GateOpened] = field(default_factory=dict)
    """Those that are open."""
    checks: Mapping[str, ChecksRequested | ChecksUnderway | ChecksCompleted] = field(default_factory=dict)
    commits: tuple[PlannedCommit, ...] = ()
    mid_step: Mapping[str, str | None] = field(default_factory=dict)
    """The agents that wait for a model or a command, with their tasks."""
    has_spent: bool = False
    model_failure: ModelFailed | None = None
    delivery: DeliveryRequested | BranchDelivered | None = None
    ended: bool = False

    @property
    def base(self) -> str:
        return self.session.start.repository.base_tree

    @property
    def head(self) -> str:
        return self.commits[-1].tree if self.commits else self.base

    def checked(self, tree: str) -> ChecksCompleted | None:
        checks = self.checks.get(tree)
        return checks if isinstance(checks, ChecksCompleted) else None

    def gates_of(self, task_id: str) -> list[GateOpened]:
        return [gate for gate in self.gates.values() if gate.task_id == task_id]

    def entries(self) -> tuple[BoardEntry, ...]:
        return tuple(
            BoardEntry(task_id=task.id, title=task.spec.title, phase=task.phase, note=one_line(task.note, 300))
            for task in self.tasks.values()
        )


def evolve(board: Board, envelope: Envelope) -> Board:
    event = envelope.event
    board = replace(board, session=evolve_session(board.session, envelope))
    board = _evolve_tasks(board, event, envelope.seq)
    for part in (_evolve_rounds, _evolve_agents, _evolve_rest):
        board = part(board, event)
    return board


def _evolve_tasks(board: Board, event: Event, seq: int) -> Board:
    task_id: str | None = getattr(event, "task_id", None)
    match event:
        case TaskCreated():
            replaced = board.tasks.get(event.task_id)
            task = Task(event.spec, event.round)
            if replaced:
                task = replace(task, attempt=replaced.attempt + 1, reviews=replaced.reviews)
            return replace(board, tasks={**board.tasks, event.task_id: task})
        case Claim():
            return replace(board, tasks={key: replace(task, unknown_verdicts=0) for key, task in board.tasks.items()})
        case GateAnswered() if gate := board.gates.get(event.gate_id):
            task_id = gate.task_id if gate.kind == "task" else None
    if task_id is None or task_id not in board.tasks:
        return board
    return replace(board, tasks={**board.tasks, task_id: evolve_task(board.tasks[task_id], event, seq)})


def _evolve_rounds(board: Board, event: Event) -> Board:
    match event:
        case PlanRequested():
            return replace(board, rounds=(*board.rounds, Round(event)))
        case PlanSubmitted() | PlanAbandoned():
            current = replace(board.rounds[-1], plan=event)
        case GateOpened(kind="plan"):
            current = replace(board.rounds[-1], shown=True)
        case GateAnswered() if (gate := board.gates.get(event.gate_id)) and gate.kind == "plan":
            current = replace(board.rounds[-1], answer=event)
        case WorkspaceReleased() if event.workspace_id == board.rounds[-1].request.workspace_id:
            current = replace(board.rounds[-1], closed=True)
        case _:
            return board
    return replace(board, rounds=(*board.rounds[:-1], current))


def _evolve_agents(board: Board, event: Event) -> Board:
    match event:
        case ModelRequested() | ToolUse(workspace_id=str()):
            return replace(board, mid_step={**board.mid_step, event.agent_id: event.task_id})
        case ModelReplied() | ModelFailed() | ToolCompleted():
            return replace(
                board,
                mid_step={agent: task for agent, task in board.mid_step.items() if agent != event.agent_id},
                has_spent=board.has_spent or isinstance(event, ModelReplied),
                model_failure=_blocking_failure(board, event) or board.model_failure,
            )
        case TaskReturned() | TaskFailed() | TaskCancelled():
            return replace(board, mid_step={a: task for a, task in board.mid_step.items() if task != event.task_id})
        case Claim():
            return replace(board, model_failure=None)
        case _:
            return board


def _blocking_failure(board: Board, event: Event) -> ModelFailed | None:
    """A failure that holds up the whole session. Any other is one agent's own."""
    if isinstance(event, ModelFailed) and (event.kind in ("outage", "setup") or not board.has_spent):
        return event
    return None


def _evolve_rest(board: Board, event: Event) -> Board:
    match event:
        case TaskAssigned():
            return replace(board, assignments=board.assignments + 1)
        case GateOpened():
            return replace(board, gates={**board.gates, event.gate_id: event})
        case GateAnswered() | GateWithdrawn():
            return replace(board, gates={key: gate for key, gate in board.gates.items() if key != event.gate_id})
        case ChecksRequested() | ChecksUnderway() | ChecksCompleted() if not board.checked(event.tree):
            return replace(board, checks={**board.checks, event.tree: event})
        case TaskCompleted(commit_message=str(message)):
            return replace(board, commits=(*board.commits, PlannedCommit(tree=event.tree, message=message)))
        case DeliveryRequested() | BranchDelivered():
            return replace(board, delivery=event)
        case SessionEnded():
            return replace(board, ended=True)
        case _:
            return board
