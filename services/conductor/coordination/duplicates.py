"""One piece of work is done once: a task that repeats another is merged into it, or dropped once that is merged."""

from wakeline.contracts.base import Event
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.planner import TaskSpec
from wakeline.services.conductor.coordination.overlaps import similarity
from wakeline.services.conductor.pipeline import cancel
from wakeline.services.conductor.state.board import Board
from wakeline.services.conductor.state.task import TrackedTask

SAME = 0.8


def merge_twin(board: Board, task: TrackedTask) -> list[Event]:
    """Before a task starts. It takes in all that its twin asks for, so a wrong guess loses no work."""
    for twin in board.tasks.values():
        is_free = twin.phase == "pending" and twin.id != task.id and not (twin.inherits or task.inherits)
        if is_free and set(twin.spec.depends_on) <= set(task.spec.depends_on) and similarity(task, twin) >= SAME:
            amended = TaskAmended(task_id=task.id, spec=_joined(task.spec, twin.spec), reason=f"It takes in {twin.id}.")
            return [amended, *drop(board, twin, task, f"It repeats {task.id}, which now does the work of both.")]
    return []


def drop(board: Board, duplicate: TrackedTask, kept: TrackedTask, reason: str) -> list[Event]:
    events = cancel(board, duplicate, reason, duplicate_of=kept.id)
    for task in board.tasks.values():
        if duplicate.id in task.spec.depends_on and task.phase not in SETTLED:
            needs = dict.fromkeys(kept.id if name == duplicate.id else name for name in task.spec.depends_on)
            spec = task.spec.model_copy(update={"depends_on": tuple(needs)})
            events.append(
                TaskAmended(task_id=task.id, spec=spec, reason=f"{kept.id} takes the place of {duplicate.id}.")
            )
    return events


def _joined(kept: TaskSpec, twin: TaskSpec) -> TaskSpec:
    lists = ("acceptance", "files", "must_pass")
    joined = {name: tuple(dict.fromkeys((*getattr(kept, name), *getattr(twin, name)))) for name in lists}
    also = f"\n\nThis task also covers {twin.id}, {twin.title}:\n{twin.description}"
    return kept.model_copy(update={**joined, "description": kept.description + also})
