"""A task whose changes collide with those of a task ahead of it waits, and meets the conflict before any review."""

from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import MergeRequested, TaskMoved
from wakeline.contracts.coordination import TaskOrdered
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.workspace import MergePrepared
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.coordination import duplicates
from wakeline.services.conductor.coordination.overlaps import SIMILAR, similarity
from wakeline.services.conductor.state.board import Board
from wakeline.services.conductor.state.task import TrackedTask


def order(board: Board, task: TrackedTask) -> list[Event]:
    if task.phase == "ordered":
        return _catch_up(board, task)
    if not isinstance(task.news, TaskSubmitted) or board.unmerged_dependencies(task):
        return []
    ahead = (other for other in board.tasks.values() if _is_ahead(board, other, task))
    clashes = {other.id: paths for other in ahead if (paths := task.footprint.collisions(other.footprint))}
    if not clashes:
        return []
    paths = sorted({path for paths in clashes.values() for path in paths})
    return [
        TaskMoved(task_id=task.id, phase="ordered"),
        TaskOrdered(task_id=task.id, after=tuple(clashes), paths=tuple(paths[:50])),
    ]


def _is_ahead(board: Board, other: TrackedTask, task: TrackedTask) -> bool:
    """Waiting only for a task that waits for no other keeps the order free of cycles."""
    if other.phase == "done":
        return other.queued_at > task.based_at
    return other.is_active and other.phase not in ("coding", "ordered") and not board.unmerged_dependencies(other)


def _catch_up(board: Board, task: TrackedTask) -> list[Event]:
    ahead = [board.tasks[name] for name in task.after]
    if any(other.phase not in SETTLED for other in ahead):
        return []
    if not task.onto:
        return [
            MergeRequested(
                task_id=task.id, attempt=task.attempt, base=task.base, head=board.session.head, tree=task.tree
            )
        ]
    if not isinstance(merge := task.news, MergePrepared):
        return []
    if merge.conflicts:
        return pipeline.return_conflict(board, task, merge)
    twin = next((other for other in ahead if other.phase == "done" and similarity(task, other) >= SIMILAR), None)
    if twin and merge.tree == merge.head:
        return duplicates.drop(board, task, twin, f"{twin.id} has already made the same change.")
    return pipeline.check(board, task)
