"""A batch in the terminal: its list, and a line for each change while it runs."""

from collections.abc import Mapping

from wakeline.cli.terminal.screen import Line, Screen, one_line
from wakeline.contracts import batches as events
from wakeline.contracts.base import Event
from wakeline.contracts.gateway import BatchView, ItemView, QueuedIssue
from wakeline.contracts.model.item_session import REMOVED
from wakeline.gateway.views.wording import dollars, title_of

STYLES = {"verified": "green", "answered": "green", "unverified": "yellow", "failed": "red", "refused": "red"}
WAITS = {"share": "waits for money", "deadline": "paused", "outage": "waits out an outage"}


def show_list(screen: Screen, batch: BatchView) -> None:
    items = (*batch.earlier, *batch.items)
    rows = [(item.item_id, _state(item), item.priority, item.session_id or "") for item in items]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for item, row in zip(items, rows, strict=True):
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width]
        after = f" (after {item.after})" if item.after and item.state == "queued" else ""
        screen.result("  ".join([*cells, _title(item.goal) + after]), STYLES.get(item.outcome or "", ""))
        if detail := item.branch or (item.outcome != "removed" and item.reason):
            screen.result(" " * (widths[0] + 2) + one_line(detail, 300), "dim")
        if line := _pull_request_line(item):
            screen.result(" " * (widths[0] + 2) + one_line(line[0], 1000), line[1])
    budget = f" of {dollars(batch.terms.budget_usd)}" if batch.terms.budget_usd else ""
    assumed = "an assumed " if batch.cost_usd is None else ""
    spent = f"{batch.batch_id} is {batch.status}, and has spent {assumed}{dollars(batch.spent_usd)}{budget}."
    screen.note(f"{spent} {one_line(batch.reason, 300)}".strip())


def _pull_request_line(item: ItemView) -> Line | None:
    if item.unpushed and item.session_id:
        return item.unpushed.advice(item.session_id), "yellow"
    if item.pull_request_url:
        return f"{item.pull_request_url}  {item.unfollowed.sentence if item.unfollowed else ''}", "dim"
    return None


def show_issue(screen: Screen, issue: QueuedIssue, *, as_json: bool) -> None:
    if as_json:
        screen.json(issue.model_dump(mode="json"))
        return
    if issue.is_new:
        screen.result(f"{issue.item_id}  {issue.url}")
    elif issue.item_id:
        screen.note(f"{issue.url} is already {issue.item_id} of {issue.batch_id}.")
    if issue.note:
        screen.note(f"{issue.url}: {issue.note}", "yellow")


def _title(goal: str) -> str:
    return one_line(title_of(goal), 70)


def _state(item: ItemView) -> str:
    return item.ended_as or ("needs you" if item.needs_person else item.state)


def show_standing(screen: Screen, batch: BatchView) -> None:
    """What a run finds when it begins."""
    if batch.spent_usd:
        screen.note(f"{batch.batch_id} has spent {dollars(batch.spent_usd)} so far, which counts.", "dim")
    for item in batch.items:
        if item.state == "running" and item.session_id:
            screen.note(f"{item.item_id} is running as {item.session_id}: {_title(item.goal)}")


def _terms_line(terms: events.Terms) -> str:
    until = f", until {terms.deadline.astimezone():%a %H:%M}" if terms.deadline else ""
    return f"{terms.parallel} at a time, for at most {dollars(terms.budget_usd or 0)} in all{until}."


def progress_line(event: Event, goals: Mapping[str, str]) -> Line | None:
    match event:
        case events.BatchStarted() | events.BatchTermsSet() if event.terms.budget_usd and event.terms.parallel:
            return _terms_line(event.terms), "dim"
        case events.BatchItemAdded():
            return f"{event.item_id} added: {_title(event.work.goal)}", "dim"
        case events.BatchItemRemoved():
            return f"{event.item_id} removed by {event.by}", "dim"
        case events.BatchItemStarted(epoch=1):
            return f"{event.item_id} started as {event.session_id}: {_title(goals[event.item_id])}", ""
        case events.BatchItemStarted():
            return f"{event.item_id} {'was resumed by hand' if event.by_hand else 'goes on'}", ""
        case events.BatchItemStopped(outcome=str(outcome)):
            cost = f" ({'at most ' if event.is_unpriced else ''}{dollars(event.spent_usd)})" if event.spent_usd else ""
            detail = one_line(event.branch or event.reason, 200)
            return f"{event.item_id} {outcome}{cost}{': ' if detail else ''}{detail}", STYLES.get(outcome, "dim")
        case events.BatchItemStopped(reason=REMOVED.reason):
            return None
        case events.BatchItemStopped(cause="interrupt"):
            return f"{event.item_id} was interrupted", "yellow"
        case events.BatchItemStopped():
            return f"{event.item_id} {WAITS.get(event.cause or '', 'needs you')}: {one_line(event.reason)}", "yellow"
    return None
