"""When a plan is asked for, what its gate shows a person, and how its tasks get onto the board."""

from collections.abc import Iterator
from itertools import takewhile

from wakeline.contracts import conductor
from wakeline.contracts.base import Event
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.workspace import ChecksRequested, ChecksUnderway
from wakeline.services.conductor import corrections, pipeline
from wakeline.services.conductor.board import Board, Round
from wakeline.services.conductor.gate_concerns import with_concerns
from wakeline.services.conductor.outcome import unfinished
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.suite_output import advice_on, red_base, without_passes

MAX_FAILURES_SHOWN = 4
MAX_OUTPUT_CHARS = 4000
NOTHING_RUNS = "No test is known to run at the base commit. If its environment is the cause, mend that first."
CORRECTS = "Approving this plan also changes the commands that judge the work. They must check no less than before."


def open_session(board: Board) -> list[Event]:
    """No model is called until the test command is known to start on the base commit."""
    if board.session.brief is None:
        return []
    if board.baseline is None:
        return [board.session.base_check]
    return [] if isinstance(board.baseline, ChecksRequested) else request_plan(board, "goal")


def settle_round(board: Board, current: Round) -> list[Event]:
    plan, answer = current.plan, current.answer
    close = conductor.WorkspaceReleased(workspace_id=current.request.workspace_id)
    if plan is None:
        return []
    if not isinstance(plan, PlanSubmitted) or not plan.tasks:
        return [close]
    if not current.shown:
        return _show(board, current, plan) if "plan" in board.session.settings.gates else [close, *_adopt(board, plan)]
    if answer is None:
        is_outdated = red_base(board.session) and not current.saw_base
        return board.withdrawals("plan") if is_outdated else []
    if answer.approved:
        correction = None if answer.automatic else current.correction
        corrected = [corrections.approved(board, correction)] if correction else []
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
    return [with_concerns(_plan_gate(board, current, plan), board.session)]


def replan(board: Board) -> list[Event]:
    """With nothing left to run: a new plan in place of the tasks that failed. After a stop, a person decides."""
    settings, left = board.session.settings, unfinished(board)
    own = takewhile(lambda each: each.request.reason != "follow_up", reversed(board.rounds))
    used = sum(each.request.reason == "task_failed" for each in own)
    if not settings.model_plans or used >= settings.limits.replans or not board.rounds[-1].adopted:
        return []
    if not any(task.phase == "failed" for task in left) or any(task.cancelled_by or task.stop for task in left):
        return []
    accounts = (f"{task.id} ({task.phase}): {task.spec.description}\n{task.note}".strip() for task in left)
    return request_plan(board, "task_failed", "\n\n".join(accounts))


def request_plan(board: Board, reason: conductor.PlanReason, feedback: str = "") -> list[Event]:
    number = len(board.rounds) + 1
    workspace_id = f"plan-{number}"
    request = conductor.PlanRequested(
        round=number,
        reason=reason,
        feedback=clip_output(feedback, 50_000),
        board=board.entries(),
        workspace_id=workspace_id,
    )
    return [conductor.WorkspaceRequested(workspace_id=workspace_id, task_id=None, tree=board.session.head), request]


def _adopt(board: Board, plan: PlanSubmitted) -> list[Event]:
    waiting = board.in_phase("pending")
    return [
        *(
            [conductor.CommandsAdopted(test=plan.test, setup=plan.setup)]
            if plan.test and not board.session.commands.test
            else []
        ),
        *(event for task in waiting for event in pipeline.cancel(board, task, "A new plan replaced it.")),
        *(conductor.TaskCreated(task_id=spec.id, spec=spec, round=plan.round) for spec in plan.tasks),
    ]


def _plan_gate(board: Board, current: Round, plan: PlanSubmitted) -> conductor.GateOpened:
    count, red = f"{len(plan.tasks)} task{'s' * (len(plan.tasks) > 1)}", red_base(board.session)
    flags = [NOTHING_RUNS] if red and not (red.counts or {}).get("passed") else []
    title = f"A new plan: {count}" if board.tasks else f"The plan: {count}"
    return conductor.GateOpened(
        gate_id=f"plan{plan.round}" + (f".{current.showings + 1}" if current.showings else ""),
        kind="plan",
        title=f"{title}, and a correction of the commands" if current.correction else title,
        text="\n\n".join(filter(None, _paragraphs(board, current, plan))),
        tasks=plan.tasks,
        flags=(*flags, *([CORRECTS] if current.correction else [])),
    )


def _paragraphs(board: Board, current: Round, plan: PlanSubmitted) -> Iterator[str]:
    session = board.session
    yield plan.summary
    if plan.test and session.commands.test is None:
        yield f"Test command: {plan.test}" + (f"\nSet-up command: {plan.setup}" if plan.setup else "")
    surroundings = session.base_result.surroundings if session.base_result else ()
    yield "\n".join([*(session.brief.reasons if session.brief else ()), *surroundings])
    red = red_base(session)
    failed = [part for part in red.each_part if not (part.passed or part.no_tests)] if red else []
    for part in failed[:MAX_FAILURES_SHOWN]:
        yield f"{part.title} fails at the base, before any change.{part.never_ran} {advice_on(part)}"
        yield clip_output(without_passes(part.report).strip(), MAX_OUTPUT_CHARS // len(failed[:MAX_FAILURES_SHOWN]))
    if current.correction:
        yield "\n  ".join(["The planner proposes to correct the commands:", *corrections.in_words(current.correction)])
