"""The short wait for memory between a session's outcome and its end. The outcome is recorded first, so it stands."""

from dataclasses import dataclass

from wakeline.contracts.base import Event
from wakeline.contracts.memory import LearningAwaited
from wakeline.contracts.session import SessionEnded
from wakeline.services.conductor.state.board import Board


@dataclass(frozen=True)
class AwaitLearning:
    seconds: float


def first(board: Board, decided: list[Event]) -> list[Event]:
    """What was decided, with a wait in place of an ending that memory may learn from."""
    match decided:
        case [SessionEnded() as ending] if board.assignments and not board.session.cancelled_by:
            memory = board.session.settings.memory
            return [LearningAwaited(ending=ending, seconds=memory.learn_seconds)] if memory else decided
    return decided


def end(board: Board, closing: LearningAwaited) -> list[Event]:
    return [] if due(board) else [closing.ending]


def due(board: Board) -> list[AwaitLearning]:
    if board.closing is None or board.has_learnt or board.session.ending or board.session.cancelled_by:
        return []
    return [AwaitLearning(board.closing.seconds)]
