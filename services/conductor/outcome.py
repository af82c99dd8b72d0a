"""How a session ends, and why. Only evidence makes it `verified`."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import DeliveryRequested
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted
from wakeline.contracts.session import Outcome, SessionEnded
from wakeline.contracts.workspace import BranchDelivered, CommandResult
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.naming import branch_name
from wakeline.services.conductor.task import Task
from wakeline.services.kit.text import one_line


def refusal(board: Board) -> SessionEnded | None:
    """A fault in the set-up, found while nothing has been spent."""
    checks = board.checked(board.base)
    failure = board.model_failure
    if board.has_spent:
        return None
    if checks and checks.test and checks.test.cannot_run:
        cause = checks.test.cannot_run.rstrip(".")
        reason = (
            f"the test command `{checks.test.command}` cannot run in the sandbox: {cause}. "
            "Install what it needs, or name another with --test"
        )
    elif failure and failure.kind != "outage" and not board.mid_step:
        reason = f"{failure.model} cannot be used: {failure.error}"
    else:
        return None
    return SessionEnded(outcome="refused", reasons=(reason,))


def conclude(board: Board) -> list[Event]:
    if board.head == board.base:
        return [SessionEnded(outcome="failed", reasons=tuple(_shortfalls(board)) or ("No task changed any file.",))]
    match board.delivery:
        case None:
            branch = branch_name(board.session.start.goal, board.session.started_at)
            return [DeliveryRequested(branch=branch, commits=board.commits)]
        case BranchDelivered() as delivered:
            return [_ending(board, delivered)]
        case _:
            return []


def unfinished(board: Board) -> list[Task]:
    """The tasks that the goal still needs: those of its latest plan that are not merged. A repair is not counted."""
    if any(each.request.reason == "red_suite" for each in board.rounds):
        return []
    latest = max((task.round for task in board.tasks.values()), default=0)
    return [task for task in board.tasks.values() if task.round == latest and task.phase != "done"]


def is_red(test: CommandResult) -> bool:
    return not test.passed and not test.no_tests


def _ending(board: Board, delivered: BranchDelivered) -> SessionEnded:
    checks = board.checked(board.head)
    test = checks.test if checks else None
    done = [task for task in board.tasks.values() if task.phase == "done"]
    weakened = tuple(finding for task in done for finding in task.weakened if finding not in task.excused)[:50]
    shortfalls, doubts = _shortfalls(board), _doubts(board, test, weakened)
    outcome: Outcome = "failed" if shortfalls else "unverified" if doubts else "verified"
    reasons = [*shortfalls, *doubts]
    if test and not reasons:
        passed = f" ({test.counts.get('passed', 0)} passed)" if test.counts else ""
        reasons.append(f"`{test.command}` passes on the delivered commit{passed}.")
    if board.session.settings.edit_mode == "whole":
        reasons.append("No model reviewed the change: in the whole edit mode, the checks are the only judge.")
    return SessionEnded(
        outcome=outcome,
        reasons=tuple(reasons),
        branch=delivered.branch,
        commit=delivered.commits[-1],
        failing_tests=test.failing if test else (),
        weakened=weakened,
    )


def _shortfalls(board: Board) -> list[str]:
    """Why the goal was not reached."""
    left = unfinished(board)
    if board.tasks and not left:
        return []
    if board.session.cancelled_by:
        return [f"{board.session.cancelled_by} cancelled the session."]
    reasons = [f"{task.id} {'failed' if task.phase == 'failed' else 'was cancelled'}. {task.note}" for task in left]
    last = board.rounds[-1]
    if isinstance(last.plan, PlanAbandoned):
        reasons.append(f"The planner made no plan: {last.plan.reason}.")
    elif isinstance(last.plan, PlanSubmitted) and not last.plan.tasks:
        reasons.append(f"The planner sees no other way. {last.plan.summary}")
    elif last.answer and not last.answer.approved:
        reasons.append(f"{last.answer.by} rejected the plan. {last.answer.comment}")
    return [one_line(reason, 400) for reason in reasons]


def _doubts(board: Board, test: CommandResult | None, weakened: tuple[str, ...]) -> list[str]:
    """Why the delivered commit is not shown to work."""
    doubts = [f"The checks were weakened without a person's approval: {finding}" for finding in weakened]
    if not unfinished(board):
        repairs = [task for task in board.tasks.values() if task.round == len(board.rounds) and task.phase != "done"]
        doubts += [one_line(f"The repair {task.id} was not merged. {task.note}", 400) for task in repairs]
    if test is None:
        return ["There is no test command, so nothing was tested. Name one with --test.", *doubts]
    if test.no_tests:
        return [f"`{test.command}` ran no tests.", *doubts]
    if not test.passed:
        ending = "timed out" if test.timed_out else f"exits with {test.exit_code}"
        names = f" Failing: {', '.join(test.failing[:10])}{', ...' * (len(test.failing) > 10)}" if test.failing else ""
        doubts.insert(0, f"`{test.command}` failed at the base commit, and still {ending}.{names}")
        last = board.rounds[-1].plan
        if isinstance(last, PlanSubmitted) and not last.tasks and not unfinished(board):
            doubts.insert(1, one_line(f"The planner judged that to be unrelated to the goal. {last.summary}", 400))
    return doubts
