"""When a plan is asked for, and how it gets onto the board."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    CommandsAdopted,
    GateWithdrawn,
    PlanReason,
    PlanRequested,
    TaskCreated,
    WorkspaceReleased,
    WorkspaceRequested,
)
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.workspace import ChecksRequested, ChecksUnderway
from wakeline.services.conductor import corrections, pipeline, plan_gate
from wakeline.services.conductor.outcome import unfinished
from wakeline.services.conductor.state.board import Board, Round
from wakeline.services.kit.suite_output import red_base
from wakeline.services.kit.text import clip


def open_session(board: Board) -> list[Event]:
    """No model is called until the test command is known to start on the base commit."""
    if board.session.brief is None:
        return []
    if board.baseline is None:
        return [board.session.base_check]
    return [] if isinstance(board.baseline, ChecksRequested) else request_plan(board, "goal")


def settle_round(board: Board, current: Round) -> list[Event]:
    plan, answer = current.plan, current.answer
    close = WorkspaceReleased(workspace_id=current.request.workspace_id)
    if plan is None:
        return []
    if not isinstance(plan, PlanSubmitted) or not plan.tasks:
        return [close]
    if not current.shown:
        return _show(board, current, plan) if "plan" in board.session.settings.gates else [close, *_adopt(board, plan)]
    if answer is None:
        is_outdated = red_base(board.session) and not current.saw_base
        return [
            GateWithdrawn(gate_id=gate.gate_id)
            for gate in board.session.gates.values()
            if gate.kind == "plan" and is_outdated
        ]
    if answer.approved:
        corrected = (
            [corrections.approved(board, current.correction)] if current.correction and not answer.automatic else []
        )
        return [close, *corrected, *_adopt(board, plan)]
    if not answer.comment.strip():
        return [close]
    if not board.session.settings.model_plans:
        # No model plans, so the person's words join those of the one task.
        wanted = f"{current.request.feedback or board.session.start.goal}\n\n{answer.comment}"
        return [close, *request_plan(board, current.request.reason, wanted)]
    titles = "\n".join(f"- {spec.id}: {spec.title}. {spec.description}" for spec in plan.tasks)
    return [close, *request_plan(board, "rejected", titles)]


def _show(board: Board, current: Round, plan: PlanSubmitted) -> list[Event]:
    """A session that will stop at the gate first lets the base's tests end, since the gate should tell of them."""
    settings = board.session.settings
    if isinstance(board.baseline, ChecksUnderway) and not (settings.attended or settings.auto_approve):
        return []
    return [plan_gate.gate(board, current, plan)]


def replan(board: Board) -> list[Event]:
    """With nothing left to run: a new plan in place of the tasks that failed."""
    settings, left = board.session.settings, unfinished(board)
    used = sum(each.request.reason == "task_failed" for each in board.rounds)
    if not settings.model_plans or used >= settings.limits.replans or not board.rounds[-1].adopted:
        return []
    if not any(task.phase == "failed" for task in left) or any(task.cancelled_by for task in left):
        return []
    accounts = (f"{task.id} ({task.phase}): {task.spec.description}\n{task.note}".strip() for task in left)
    return request_plan(board, "task_failed", "\n\n".join(accounts))


def request_plan(board: Board, reason: PlanReason, feedback: str = "") -> list[Event]:
    number = len(board.rounds) + 1
    workspace_id = f"plan-{number}"
    request = PlanRequested(
        round=number, reason=reason, feedback=clip(feedback, 50_000), board=board.entries(), workspace_id=workspace_id
    )
    return [WorkspaceRequested(workspace_id=workspace_id, task_id=None, tree=board.session.head), request]


def _adopt(board: Board, plan: PlanSubmitted) -> list[Event]:
    waiting = [task for task in board.tasks.values() if task.phase == "pending"]
    return [
        *([CommandsAdopted(test=plan.test, setup=plan.setup)] if plan.test and not board.session.commands.test else []),
        *(event for task in waiting for event in pipeline.cancel(board, task, "A new plan replaced it.")),
        *(TaskCreated(task_id=spec.id, spec=spec, round=plan.round) for spec in plan.tasks),
    ]
