"""Which task starts next."""

from typing import get_args

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import TaskAssigned, WorkspaceRequested
from wakeline.contracts.planner import Priority
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.naming import slug
from wakeline.services.conductor.pipeline import is_stalled
from wakeline.services.conductor.task import Task


def ready(board: Board) -> list[Task]:
    """The pending tasks whose dependencies are merged: by priority, then in the plan's order."""
    done = {task.id for task in board.tasks.values() if task.phase == "done"}
    tasks = [task for task in board.tasks.values() if task.phase == "pending" and done.issuperset(task.spec.depends_on)]
    return sorted(tasks, key=lambda task: get_args(Priority).index(task.spec.priority))


def is_held(board: Board, task: Task) -> bool:
    """The task waits for a person."""
    if task.phase == "queued" and any(is_held(board, other) for other in unmerged_dependencies(board, task)):
        return True
    return bool(board.gates_of(task.id) or board.session.pause_of(task.id) or is_stalled(task))


def unmerged_dependencies(board: Board, task: Task) -> list[Task]:
    """A task that has started has some only after a `sync`, while they are merged again."""
    return [board.tasks[name] for name in task.spec.depends_on if board.tasks[name].phase not in ("done", "merging")]


def assign_next(board: Board) -> list[Event]:
    settings = board.session.settings
    running = sum(task.is_active and not is_held(board, task) for task in board.tasks.values())
    task = next((task for task in ready(board) if not is_held(board, task)), None)
    if task is None or running >= settings.limits.parallel_tasks:
        return []
    workspace_id = f"{board.assignments + 1}-{slug(task.id)}"
    assigned = TaskAssigned(
        task_id=task.id,
        agent_id=f"{task.id}.coder{task.attempt if task.attempt > 1 else ''}",
        attempt=task.attempt,
        spec=task.spec,
        model=settings.models.coder(board.assignments),
        workspace_id=workspace_id,
        tree=board.head,
        board=tuple(e for e in board.entries() if e.task_id != task.id and e.phase not in ("failed", "cancelled")),
    )
    return [WorkspaceRequested(workspace_id=workspace_id, task_id=task.id, tree=board.head), assigned]
