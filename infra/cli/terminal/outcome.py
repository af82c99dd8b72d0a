"""The result of a command that ran a session: in words, as JSON, and as an exit code."""

from collections.abc import Sequence
from typing import Any

from wakeline.cli.terminal import board
from wakeline.cli.terminal.gates import show_concerns, show_expectations
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts.gateway import NextStep, SessionSummary, SessionView
from wakeline.gateway.views.awaited import why_stopped
from wakeline.gateway.views.next_steps import is_uploaded, next_steps
from wakeline.gateway.views.session import interrupted
from wakeline.gateway.views.wording import (
    comment_lines,
    counted,
    decision_line,
    how_far,
    spaced,
    untold_concerns,
    what_is_missing,
)

EXIT_CODES = {"verified": 0, "answered": 0, "failed": 1, "refused": 2, "waiting": 3, "unverified": 4}
NAMES_SHOWN = 10
CLAIM_STYLES = {"holds": "green", "missing": "red", "accepted": "yellow", "not claimed": "dim"}


def report(session: SessionView, trouble: str | None, *, as_json: bool) -> int:
    screen = Screen()
    if session.status == "running":
        session = interrupted(session)
    summary = result(session)
    if trouble and session.status == "interrupted":
        summary["reasons"] = [trouble]
    if as_json:
        screen.json(summary)
    if summary["outcome"] == "refused":
        complain(" ".join(summary["reasons"]))
    elif not as_json:
        screen.note("")
        describe(screen, session, trouble)
        if closed := len(session.closed_concerns):
            screen.result(f"{counted(closed, 'earlier concern')}, now closed: see `wakeline status`", "dim")
        if not (session.repository and session.repository.candidate):
            screen.result(board.spending(session.spend), "dim")
    elif trouble and session.status == "interrupted":
        complain(trouble)
    return EXIT_CODES[summary["outcome"]]


def headline(session: SessionSummary) -> dict[str, Any]:
    unfinished = "waiting" if session.status in ("waiting", "interrupted") else None
    return {
        "session_id": session.session_id,
        "outcome": session.ending.outcome if session.ending else unfinished,
        "label": session.label,
        "branch": session.ending.branch if session.ending else None,
    }


def result(session: SessionView) -> dict[str, Any]:
    ending = session.ending
    return {
        **headline(session),
        **session.model_dump(mode="json", include={"title", "progress", "elapsed", "decisions"}),
        **session.spend.model_dump(),
        "spend_by_role": {role: spend.model_dump() for role, spend in session.spend_by_role.items()},
        "commit": ending.commit if ending else None,
        "unsigned": ending.unsigned if ending else None,
        "answer": ending.answer if ending else None,
        "pull_request": session.pull_request.url if session.pull_request else None,
        "needs_fetch": bool(ending and ending.branch) and is_uploaded(session),
        "cause": session.suspension.cause if session.suspension else None,
        "reasons": _reasons(session),
        "concerns": [each.model_dump(mode="json") for each in session.concerns],
        "closed_concerns": [each.model_dump(mode="json") for each in session.closed_concerns],
        "failing_tests": ending.failing_tests if ending else (),
        "weakened": ending.weakened if ending else (),
        "left_out": ending.left_out if ending else (),
        "flaky": ending.flaky if ending else (),
        "proof": ending.proof.model_dump() if ending and ending.proof else None,
        "evidence": ending.evidence.model_dump(mode="json") if ending and ending.evidence else None,
        "tasks": [task.model_dump(mode="json") for task in session.tasks],
        "gates": [gate.model_dump(mode="json") for gate in session.gates],
        "next": [step.command for step in next_steps(session)],
    }


def describe(screen: Screen, session: SessionView, trouble: str | None = None, *, gates_shown: bool = False) -> None:
    status = session.label
    evidence = session.ending.evidence if session.ending else None
    lacks = what_is_missing(session.ending) if session.ending and status == "unverified" else ""
    missing = f" ({one_line(lacks, 500)})" if lacks else ""
    screen.result(
        f"{spaced(status).capitalize()}: session {session.session_id}{missing}", f"bold {board.style_of(status)}"
    )
    if session.progress.planned:
        screen.result(f"  {how_far(session)}.", "dim")
    styles = {
        claim.line(name): CLAIM_STYLES[claim.standing] for name, claim in (evidence.claims if evidence else {}).items()
    }
    for reason in [trouble] if trouble and session.status == "interrupted" else _reasons(session):
        screen.result(f"  {one_line(reason, 3000)}", styles.get(reason, ""))
    shown = {each.id for gate in session.gates for each in gate.concerns if gates_shown}
    show_concerns(screen.out, [each for each in untold_concerns(session) if each.id not in shown])
    if ending := session.ending:
        if ending.answer:
            screen.result(f"\n{ending.answer}\n")
        are_named = all(any(name in reason for reason in ending.reasons) for name in ending.failing_tests)
        if ending.failure_messages or not are_named:
            _list(screen, "Failing tests", ending.failures)
        show_expectations(screen.out, evidence)
        if ending.branch:
            screen.result(f"Branch{' to fetch' if is_uploaded(session) else ''}: {ending.branch}", "bold")
    if steps := next_steps(session):
        screen.result("Next:")
        show_steps(screen, steps, "  ")


def show_steps(screen: Screen, steps: Sequence[NextStep], indent: str) -> None:
    width = max((len(step.command) for step in steps), default=0)
    for step in steps:
        screen.result(f"{indent}{step.command:{width}}  # {one_line(step.purpose, 100)}")


def show_review_notes(screen: Screen, session: SessionView) -> None:
    """What is on record besides the concerns that stand."""
    closed = [f"{each.line} ({each.closed})" for each in session.closed_concerns]
    notes = {
        "Approved with these comments": comment_lines(session),
        "Closed concerns": closed,
        "Decisions": [decision_line(each) for each in session.decisions],
    }
    for title, lines in notes.items():
        if lines:
            screen.result("\n  ".join([f"{title}:", *lines]), "dim")


def _reasons(session: SessionView) -> list[str]:
    if session.ending:
        return list(session.ending.reasons)
    if why := why_stopped(session):
        return [why]
    return ["Its worker stopped without a word."] if session.status == "interrupted" else []


def _list(screen: Screen, title: str, names: tuple[str, ...]) -> None:
    screen.result(f"{title}:")
    for name in names[:NAMES_SHOWN]:
        screen.result(f"  {one_line(name, 300)}")
    if len(names) > NAMES_SHOWN:
        screen.result("  and more, which `wakeline status --json` lists")
