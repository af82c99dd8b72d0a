"""What is done about a task that repeats another, and about one whose edits collide with those of another."""

from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import MergeRequested, TaskMoved
from wakeline.contracts.coordination import TaskAmended, TaskOrdered
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.workspace import MergePrepared
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.coordination.overlaps import SIMILAR, similarity
from wakeline.services.conductor.tracked_task import TrackedTask

SAME = 0.8


def merge_duplicate(board: Board, task: TrackedTask) -> list[Event]:
    """Before a task starts, it takes on all that a pending duplicate asks for, so a wrong guess loses no work."""
    for duplicate in board.in_phase("pending"):
        is_free = duplicate.id != task.id and not (duplicate.inherits or task.inherits)
        is_ready = set(duplicate.spec.depends_on) <= set(task.spec.depends_on)
        if is_free and is_ready and similarity(task, duplicate) >= SAME:
            spec, reason = _joined(task.spec, duplicate.spec), f"It repeats {task.id}, which now does the work of both."
            amended = TaskAmended(task_id=task.id, spec=spec, reason=f"It takes in {duplicate.id}.")
            return [amended, *_drop_duplicate(board, duplicate, task, reason)]
    return []


def _drop_duplicate(board: Board, duplicate: TrackedTask, kept: TrackedTask, reason: str) -> list[Event]:
    events = pipeline.cancel(board, duplicate, reason, duplicate_of=kept.id)
    for task in board.tasks.values():
        if duplicate.id in task.spec.depends_on and task.phase not in SETTLED:
            needs = dict.fromkeys(kept.id if name == duplicate.id else name for name in task.spec.depends_on)
            spec = task.spec.model_copy(update={"depends_on": tuple(needs)})
            events.append(
                TaskAmended(task_id=task.id, spec=spec, reason=f"{kept.id} takes the place of {duplicate.id}.")
            )
    return events


def _joined(kept: TaskSpec, duplicate: TaskSpec) -> TaskSpec:
    lists = ("acceptance", "files", "must_pass")
    joined = {name: tuple(dict.fromkeys((*getattr(kept, name), *getattr(duplicate, name)))) for name in lists}
    also = f"\n\nThis task also covers {duplicate.id}, {duplicate.title}:\n{duplicate.description}"
    return kept.model_copy(update={**joined, "description": kept.description + also})


def order(board: Board, task: TrackedTask) -> list[Event]:
    """A submitted task that collides with one ahead of it waits, so that it meets the conflict before any review."""
    if task.phase == "ordered":
        return _merge_after_wait(board, task)
    if not isinstance(task.result, TaskSubmitted) or task.stop or board.unmerged_dependencies(task):
        return []
    ahead = (other for other in board.tasks.values() if _is_ahead(board, other, task))
    clashes = {other.id: paths for other in ahead if (paths := task.edited.collisions(other.edited))}
    if not clashes:
        return []
    paths = sorted({path for paths in clashes.values() for path in paths})
    return [
        TaskMoved(task_id=task.id, phase="ordered"),
        TaskOrdered(task_id=task.id, after=tuple(clashes), paths=tuple(paths[:50])),
    ]


def _is_ahead(board: Board, other: TrackedTask, task: TrackedTask) -> bool:
    """Whether `task` may have to wait for `other`. A task that is itself waiting never counts, so no cycle forms."""
    if other.phase == "done":
        return other.queued_at > task.based_at
    return other.is_active and other.phase not in ("coding", "ordered") and not board.unmerged_dependencies(other)


def _merge_after_wait(board: Board, task: TrackedTask) -> list[Event]:
    ahead = [board.tasks[name] for name in task.after]
    if any(other.phase not in SETTLED for other in ahead):
        return []
    if not task.onto:
        head = board.session.head
        return [MergeRequested(task_id=task.id, attempt=task.attempt, base=task.base, head=head, tree=task.tree)]
    if not isinstance(merge := task.result, MergePrepared):
        return []
    if merge.conflicts:
        return pipeline.return_conflict(board, task, merge)
    duplicate = next((other for other in ahead if other.phase == "done" and similarity(task, other) >= SIMILAR), None)
    if duplicate and merge.tree == merge.head:
        return _drop_duplicate(board, task, duplicate, f"{duplicate.id} has already made the same change.")
    return pipeline.check(board, task)
