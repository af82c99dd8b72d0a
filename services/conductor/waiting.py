"""When a session stops to wait for a person, and its short wait for memory before it ends."""

from dataclasses import dataclass

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import PASSED_BY_YES, GateAnswered
from wakeline.contracts.memory import LearningAwaited
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import PauseRequested, SessionEnded, SessionSuspended
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.pipeline import is_stalled


@dataclass(frozen=True)
class AwaitLearning:
    seconds: float


def pass_gates(board: Board) -> list[Event]:
    """`--yes` approves plans and changes. It cannot answer a question, or open the network."""
    if not board.session.settings.auto_approve:
        return []
    gates = board.session.gates_of_kind(*PASSED_BY_YES)
    return [GateAnswered(gate_id=gate.gate_id, approved=True, by="--yes", automatic=True) for gate in gates]


def pause_for_model(board: Board) -> list[Event]:
    if (failure := board.model_failure) is None:
        return []
    trouble = "is not answering" if failure.kind == "outage" else "cannot be used"
    return [PauseRequested(cause="model", reason=f"{failure.model} {trouble}: {failure.error}")]


def suspend(board: Board) -> list[Event]:
    """Stop a session in which nothing can move, unless someone is there to answer its gates.

    It stops between steps, so that no reply that was paid for is lost.
    """
    session = board.session
    if board.session.steps_under_way():
        return []
    if pause := session.pause_of(None):
        return [SessionSuspended(cause=pause.cause, reason=pause.reason)]
    if gate := next(iter(board.session.gates.values()), None):
        if session.settings.attended:
            return []
        reasons = {
            "plan": "The plan needs approval.",
            "task": f"The change for {gate.task_id} needs approval.",
            "final": "The combined change needs approval.",
            "question": gate.title if gate.by_guardian else f"The coder of {gate.task_id} has a question.",
            "host": f"Network access to {', '.join(gate.hosts)} needs approval.",
            "counterexample": "A reviewer's counterexample still fails, and only a person can waive it.",
        }
        return [SessionSuspended(cause="question" if gate.kind == "question" else "gate", reason=reasons[gate.kind])]
    for task in board.tasks.values():
        if is_stalled(task) and isinstance(task.result, ReviewSubmitted):
            reason = f"The review of {task.id} reached no verdict: {task.result.comments}"
            return [SessionSuspended(cause="review", reason=reason)]
    return [SessionSuspended(cause=pause.cause, reason=pause.reason) for pause in session.pauses[:1]]


def wait_for_memory(board: Board, decided: list[Event]) -> list[Event]:
    """Puts a wait in place of an ending that memory may learn from. The wait records the outcome, which then stands."""
    match decided:
        case [SessionEnded() as ending] if board.assignments and not board.session.cancelled_by:
            memory = board.session.settings.memory
            return [LearningAwaited(ending=ending, seconds=memory.learn_seconds)] if memory else decided
    return decided


def due(board: Board) -> list[AwaitLearning]:
    if board.closing is None or board.has_learnt or board.session.ending or board.session.cancelled_by:
        return []
    return [AwaitLearning(board.closing.seconds)]
