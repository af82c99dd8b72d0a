"""When a plan is asked for, and how it gets onto the board."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    ChecksRequested,
    GateOpened,
    PlanReason,
    PlanRequested,
    TaskCreated,
    WorkspaceReleased,
    WorkspaceRequested,
)
from wakeline.contracts.planner import PlanSubmitted
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.board import Board, Round
from wakeline.services.conductor.outcome import is_red, unfinished
from wakeline.services.kit.text import clip


def open_session(board: Board) -> list[Event]:
    """No model is called until the test command is known to start on the base commit."""
    if board.session.brief is None:
        return []
    if board.base not in board.checks:
        return [ChecksRequested(tree=board.base)]
    return [] if isinstance(board.checks[board.base], ChecksRequested) else _request(board, "goal")


def settle_round(board: Board, current: Round) -> list[Event]:
    plan, answer = current.plan, current.answer
    close = WorkspaceReleased(workspace_id=current.request.workspace_id)
    if plan is None:
        return []
    if not isinstance(plan, PlanSubmitted) or not plan.tasks:
        return [close]
    if not current.shown:
        return [_gate(board, plan)]
    if answer is None:
        return []
    if answer.approved:
        waiting = [task for task in board.tasks.values() if task.phase == "pending"]
        dropped = [event for task in waiting for event in pipeline.cancel(board, task, "A new plan replaced it.")]
        return [close, *dropped, *(TaskCreated(task_id=spec.id, spec=spec, round=plan.round) for spec in plan.tasks)]
    if not answer.comment.strip() or board.session.settings.edit_mode == "whole":
        return [close]
    titles = "\n".join(f"- {spec.id}: {spec.title}. {spec.description}" for spec in plan.tasks)
    return [close, *_request(board, "rejected", titles)]


def replan(board: Board) -> list[Event]:
    """With nothing left to run: a new plan for the tasks that failed, or one repair of a red suite."""
    settings = board.session.settings
    reasons = [each.request.reason for each in board.rounds]
    last = board.rounds[-1]
    if settings.edit_mode == "whole" or "red_suite" in reasons or not (last.answer and last.answer.approved):
        return []
    left = unfinished(board)
    failed = [task for task in left if task.phase == "failed"]
    if failed and reasons.count("task_failed") < settings.limits.replans and not any(t.cancelled_by for t in left):
        accounts = (f"{task.id} ({task.phase}): {task.spec.description}\n{task.note}".strip() for task in left)
        return _request(board, "task_failed", "\n\n".join(accounts))
    checks = board.checked(board.head)
    if not left and checks and checks.test and is_red(checks.test):
        return _request(board, "red_suite", f"$ {checks.test.command}\n{checks.test.output}")
    return []


def _request(board: Board, reason: PlanReason, feedback: str = "") -> list[Event]:
    number = len(board.rounds) + 1
    workspace_id = f"plan-{number}"
    request = PlanRequested(
        round=number, reason=reason, feedback=clip(feedback, 50_000), board=board.entries(), workspace_id=workspace_id
    )
    return [WorkspaceRequested(workspace_id=workspace_id, task_id=None, tree=board.head), request]


def _gate(board: Board, plan: PlanSubmitted) -> GateOpened:
    count = f"{len(plan.tasks)} task{'s' * (len(plan.tasks) > 1)}"
    title = f"A new plan: {count}" if board.tasks else f"The plan: {count}"
    return GateOpened(gate_id=f"plan{plan.round}", kind="plan", title=title, text=plan.summary, tasks=plan.tasks)
