"""A session that only judges someone's branch. No model is called, and nothing is delivered."""

from wakeline.contracts.base import Event
from wakeline.contracts.repository import Candidate
from wakeline.services.conductor import evidence, outcome
from wakeline.services.conductor.state.board import Board

NO_REVIEWER = "No model reviewed this. Code that special-cases its tests passes every experiment, so read the diff."


def advance(board: Board, candidate: Candidate) -> list[Event]:
    if board.session.brief is None:
        return []
    if board.baseline is None:
        return [board.session.base_check]
    if board.verdict is None:
        return evidence.ask_for_verdict(board)
    return [outcome.judged(board, candidate.commit, None, notes=[NO_REVIEWER])]
