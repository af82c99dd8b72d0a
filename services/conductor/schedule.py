"""Which task starts next, and when a task is taken from a silent or rolled-back coder and given to another model."""

from typing import get_args

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import Phase, Takeover, TaskAssigned, WorkspaceReleased, WorkspaceRequested
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.planner import Priority
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.coordination.conflicts import merge_duplicate
from wakeline.services.conductor.follow_ups import task_to_continue
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.commit_messages import slug

MAX_SILENCES = 3
AT_FIRST, MAX_STARTING = 8, 4
"""Beyond the first tasks, only so many sandboxes start at once on this machine, or they would hold up agents' steps."""


def ready(board: Board) -> list[TrackedTask]:
    """The pending tasks whose dependencies are merged or inherited: a person's choice, then by priority."""
    done = {task.id for task in board.in_phase("done")}
    alive = done | {task.id for task in board.tasks.values() if task.is_active}
    pending = board.in_phase("pending")
    tasks = [task for task in pending if (alive if task.inherits else done).issuperset(task.spec.depends_on)]
    return sorted(tasks, key=lambda task: (-task.promoted_at, get_args(Priority).index(task.spec.priority)))


def is_held(board: Board, task: TrackedTask) -> bool:
    """The task waits for a person, or for a task that does."""
    awaited = board.unmerged_dependencies(task) if task.phase == "queued" else []
    awaited += [board.tasks[name] for name in task.after if task.phase == "ordered"]
    if any(other.phase not in SETTLED and is_held(board, other) for other in awaited):
        return True
    return bool(board.session.gates_of(task.id) or board.session.pause_of(task.id) or pipeline.is_stalled(task))


def has_room(board: Board, phase: Phase) -> bool:
    """Under the WIP limits. A task that waits for a person takes no room, or it could hold up all the others."""
    limit = next((most for limited, most in board.session.settings.limits.wip.items() if limited == phase), None)
    return limit is None or sum(not is_held(board, task) for task in board.in_phase(phase)) < limit


def assign_next(board: Board) -> list[Event]:
    settings = board.session.settings
    if (task := next((task for task in ready(board) if not is_held(board, task)), None)) is None:
        return []
    running = [each for each in board.tasks.values() if each.is_active and not is_held(board, each)]
    if len(running) >= settings.limits.parallel_tasks or not has_room(board, "coding") or _is_busy(board, running):
        return []
    if earlier := task_to_continue(board, task):
        model = settings.models.coder_in_place_of(earlier.model)
        return assign(board, task, model, board.session.head, continues=earlier.agent_id)
    model = settings.models.coder(board.assignments)
    return merge_duplicate(board, task) or assign(board, task, model, task.inherits or board.session.head)


def _is_busy(board: Board, running: list[TrackedTask]) -> bool:
    session = board.session
    if len(running) < AT_FIRST or session.settings.sandbox in ("kubernetes", "remote") or session.start.is_from_0_1_0:
        return False
    workspaces = (session.workspaces.get(task.workspace_id) for task in running)
    return sum(bool(each and each.requested) for each in workspaces) >= MAX_STARTING


def assign(
    board: Board,
    task: TrackedTask,
    model: str,
    tree: str,
    takeover: Takeover | None = None,
    *,
    continues: str | None = None,
) -> list[Event]:
    workspace_id = f"{board.assignments + 1}-{slug(task.id)}"
    attempt = task.attempt + (takeover is not None)
    assigned = TaskAssigned(
        task_id=task.id,
        agent_id=f"{task.id}.coder{attempt if attempt > 1 else ''}",
        attempt=attempt,
        spec=task.spec,
        model=model,
        workspace_id=workspace_id,
        tree=tree,
        board=tuple(e for e in board.entries() if e.task_id != task.id and e.phase not in ("failed", "cancelled")),
        takeover=takeover,
        continues=continues,
    )
    return [WorkspaceRequested(workspace_id=workspace_id, task_id=task.id, tree=tree), assigned]


def take_over(board: Board, task: TrackedTask) -> list[Event]:
    if (takeover_cause := task.takeover_cause) is None:
        return []
    retired = tuple(task.coders)
    if isinstance(takeover_cause, SteeringIssued):
        # A step that is under way is paid for, so its result is recorded first.
        if any(agent_id in board.session.open_steps for agent_id in retired):
            return []
        takeover, tree = Takeover(cause="rollback", retired=retired), takeover_cause.tree or task.base
    elif task.silences >= MAX_SILENCES:
        return pipeline.fail(board, task, f"Its coders went silent {task.silences} times.")
    else:
        takeover, tree = Takeover(cause="stuck", retired=retired), board.session.tree_of(task)
    model = board.session.settings.models.coder_after(task.model)
    leaving = [*pipeline.withdraw_gates(board, task), WorkspaceReleased(workspace_id=task.workspace_id)]
    return [*leaving, *assign(board, task, model, tree, takeover)]
