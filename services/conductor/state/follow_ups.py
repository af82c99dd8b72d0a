"""What the board keeps of a delivery, so that a follow-up can add to the same commits and branch."""

from dataclasses import replace

from wakeline.contracts.conductor import DeliveryRequested, PlanRequested
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import BaseMoved, FollowUpRequested, SessionForked
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.conductor.state.board import Board, Branch


def evolve_follow_ups(board: Board, envelope: Envelope) -> Board:
    match event := envelope.event:
        case DeliveryRequested():
            now = int(envelope.time.timestamp())
            dated = tuple(each.model_copy(update={"seconds": each.seconds or now}) for each in event.commits)
            return replace(board, dated=dated)
        case BranchDelivered():
            tips = (*(board.extends.tips if board.extends else ()), *event.commits[-1:])
            return replace(board, delivered=Branch(event.branch, board.dated, tips))
        case SessionForked():
            return replace(board, extends=None)
        case BaseMoved():
            return replace(board, delivered=None)
        case FollowUpRequested() if branch := board.delivered:
            commits = (*branch.commits, *board.commits[len(branch.commits) :])
            return replace(board, commits=commits, extends=branch, follow_up=event)
        case PlanRequested():
            return replace(board, follow_up=None)
        case _:
            return board
