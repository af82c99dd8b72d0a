"""Works out a batch's report: the section of each item, the reasons for that, and what a person can do. No I/O."""

from collections.abc import Mapping
from typing import get_args

from wakeline.contracts.gateway import (
    BatchReport,
    BatchSummary,
    BatchView,
    ItemView,
    NextStep,
    ReportEntry,
    ReportGroup,
    ReportSection,
    SessionView,
)
from wakeline.contracts.planner import Priority
from wakeline.contracts.session import SessionEnded
from wakeline.gateway.views import next_steps
from wakeline.gateway.views.conflicts import Findings
from wakeline.gateway.views.wording import dollars, title_of, untold_concerns

HEADINGS: dict[ReportGroup, tuple[str, str]] = {
    "waiting": ("Waiting for you", "waiting for you"),
    "look": ("Needs a look", "to look at"),
    "failed": ("Failed", "failed"),
    "verified": ("Verified", "verified"),
    "running": ("Running", "running"),
    "queued": ("Still to run", "still to run"),
    "not_run": ("Not run", "not run"),
}
"""Each section's heading, and its words after a count."""


def report_of(batch: BatchView, sessions: Mapping[str, SessionView], found: Findings) -> BatchReport:
    """`sessions` are by id, and need no agents or spend."""
    grouped: dict[ReportGroup, list[ReportEntry]] = {group: [] for group in HEADINGS}
    for item in (*batch.earlier, *batch.items):
        session = sessions.get(item.session_id or "")
        group = group_of(item, session)
        grouped[group].append(_entry(item, session, group))
    grouped["queued"].sort(key=lambda entry: get_args(Priority).index(entry.priority))
    sections = [
        ReportSection(group=group, heading=HEADINGS[group][0], entries=tuple(entries))
        for group, entries in grouped.items()
        if entries
    ]
    is_held = bool(batch.items) and batch.status in ("queued", "stopped")
    is_answered = batch.stop == "people" and not grouped["waiting"]
    reason = batch.reason if batch.reason and not is_answered else "Nothing is working through it."
    return BatchReport(
        **{name: getattr(batch, name) for name in BatchSummary.model_fields},
        headline=", ".join(f"{len(each.entries):,} {HEADINGS[each.group][1]}" for each in sections) or "No items",
        cost=cost_against_budget(batch),
        standing=reason if is_held else "",
        next=_ways_to_go_on(batch) if is_held and batch.kind == "queue" else (),
        sections=tuple(sections),
        conflicts=found.conflicts,
        unchecked=found.unchecked,
    )


def group_of(item: ItemView, session: SessionView | None) -> ReportGroup:
    if item.unpushed and item.unpushed.ci_files:
        return "waiting"
    match item.outcome:
        case "verified":
            return "look" if session and (session.concerns or _reservations(item, session)) else "verified"
        case "unverified" | "answered":
            return "look"
        case "failed" | "refused":
            return "failed"
        case "skipped" | "removed":
            return "not_run"
    if item.needs_person or (session and session.gates):
        return "waiting"
    return "running" if item.state == "running" else "queued"


def _entry(item: ItemView, session: SessionView | None, group: ReportGroup) -> ReportEntry:
    entry = ReportEntry(
        **dict(item),
        title=title_of(item.goal),
        facts=_facts(item),
        why=tuple(filter(None, _why(item, session, group))),
    )
    if session is None or group == "not_run":
        return entry
    of_session = {
        "concerns": tuple(untold_concerns(session)) if session.ending else (),
        "gates": session.gates,
        # The item knows only of a pull request that the queue was asked for.
        "pull_request_url": session.pull_request.url if session.pull_request else item.pull_request_url,
        "next": tuple(_steps(item, session, group)),
    }
    return entry.model_copy(update=of_session)


def _facts(item: ItemView) -> tuple[str, ...]:
    cost = "cost unknown" if item.cost_usd is None else dollars(item.cost_usd)
    facts = [
        item.repo and item.repo.rpartition("/")[2],
        None if item.outcome or item.priority == "medium" else f"{item.priority} priority",
        item.after and f"after {item.after}",
        item.follows and f"follows up {item.follows}",
        item.session_id and cost,
    ]
    return tuple(filter(None, facts))


def _why(item: ItemView, session: SessionView | None, group: ReportGroup) -> list[str]:
    if session is None or group == "not_run":
        return [item.reason]
    if group == "queued" and item.cause in ("gate", "question"):
        return ["It has its answer, and goes on from there."]
    if session.ending:
        return [*_shortfalls(session.ending), *_reservations(item, session)]
    return [gate.text or gate.title if gate.kind == "question" else gate.title for gate in session.gates] or [
        item.reason
    ]


def _shortfalls(ending: SessionEnded) -> list[str]:
    """The ending's reasons, without those that say what holds."""
    if ending.outcome == "verified":
        return []
    evidence = ending.evidence
    routine = {*evidence.lines, *evidence.remarks} - set(evidence.gaps) if evidence else set()
    return [ending.answer] if ending.answer else [reason for reason in ending.reasons if reason not in routine]


def _reservations(item: ItemView, session: SessionView) -> list[str]:
    """What a person should know of a result, whatever its outcome."""
    ending, unpushed, unfollowed = session.ending, item.unpushed, item.unfollowed
    return [
        *([f"Its commits are not signed: {ending.unsigned}"] if ending and ending.unsigned else []),
        *([unpushed.advice(session.session_id)] if unpushed else []),
        *([unfollowed.sentence] if unfollowed and unfollowed.cause == "rounds" else []),
    ]


def _steps(item: ItemView, session: SessionView, group: ReportGroup) -> list[NextStep]:
    match group:
        case "waiting" if item.cause in ("model", "setup"):
            return [NextStep(command="wakeline queue run", purpose="try again, once that is mended")]
        case "waiting" if not session.ending:
            # The runner carries on a session that has its answer, within the batch's budget.
            return next_steps.answers(session) or next_steps.resumptions(session, item.spent_usd)
        case "waiting" | "look" | "failed":
            status = NextStep(command=f"wakeline status {session.session_id}", purpose="read all of it")
            return [status, *next_steps.next_steps(session)]
        case "verified" if next_steps.is_uploaded(session):
            return next_steps.next_steps(session)
    return []


def _ways_to_go_on(batch: BatchView) -> tuple[NextStep, ...]:
    if batch.stop == "budget":
        total = batch.spent_usd + max(batch.terms.budget_usd or 0, 0.01)  # Less could be rounded away.
        return (NextStep(command=f"wakeline queue run --budget {total:.2f}", purpose="go on, with as much again"),)
    purpose = "go on, once that is settled" if batch.stop in ("people", "model") else "work through the rest"
    return (NextStep(command="wakeline queue run", purpose=purpose),)


def cost_against_budget(batch: BatchSummary) -> str:
    of_budget = f" of {dollars(batch.terms.budget_usd)}" if batch.terms.budget_usd else ""
    if batch.cost_usd is None:
        return f"unknown, as a model has no price; counted as {dollars(batch.spent_usd)}{of_budget}"
    if dollars(batch.cost_usd) != dollars(batch.spent_usd):
        return f"{dollars(batch.cost_usd)}; with calls that were cut short, {dollars(batch.spent_usd)}{of_budget}"
    return f"{dollars(batch.cost_usd)}{of_budget}"
