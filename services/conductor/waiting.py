"""When a session stops to wait for a person. It does so between steps, so that nothing paid for is thrown away."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import PauseRequested, SessionSuspended
from wakeline.services.conductor.pipeline import is_stalled
from wakeline.services.conductor.state.board import Board


def pass_gates(board: Board) -> list[Event]:
    """`--yes` approves plans and changes. It cannot answer a question, or open the network."""
    if not board.session.settings.auto_approve:
        return []
    gates = board.session.gates_of_kind("plan", "task", "final")
    return [GateAnswered(gate_id=gate.gate_id, approved=True, by="--yes", automatic=True) for gate in gates]


def pause_for_model(board: Board) -> list[Event]:
    if (failure := board.model_failure) is None:
        return []
    trouble = "is not answering" if failure.kind == "outage" else "cannot be used"
    return [PauseRequested(cause="model", reason=f"{failure.model} {trouble}: {failure.error}")]


def suspend(board: Board) -> list[Event]:
    """Stop a session in which nothing can move, unless someone is there to answer its gates."""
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
        }
        return [SessionSuspended(cause="question" if gate.kind == "question" else "gate", reason=reasons[gate.kind])]
    for task in board.tasks.values():
        if is_stalled(task) and isinstance(task.news, ReviewSubmitted):
            reason = f"The review of {task.id} reached no verdict: {task.news.comments}"
            return [SessionSuspended(cause="review", reason=reason)]
    return [SessionSuspended(cause=pause.cause, reason=pause.reason) for pause in session.pauses[:1]]
