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
    TaskCompleted,
    TaskCreated,
    WorkspaceReleased,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted
from wakeline.contracts.session import Claim, SessionEnded, SessionForked
from wakeline.contracts.workspace import BranchDelivered, ChecksCompleted, ChecksUnderway
from wakeline.services.conductor.naming import with_session
from wakeline.services.conductor.task import SETTLED, Task, evolve_task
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
    open_steps: Mapping[str, str | None] = field(default_factory=dict)
    """The agents that asked for a model or a command and have no result, with their tasks."""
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

    @property
    def mid_step(self) -> bool:
        """An agent whose task has moved on is abandoned, and its step never ends."""
        return any(task is None or self.tasks[task].employs(agent) for agent, task in self.open_steps.items())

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
    if isinstance(event, SessionForked):
        board = _forked(board, envelope.session_id)
    board = replace(board, session=evolve_session(board.session, envelope))
    board = _evolve_tasks(board, event, envelope.seq)
    for part in (_evolve_rounds, _evolve_agents, _evolve_rest):
        board = part(board, event)
    return board


def _forked(board: Board, session_id: str) -> Board:
    """A fork has its parent's work, but not its ending, its delivery, or a cancellation that is yet to be acted on."""
    rounds = board.rounds
    if rounds and not rounds[-1].answer and not board.gates:
        # If a cancellation withdrew the plan's gate, the plan is shown again.
        rounds = (*rounds[:-1], replace(rounds[-1], shown=False))
    tasks = {k: task if task.phase in SETTLED else replace(task, cancelled_by=None) for k, task in board.tasks.items()}
    commits = tuple(
        PlannedCommit(tree=each.tree, message=with_session(each.message, session_id)) for each in board.commits
    )
    return replace(board, rounds=rounds, tasks=tasks, commits=commits, open_steps={}, delivery=None, ended=False)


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
            return replace(board, open_steps={**board.open_steps, event.agent_id: event.task_id})
        case ModelReplied() | ModelFailed() | ToolCompleted():
            return replace(
                board,
                open_steps={agent: task for agent, task in board.open_steps.items() if agent != event.agent_id},
                has_spent=board.has_spent or isinstance(event, ModelReplied),
                model_failure=_blocking_failure(board, event) or board.model_failure,
            )
        case Claim():
            return replace(board, model_failure=None)
        case _:
            return board


def _blocking_failure(board: Board, event: Event) -> ModelFailed | None:
    """A failure that holds up the whole session. Any other is one agent's own."""
    if not isinstance(event, ModelFailed):
        return None
    return event if event.kind in ("outage", "setup") or (event.kind == "context" and not board.has_spent) else None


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
