"""How a session ends, and why. Only evidence makes it `verified`."""

from collections.abc import Iterator, Sequence

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import DeliveryRequested
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted
from wakeline.contracts.reviewer import NO_PROOF, FinalJudged
from wakeline.contracts.session import Outcome, SessionEnded
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.conductor.naming import branch_name
from wakeline.services.conductor.state.board import Board
from wakeline.services.conductor.state.task import Task
from wakeline.services.kit.text import one_line


def refusal(board: Board) -> SessionEnded | None:
    """A fault in the set-up, found while nothing has been spent."""
    test = board.base_test
    failure = board.model_failure
    if board.has_spent:
        return None
    if test and test.cannot_run:
        cause = test.cannot_run.rstrip(".")
        reason = (
            f"the test command `{test.command}` cannot run in the sandbox: {cause}. "
            "Install the project's dependencies in your checkout or activate its virtualenv, or name another command "
            "with --test. `wakeline doctor --repo DIR` shows more"
        )
    elif failure and failure.kind != "outage" and not board.mid_step:
        reason = f"{failure.model} cannot be used: {failure.error}"
    else:
        return None
    return SessionEnded(outcome="refused", reasons=(reason,))


def conclude(board: Board) -> list[Event]:
    if not board.has_news:
        reasons = _shortfalls(board) or ["No task changed any file."]
        left_out = (*_left_out(board, is_loss=True), *_left_out(board, is_loss=False))
        return [SessionEnded(outcome="failed", reasons=(*reasons, *left_out))]
    match board.delivery:
        case None if earlier := board.extends:
            return [DeliveryRequested(branch=earlier.name, commits=board.commits, extends=earlier.tips)]
        case None:
            branch = branch_name(board.session.start.goal, board.session.started_at)
            return [DeliveryRequested(branch=branch, commits=board.commits)]
        case BranchDelivered() as delivered:
            return [_ending(board, delivered)]
        case _:
            return []


def unfinished(board: Board) -> list[Task]:
    """The tasks that the goal still needs: those of its latest plan that are not merged. A repair is not counted."""
    planned = [task for task in board.tasks.values() if not _is_repair(board, task)]
    latest = max((task.round for task in planned), default=0)
    return [task for task in planned if task.round == latest and not _is_covered(task)]


def _is_covered(task: Task) -> bool:
    return task.phase == "done" or task.duplicate_of is not None


def _is_repair(board: Board, task: Task) -> bool:
    return board.rounds[task.round - 1].request.reason == "red_suite"


def _ending(board: Board, delivered: BranchDelivered) -> SessionEnded:
    verdict = board.verdict
    weakened = tuple(finding for finding in board.weakened if finding not in board.excused)[:50]
    shortfalls = [*_shortfalls(board), *_breakage(verdict)]
    doubts = _doubts(board, verdict, weakened)
    outcome: Outcome = "failed" if shortfalls else "unverified" if doubts else "verified"
    proof = verdict.judgement.proof if verdict else None
    notes = (*_left_out(board, is_loss=False), *_proposals(board), *_renaming(board, delivered))
    return SessionEnded(
        outcome=outcome,
        reasons=(*shortfalls, *doubts, *_evidence(board, verdict), *notes),
        branch=delivered.branch,
        commit=delivered.commits[-1],
        failing_tests=verdict.test.failing if verdict and verdict.test else (),
        weakened=weakened,
        flaky=board.flaky[:50],
        proof=proof or NO_PROOF,
    )


def _renaming(board: Board, delivered: BranchDelivered) -> list[str]:
    if board.extends is None or board.extends.name == delivered.branch:
        return []
    return [
        f"{board.extends.name} has moved or is checked out, so it was left alone. The work is on {delivered.branch}."
    ]


def _breakage(verdict: FinalJudged | None) -> list[str]:
    if verdict is None or verdict.judgement.passed:
        return []
    return [one_line(f"The final checks failed. {' '.join(verdict.judgement.faults)}", 1000)]


def _evidence(board: Board, verdict: FinalJudged | None) -> Iterator[str]:
    settings = board.session.settings
    if verdict and verdict.test:
        test, judgement = verdict.test, verdict.judgement
        if judgement.suite_green:
            times = f" {settings.repeat} times in a row" if settings.repeat > 1 else ""
            count = f" ({test.counts.get('passed', 0)} passed)" if test.counts else ""
            aside = f", but for the quarantined {_names(judgement.quarantined)}" if judgement.quarantined else ""
            yield f"`{test.command}` passes on the delivered commit{times}{count}{aside}."
        if not verdict.had_tests and not test.no_tests:
            yield "Only agent-written tests were run: the base commit had none."
    yield ((verdict and verdict.judgement.proof) or NO_PROOF).sentence
    if board.flaky:
        yield f"Flaky, and blamed on no task: {_names(board.flaky)}."
    if settings.edit_mode == "whole":
        yield "No model reviewed the change: in the whole edit mode, the checks are the only judge."
    elif settings.is_solo:
        yield f"Under the profile {settings.profile_name} no model reviews, so the checks are the only judge."


def _left_out(board: Board, *, is_loss: bool) -> list[str]:
    groups = (group for task in board.tasks.values() if task.phase == "done" for group in task.left_out)
    opening = "These changes could not be delivered" if is_loss else "Left out of the branch"
    lines = (one_line(f"{opening}: {each.names} ({each.reason}).", 1000) for each in groups if each.is_loss == is_loss)
    return list(dict.fromkeys(lines))[:20]


def _proposals(board: Board) -> list[str]:
    return [
        f"Found, and not started: {made.discovery_id}, {one_line(made.title, 200)}" for made in board.proposals()[:20]
    ]


def _names(tests: Sequence[str], most: int = 10) -> str:
    return ", ".join(tests[:most]) + ", and more" * (len(tests) > most)


def _shortfalls(board: Board) -> list[str]:
    """Why the goal was not reached."""
    left = unfinished(board)
    asked = (each for each in board.rounds[-1:] if each.request.reason in ("result_rejected", "follow_up"))
    wants_more = any(not each.adopted for each in asked)
    if board.tasks and not left and not (wants_more and (board.session.cancelled_by or not board.has_news)):
        return []
    if board.session.cancelled_by:
        return [f"{board.session.cancelled_by} cancelled the session."]
    reasons = [f"{task.id} {'failed' if task.phase == 'failed' else 'was cancelled'}. {task.note}" for task in left]
    last = board.rounds[-1]
    if isinstance(last.plan, PlanAbandoned):
        reasons.append(f"The planner made no plan: {last.plan.reason}.")
    elif isinstance(last.plan, PlanSubmitted) and not last.plan.tasks:
        view = "nothing to change" if last.request.reason == "follow_up" else "no other way"
        reasons.append(f"The planner sees {view}. {last.plan.summary}")
    elif last.answer and not last.answer.approved:
        reasons.append(f"{last.answer.by} rejected the plan. {last.answer.comment}")
    return [one_line(reason, 400) for reason in reasons]


def _doubts(board: Board, verdict: FinalJudged | None, weakened: tuple[str, ...]) -> list[str]:
    """Why the delivered commit is not shown to work."""
    repairs = [task for task in board.tasks.values() if _is_repair(board, task) and not _is_covered(task)]
    return [
        *_untested(board, verdict),
        *_left_out(board, is_loss=True),
        *(f"The checks were weakened without a person's approval: {finding}" for finding in weakened),
        *(one_line(f"The repair {task.id} was not merged. {task.note}", 400) for task in repairs),
    ]


def _untested(board: Board, verdict: FinalJudged | None) -> Iterator[str]:
    if verdict is None:
        yield "The session was cancelled before its final checks."
    elif (test := verdict.test) is None:
        yield "There is no test command, so nothing was tested. Name one with --test."
    elif test.no_tests:
        yield f"`{test.command}` ran no tests."
    elif verdict.judgement.passed and not verdict.judgement.suite_green:
        ending = "times out" if test.timed_out else f"exits with {test.exit_code}"
        names = f" Failing: {_names(test.failing, 3)}" if test.failing else ""
        yield f"`{test.command}` {ending} on the delivered commit, for failures that this work did not cause.{names}"
        last = board.rounds[-1]
        if last.request.reason == "red_suite" and isinstance(last.plan, PlanSubmitted) and not last.plan.tasks:
            yield one_line(f"The planner judged that to be unrelated to the goal. {last.plan.summary}", 400)
