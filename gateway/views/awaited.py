"""What a stopped session waits for, whether an action has taken that away, and which tasks go with a dropped one."""

from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.gateway import SessionView, TaskView
from wakeline.contracts.model.task import SETTLED
from wakeline.gateway.views.standing import STOPPED

_REVIEWS = ("peer_review", "planner_review")


def is_stopped(session: SessionView) -> bool:
    return session.status in ("waiting", "interrupted")


def paused_tasks(session: SessionView) -> list[str]:
    """Those that a person has paused on their own, which a resume leaves so."""
    paused = {pause.task_id for pause in session.pauses if pause.cause == "pause"}
    return [task.task_id for task in _wanted(session) if task.task_id in paused]


def wanted_gates(session: SessionView) -> list[GateOpened]:
    """A cancelled task's gate stays open until the session runs again, but needs no answer."""
    return [gate for gate in session.gates if gate.task_id in _scopes(session)]


def awaited(session: SessionView) -> list[str]:
    """A sentence for each thing that only a person can settle. A task's own pause counts if it holds all the work."""
    wanted, stop, scopes = _wanted(session), session.suspension, _scopes(session)
    gates = [f"It waits for an answer: {gate.title}" for gate in wanted_gates(session)]
    pauses = [p.reason for p in session.pauses if p.task_id in scopes and not (p.task_id and p.cause == "pause")]
    is_in_review = any(task.phase in _REVIEWS for task in wanted)
    has_fault = stop and (stop.cause in ("failure", "checks") or (stop.cause == "review" and is_in_review))
    return [*gates, *pauses, *([stop.reason] if stop and has_fault else []), *filter(None, [all_paused(session)])]


def all_paused(session: SessionView) -> str | None:
    """Says so, if every task that is left is paused or waits for another."""
    paused = paused_tasks(session)
    if not paused or any(task.task_id not in paused and not task.blocked_by for task in _wanted(session)):
        return None
    which = f"{paused[0]} is" if len(paused) == 1 else f"{', '.join(paused)} are"
    return f"{which} paused, and no other task can run. Resume a paused task to go on."


def why_stopped(session: SessionView) -> str | None:
    """The reason as it stands now, since the one that was recorded may have been settled. None if there was none."""
    if (stop := session.suspension) is None:
        return None
    left = awaited(session)
    if left == [all_paused(session)]:
        return left[0]
    if not left and stop.cause in ("gate", "question", "pause"):
        return "It has what it waited for, but is not running yet."
    return stop.reason


def is_released(before: SessionView, after: SessionView) -> bool:
    """Whether an action settled something, and nothing but other tasks' gates is left. Those hold only their tasks."""
    left, is_unpaused = awaited(after), bool(set(paused_tasks(before)) - set(paused_tasks(after)))
    is_free = len(left) == sum(gate.task_id is not None for gate in wanted_gates(after))
    return is_free and (len(left) < len(awaited(before)) or is_unpaused)


def is_stranded(session: SessionView) -> bool:
    """It does not move until a person acts, and has no open gate to say so."""
    if session.is_closing:
        return is_stopped(session)
    return session.label in STOPPED and not session.gates


def dropped_with(session: SessionView, task_id: str | None) -> list[TaskView]:
    """The unfinished tasks that need this one, directly or through others, and so can never be merged without it."""
    gone, others = {task_id}, _wanted(session)
    while more := {task.task_id for task in others if gone.intersection(task.depends_on)} - gone:
        gone |= more
    return [task for task in others if task.task_id in gone and task.task_id != task_id]


def also_drops(session: SessionView, task_id: str | None) -> str:
    """A sentence that names those tasks. Empty if there are none."""
    names = [f"{task.task_id} ({task.title})" for task in dropped_with(session, task_id)]
    return f"That also drops {', '.join(names)}, which cannot be merged without {task_id}." if names else ""


def _scopes(session: SessionView) -> set[str | None]:
    return {None, *(task.task_id for task in _wanted(session))}


def _wanted(session: SessionView) -> list[TaskView]:
    return [task for task in session.tasks if task.phase not in SETTLED and not task.cancelled_by]
