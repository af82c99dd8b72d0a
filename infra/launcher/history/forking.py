"""What a person's message becomes at the start of a fork."""

from wakeline.contracts.base import Event, Refused
from wakeline.contracts.coder import TaskAbandoned
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.model import fold
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.record import History, appends
from wakeline.contracts.session import FollowUpRequested, MessageSent, SessionEnded
from wakeline.contracts.worker import FollowUp, Fork
from wakeline.services.conductor.planning import replan
from wakeline.services.conductor.schedule import ready
from wakeline.services.conductor.state.board import Board
from wakeline.services.conductor.state.fold import evolve


def first_words(inherited: History, fork: Fork) -> list[Event]:
    if fork.message is None:
        return []
    board, last_heard = Board(), 0
    for append in appends(inherited):
        for envelope in append:
            board = evolve(board, envelope, fold.evolve(board.session, envelope))
        if _has_a_reader(board):
            last_heard = append[-1].seq
    if last_heard != inherited[-1].seq:
        why = f"no agent has work left after event {fork.at}, so none would read the message"
        raise Refused("conflict", f"{why}; fork at {last_heard} or earlier, or use `wakeline follow-up`")
    sent = MessageSent(text=fork.message, by=fork.by)
    questions = board.session.gates_of_kind("question")
    if len(questions) != 1:
        return [sent]
    # A coder reads nothing while it waits for an answer.
    return [sent, GateAnswered(gate_id=questions[0].gate_id, approved=True, comment=fork.message, by=fork.by)]


def follow_up(history: History, asked: FollowUp) -> FollowUpRequested:
    name = history[-1].session_id
    if not any(isinstance(each.event, SessionEnded) for each in history if each.session_id == name):
        raise Refused("conflict", f"session {name} has not ended; `wakeline message` reaches its agents")
    if fold.fold(history).delivered is None:
        raise Refused("conflict", f"session {name} delivered no branch to follow up on; start a new session")
    return FollowUpRequested(text=asked.message.strip(), untrusted=asked.untrusted, by=asked.by)


def _has_a_reader(board: Board) -> bool:
    """A task that is past its coder goes back for a message, so any task that is not settled will do."""
    if not board.rounds or board.follow_up:
        return True
    if not (current := board.rounds[-1]).closed:
        dropped = current.answer and not current.answer.approved and not current.answer.comment.strip()
        has_tasks = isinstance(current.plan, PlanSubmitted) and bool(current.plan.tasks)
        return current.plan is None or (has_tasks and not dropped)
    working = any(task.is_active and not isinstance(task.news, TaskAbandoned) for task in board.tasks.values())
    return working or bool(ready(board) or replan(board))
