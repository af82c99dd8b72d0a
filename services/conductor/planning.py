"""When a plan is asked for, and how it gets onto the board."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    CommandsAdopted,
    GateOpened,
    PlanReason,
    PlanRequested,
    TaskCreated,
    WorkspaceReleased,
    WorkspaceRequested,
)
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.workspace import ChecksRequested, CommandResult
from wakeline.services.conductor import pipeline
from wakeline.services.conductor.outcome import unfinished
from wakeline.services.conductor.state.board import Board, Round
from wakeline.services.kit.text import clip


def open_session(board: Board) -> list[Event]:
    """No model is called until the test command is known to start on the base commit."""
    if board.session.brief is None:
        return []
    if board.baseline is None:
        return [baseline_request(board)]
    return [] if isinstance(board.baseline, ChecksRequested) else request_plan(board, "goal")


def baseline_request(board: Board) -> ChecksRequested:
    return ChecksRequested.of(tree=board.base, test=board.session.commands.test, lint=board.session.commands.lint)


def settle_round(board: Board, current: Round) -> list[Event]:
    plan, answer = current.plan, current.answer
    close = WorkspaceReleased(workspace_id=current.request.workspace_id)
    if plan is None:
        return []
    if not isinstance(plan, PlanSubmitted) or not plan.tasks:
        return [close]
    if not current.shown:
        return [_gate(board, plan)] if "plan" in board.session.settings.gates else [close, *_adopt(board, plan)]
    if answer is None:
        return []
    if answer.approved:
        return [close, *_adopt(board, plan)]
    if not answer.comment.strip() or board.session.settings.is_solo:
        return [close]
    titles = "\n".join(f"- {spec.id}: {spec.title}. {spec.description}" for spec in plan.tasks)
    return [close, *request_plan(board, "rejected", titles)]


def replan(board: Board) -> list[Event]:
    """With nothing left to run: a new plan in place of the tasks that failed."""
    settings, left = board.session.settings, unfinished(board)
    used = sum(each.request.reason == "task_failed" for each in board.rounds)
    if settings.is_solo or used >= settings.limits.replans or not board.rounds[-1].adopted:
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
    return [WorkspaceRequested(workspace_id=workspace_id, task_id=None, tree=board.head), request]


def _adopt(board: Board, plan: PlanSubmitted) -> list[Event]:
    waiting = [task for task in board.tasks.values() if task.phase == "pending"]
    return [
        *([CommandsAdopted(test=plan.test, setup=plan.setup)] if plan.test else []),
        *(event for task in waiting for event in pipeline.cancel(board, task, "A new plan replaced it.")),
        *(TaskCreated(task_id=spec.id, spec=spec, round=plan.round) for spec in plan.tasks),
    ]


def _gate(board: Board, plan: PlanSubmitted) -> GateOpened:
    count = f"{len(plan.tasks)} task{'s' * (len(plan.tasks) > 1)}"
    text, flags = [plan.summary], []
    if plan.test:
        text.append(f"Test command: {plan.test}" + (f"\nSet-up command: {plan.setup}" if plan.setup else ""))
    test = board.base_test
    if test and not test.passed and not test.no_tests and not _some_test_ran(test):
        flags.append("No test is known to run at the base commit. If its environment is the cause, mend that first.")
        text.append(f"$ {test.command}\n{clip(test.output, 4000)}")
    return GateOpened(
        gate_id=f"plan{plan.round}",
        kind="plan",
        title=f"A new plan: {count}" if board.tasks else f"The plan: {count}",
        text="\n\n".join(filter(None, text)),
        tasks=plan.tasks,
        flags=tuple(flags),
    )


def _some_test_ran(test: CommandResult) -> bool:
    return bool(test.counts and test.counts.get("passed"))
