"""What happens next in a session. The order of the rules here is their order of precedence."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import TaskMoved
from wakeline.contracts.memory import LearningEnded
from wakeline.contracts.model.task import SETTLED
from wakeline.services.conductor import (
    corrections,
    final_gate,
    follow_ups,
    outcome,
    pipeline,
    planning,
    read_only,
    waiting,
)
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.coordination import conflicts, discoveries
from wakeline.services.conductor.fold import evolve
from wakeline.services.conductor.merge_queue import merge_next
from wakeline.services.conductor.schedule import assign_next, has_room, is_held, ready, take_over
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.decider import Decider


def decide(board: Board) -> list[Event]:
    if board.session.ending:
        return []
    if board.closing:
        return [] if waiting.due(board) else [board.closing.ending]
    return waiting.wait_for_memory(board, _next(board))


def _next(board: Board) -> list[Event]:
    if board.session.delivery or board.session.cancelled_by:
        return _drop_the_rest(board) or board.withdrawals() or final_gate.conclude(board)
    if ending := outcome.refusal(board):
        return [ending]
    if board.session.pause_of(None):
        return waiting.suspend(board)
    return waiting.pause_for_model(board) or _cancel_asked(board) or waiting.pass_gates(board) or _proceed(board)


def _proceed(board: Board) -> list[Event]:
    # Set-up that waits at a gate holds up checks and workspaces, and so in the end every task.
    if board.session.awaits_network(None) and not board.session.settings.attended:
        return waiting.suspend(board)
    if board.session.revision and (events := corrections.check_again(board)) is not None:
        return events
    if board.planned_early and (events := corrections.wait_for_correction(board)) is not None:
        return events
    if candidate := board.session.start.repository.candidate:
        return read_only.check_branch(board, candidate)
    if board.session.intent != "code":
        return read_only.route_or_answer(board)
    if board.follow_up:
        return follow_ups.begin(board, board.follow_up)
    if not board.rounds:
        return planning.open_session(board)
    if not (current := board.rounds[-1]).closed:
        return planning.settle_round(board, current) or (waiting.suspend(board) if board.session.gates else [])
    if board.coherence and board.coherence != board.session.coherence:
        return [board.coherence]
    if events := discoveries.settle_next(board):
        return events
    active = [task for task in board.tasks.values() if task.is_active]
    for task in active:
        if not board.session.pause_of(task.id) and (events := _advance(board, task)):
            return events
    if events := merge_next(board) or assign_next(board):
        return events
    if not active and not ready(board):
        return planning.replan(board) or _drop_the_rest(board) or final_gate.close(board)
    return waiting.suspend(board) if all(is_held(board, task) for task in active) else []


def _advance(board: Board, task: TrackedTask) -> list[Event]:
    events = take_over(board, task) or follow_ups.hand_to_planner(board, task)
    events = events or conflicts.order(board, task) or pipeline.advance(board, task)
    entered = (each.phase for each in events if isinstance(each, TaskMoved) and each.phase != task.phase)
    return events if all(has_room(board, phase) for phase in entered) else []


def _cancel_asked(board: Board) -> list[Event]:
    for task in board.tasks.values():
        if task.cancelled_by and task.phase not in SETTLED:
            return pipeline.cancel(board, task, f"{task.cancelled_by} asked for that.")
    return []


def _drop_the_rest(board: Board) -> list[Event]:
    reason = "The session was cancelled." if board.session.cancelled_by else "A task that it needs was not merged."
    for task in board.tasks.values():
        if task.phase not in SETTLED:
            return pipeline.cancel(board, task, reason)
    return []


def work_of(item: waiting.AwaitLearning | Event) -> str | None:
    match item:
        case waiting.AwaitLearning() | LearningEnded(cause="time" | "absent"):
            return "the wait for memory"
    return None


DECIDER: Decider[Board, waiting.AwaitLearning] = Decider(Board(), evolve, decide, waiting.due, work_of)
