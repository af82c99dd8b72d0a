"""Sessions that change no file: the check of someone's branch, a question about the code, and a request to route."""

from wakeline.contracts.base import Event
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.conductor import WorkspaceReleased
from wakeline.contracts.planner import PlanAbandoned, QuestionAnswered
from wakeline.contracts.repository import Candidate
from wakeline.contracts.session import SessionEnded
from wakeline.services.conductor import outcome
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.planning import request_plan

NO_REVIEWER = "No model reviewed this. Code that special-cases its tests passes every experiment, so read the diff."


def check_branch(board: Board, candidate: Candidate) -> list[Event]:
    """No model is called, and nothing is delivered."""
    if board.session.brief is None:
        return []
    if board.baseline is None:
        return [board.session.base_check]
    if candidate.work_of:
        return [_tested(board.session.base_test, candidate)] if board.session.base_result else []
    if board.verdict is None:
        return outcome.ask_for_verdict(board)
    return [outcome.judged(board, candidate.commit, None, notes=[NO_REVIEWER])]


def _tested(test: CommandResult | None, candidate: Candidate) -> SessionEnded:
    if test is None:
        return SessionEnded(outcome="refused", reasons=("no test command was found; name one with --test",))
    subject, work = f"The tests of {candidate.name}", f"the work of session {candidate.work_of}"
    if test.cannot_run or test.no_tests:
        why = test.cannot_run or "the runner found no test"
        return SessionEnded(outcome="failed", reasons=(f"{subject} did not run on {work}: {why.rstrip('.')}.",))
    return SessionEnded(
        outcome="verified" if test.passed else "failed",
        reasons=(f"{subject} {'pass' if test.passed else 'fail'} on {work}.",),
        failing_tests=test.failing,
        failure_messages=test.messages,
    )


def route_or_answer(board: Board) -> list[Event]:
    session = board.session
    if session.intent == "research":
        return _research(board)
    if session.routing is None:
        return []
    if session.intent is None:
        return [SessionEnded(outcome="failed", reasons=(f"Nothing was started. {session.routing.reason}",))]
    what = "for the status" if session.intent == "status" else "to resume a session"
    return [SessionEnded(outcome="answered", reasons=(f"This was taken as a request {what}.",))]


def _research(board: Board) -> list[Event]:
    if not board.rounds:
        return request_plan(board, "question") if board.session.brief else []
    current = board.rounds[-1]
    if (result := board.answer or current.plan) is None:
        return []
    if not current.closed:
        return [WorkspaceReleased(workspace_id=current.request.workspace_id)]
    if isinstance(result, PlanAbandoned):
        return [SessionEnded(outcome="failed", reasons=(f"No answer was reached: {result.reason}.",))]
    return [_ending(result)] if isinstance(result, QuestionAnswered) else []


def _ending(answered: QuestionAnswered) -> SessionEnded:
    """The references are evidence. Whether the answer follows from them is a model's word."""
    references = answered.references
    doubts = [f"{each.path}:{each.line} does not check out: {each.fault}." for each in references if each.fault]
    doubts += [] if references else ["The answer names no file and line, so nothing in it was checked."]
    found = [f"{each.path}:{each.line}: {each.text}" for each in references if not each.fault]
    return SessionEnded(
        outcome="unverified" if doubts else "answered",
        reasons=tuple(doubts) or ("Each reference was found in the base commit.",),
        answer="\n\n".join(filter(None, [answered.text, "\n".join(found)])),
    )
