"""From the last merge to the delivery: the whole suite, one round of repair if it fails, and the final gate."""

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.reviewer import FinalJudged
from wakeline.contracts.session import SessionEnded
from wakeline.services.conductor import counterexamples, outcome, waiting
from wakeline.services.conductor.board import Board, Final
from wakeline.services.conductor.follow_ups import new_evidence, new_judgement
from wakeline.services.conductor.gate_concerns import with_concerns
from wakeline.services.conductor.pipeline import gate_flags
from wakeline.services.conductor.planning import request_plan


def close(board: Board) -> list[Event]:
    if not board.has_changes:
        return outcome.conclude(board)
    if unread := board.session.messages_for(None)[board.messages_read :]:
        wanted = "\n\n".join(message.text for message in unread)
        return [*board.withdrawals(), *request_plan(board, "follow_up", wanted)]
    if board.final is None and board.rejection:
        return request_plan(board, "result_rejected", board.rejection)
    if board.final is None or (verdict := board.verdict) is None:
        return outcome.ask_for_verdict(board)
    if _needs_repair(board, verdict):
        return request_plan(board, "red_suite", verdict.judgement.summary)
    if (failing := verdict.judgement.counterexamples) and not outcome.unfinished(board):
        waiver = counterexamples.gate(board, None, failing, "No task is left to mend it.", verdict.judgement.summary)
        return waiting.suspend(board) if board.session.gates else [waiver]
    return _ask_a_person(board, board.final, verdict)


def conclude(board: Board) -> list[Event]:
    """Work that a person gave up on at the final gate is delivered, but never as a success."""
    final, by = board.final, board.session.cancelled_by
    is_given_up = by and final and final.shown and not (final.answer and final.answer.approved)
    match events := outcome.conclude(board):
        case [SessionEnded() as ending] if is_given_up and ending.outcome != "failed":
            reasons = (f"{by} cancelled the session at its final gate.", *ending.reasons)
            return [ending.model_copy(update={"outcome": "failed", "reasons": reasons})]
    return events


def _needs_repair(board: Board, verdict: FinalJudged) -> bool:
    has_been_tried = any(each.request.reason == "red_suite" for each in board.rounds)
    can_plan = board.session.settings.model_plans and not outcome.unfinished(board)
    return (verdict.is_red or not verdict.judgement.passed) and can_plan and not has_been_tried


def _ask_a_person(board: Board, final: Final, verdict: FinalJudged) -> list[Event]:
    if not final.shown:
        return [_gate(board, verdict)] if "final" in board.session.settings.gates else outcome.conclude(board)
    if (answer := final.answer) is None:
        return waiting.suspend(board)
    if answer.approved:
        return outcome.conclude(board)
    if answer.comment.strip():
        return request_plan(board, "result_rejected", answer.comment)
    return [SessionEnded(outcome="failed", reasons=(f"{answer.by} turned the change down. It stays in the log.",))]


def _gate(board: Board, verdict: FinalJudged) -> GateOpened:
    session, judgement = board.session, new_judgement(board, verdict)
    found = new_evidence(board, outcome.session_evidence(board))
    commits = len(session.commits) - len(session.extends.commits if session.extends else ())
    tasks = "\n".join(
        f"{task.id} ({task.phase}): {task.spec.title}" for task in board.tasks.values() if session.is_new(task)
    )
    claims = "\n".join([*found.lines, *found.remarks] if found else [])
    gate = GateOpened(
        gate_id=f"final{board.finals_shown + 1}",
        kind="final",
        title=f"Deliver {commits} commit{'s' * (commits > 1)}",
        text=f"{tasks}\n\n{claims}\n\n{judgement.summary}",
        diff=judgement.diff,
        flags=(*gate_flags(found, judgement), *outcome.lost_files(board), *counterexamples.waivers(board)),
        evidence=found,
    )
    return with_concerns(gate, session)
