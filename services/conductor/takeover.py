"""A task is taken from a coder that is silent or that the guardian rolls back, and given to the other model."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import Takeover, WorkspaceReleased
from wakeline.contracts.guardian import SteeringIssued
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.schedule import assign
from wakeline.services.conductor.state.board import Board
from wakeline.services.conductor.state.task import TrackedTask

MAX_SILENCES = 3


def take_over(board: Board, task: TrackedTask) -> list[Event]:
    if (alarm := task.alarm) is None:
        return []
    retired = tuple(task.coders)
    if isinstance(alarm, SteeringIssued):
        # A step that is under way is paid for, so its result is recorded first.
        if any(agent_id in board.session.open_steps for agent_id in retired):
            return []
        takeover, tree = Takeover(cause="rollback", retired=retired), alarm.tree or task.base
    elif task.silences >= MAX_SILENCES:
        return pipeline.fail(board, task, f"Its coders went silent {task.silences} times.")
    else:
        takeover, tree = Takeover(cause="stuck", retired=retired), board.session.tree_of(task)
    model = board.session.settings.models.reviewer_of(task.model)
    leaving = [*pipeline.withdraw_gates(board, task), WorkspaceReleased(workspace_id=task.workspace_id)]
    return [*leaving, *assign(board, task, model, tree, takeover)]
