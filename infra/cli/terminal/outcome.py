"""The result of a command that ran a session: in words, as JSON, and as an exit code."""

import math
import shlex
from typing import Any

from wakeline.cli.terminal import board
from wakeline.cli.terminal.gates import show_concerns, show_expectations
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts.gateway import SessionSummary, SessionView
from wakeline.gateway.views.wording import (
    branch_command,
    comment_lines,
    counted,
    status_word,
    untold_concerns,
    way_on,
    what_is_missing,
)

EXIT_CODES = {"verified": 0, "answered": 0, "failed": 1, "refused": 2, "waiting": 3, "unverified": 4}
NAMES_SHOWN = 10
CLAIM_STYLES = {"holds": "green", "missing": "red", "accepted": "yellow", "not claimed": "dim"}


def report(session: SessionView, trouble: str | None, *, as_json: bool) -> int:
    screen = Screen()
    if session.status == "running":
        session = session.model_copy(update={"status": "interrupted"})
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
        "branch": session.ending.branch if session.ending else None,
    }


def is_uploaded(session: SessionSummary) -> bool:
    """Its repository was uploaded, so its branch is only in the store until `wakeline fetch` is run."""
    return bool(session.repository and session.repository.pack)


def result(session: SessionView) -> dict[str, Any]:
    ending = session.ending
    return {
        **headline(session),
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
        "next": [command for command, _ in _next_steps(session)],
    }


def describe(screen: Screen, session: SessionView, trouble: str | None = None, *, gates_shown: bool = False) -> None:
    status = status_word(session)
    evidence = session.ending.evidence if session.ending else None
    lacks = what_is_missing(session.ending) if session.ending and status == "unverified" else ""
    missing = f" ({one_line(lacks, 500)})" if lacks else ""
    screen.result(f"{status.capitalize()}: session {session.session_id}{missing}", f"bold {board.style_of(status)}")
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
    if steps := _next_steps(session):
        screen.result("Next:")
        width = max(len(command) for command, _ in steps)
        for command, purpose in steps:
            screen.result(f"  {command:{width}}  # {one_line(purpose, 100)}")


def show_review_notes(screen: Screen, session: SessionView) -> None:
    """What is on record besides the concerns that stand."""
    closed = [f"{each.line} ({each.closed})" for each in session.closed_concerns]
    for title, lines in (("Approved with these comments", comment_lines(session)), ("Closed concerns", closed)):
        if lines:
            screen.result("\n  ".join([f"{title}:", *lines]), "dim")


def _reasons(session: SessionView) -> list[str]:
    if session.ending:
        return list(session.ending.reasons)
    if session.suspension:
        return [session.suspension.reason]
    return ["Its worker stopped without a word."] if session.status == "interrupted" else []


def _next_steps(session: SessionView) -> list[tuple[str, str]]:
    name = session.session_id
    if session.repository is None:
        return [(f"wakeline replay {name}", "read what it did")]
    if ending := session.ending:
        rest = [(command, "put the unfinished work on a branch")] if (command := branch_command(session)) else []
        rest += [(command, "say how to go on")] if (command := way_on(session)) else []
        if not ending.branch:
            return rest
        if is_uploaded(session):
            return [(f"wakeline fetch {name}", "bring the branch into your repository")]
        base = ending.new_start.commit if ending.new_start else session.repository.base_commit
        commits = f"{base[:12]}..{ending.branch}" if base else ending.branch
        git = shlex.join(["git", "-C", session.repository.root])
        steps = [(f"{git} log -p {shlex.quote(commits)}", "read the change")]
        if ending.unsigned:
            steps.append((f"wakeline sign {name}", f"sign its commits ({ending.unsigned})"))
        if session.repository.included:
            work = f"{session.repository.base_tree[:12]}..{ending.branch}" if ending.new_start else commits
            patch = f"{git} diff-tree -p --binary {shlex.quote(work)}"
            steps.append((f"{patch} | {git} apply", "add it to your uncommitted changes"))
        return [*steps, *rest]
    steps = [(f"wakeline status {name}", "read what is asked")] if session.gates else []
    for gate in session.gates:
        if gate.kind == "question":
            steps.append(
                (f'wakeline message {name} "ANSWER" --gate {shlex.quote(gate.gate_id)}', gate.text or gate.title)
            )
            if gate.by_guardian:
                steps.append((f"wakeline reject {name} {shlex.quote(gate.gate_id)}", f"or cancel {gate.task_id}"))
        else:
            steps.append((f"wakeline approve {name} {shlex.quote(gate.gate_id)}", gate.title))
            steps.append((f'wakeline reject {name} {shlex.quote(gate.gate_id)} -m "WHY"', "or send it back"))
    for found in session.discoveries:
        if found.status == "proposed":
            steps.append((f"wakeline accept {name} {found.discovery_id}", f"if you want it done: {found.title}"))
    if session.status != "running":
        steps.append(_resumption(session))
    if session.suspension and session.suspension.cause == "model":
        steps.append((f"wakeline resume {name} --model MODEL", "or continue with another model"))
        if any(agent.outside for agent in session.agents):
            steps.append((f"wakeline resume {name} --coder NAME", "or with another coder"))
    return steps


def _resumption(session: SessionView) -> tuple[str, str]:
    command, spent = f"wakeline resume {session.session_id}", session.spend.counted_usd
    if session.budget is None or spent < session.budget.limit_usd:
        return command, "continue"
    total = math.ceil(100 * (spent + session.budget.limit_usd)) / 100
    return f"{command} --budget {total:.2f}", "continue, with as much again to spend"


def _list(screen: Screen, title: str, names: tuple[str, ...]) -> None:
    screen.result(f"{title}:")
    for name in names[:NAMES_SHOWN]:
        screen.result(f"  {one_line(name, 300)}")
    if len(names) > NAMES_SHOWN:
        screen.result("  and more, which `wakeline status --json` lists")
