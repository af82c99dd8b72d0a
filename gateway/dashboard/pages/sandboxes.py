"""The list of sandboxes, and one sandbox with its transcript."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel
from starlette.responses import Response

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import HistoryQuery, NoInput, SandboxQuery
from wakeline.contracts.pairing import completed, requested, with_requests
from wakeline.gateway.dashboard.cards import Card, cards
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.sessions import get_sandbox, list_sandboxes, sandbox_events

FIRST_EVENTS = 80
PAGE_EVENTS = 200
LOOK_BACK = (16, 1000)
"""How many calls back to look for the one that a result belongs to. Only a subagent's call needs the second."""


class SandboxParameters(BaseModel):
    tab: Literal["events", "preview", "details"] = "events"
    port: int | None = None


@dataclass(frozen=True)
class Batch:
    cards: list[Card]
    before: int | None
    """The cursor for the batch before this one, if there is one."""
    after: int
    has_later: bool


async def sandboxes(context: PageContext) -> Response:
    query = context.query(SandboxQuery)
    found = await list_sandboxes(context.gateway, query)
    entries = await (await context.gateway.sessions.index()).entries(each.session_id for each in found.sandboxes)
    sessions = {name: each.view for name, each in entries.items()}
    return await context.page("sandboxes.html", query=query, found=found, sessions=sessions)


async def sandbox(context: PageContext, name: str) -> Response:
    choice = context.query(SandboxParameters)
    found = await get_sandbox(context.gateway, NoInput(), name)
    hosts: dict[int, str] = {}
    if found.workspace_id and found.session_status == "running" and context.caller.may("steer"):
        hosts = await context.previews.hosts(found.session_id, found.workspace_id, context.caller)
    if choice.tab == "details":
        session, details = await context.session(found.session_id)
    else:
        session, details = (await context.gateway.sessions.listed(found.session_id)).view, None
    return await context.page(
        "sandbox.html",
        sandbox=found,
        session=session,
        tab=choice.tab,
        hosts=hosts,
        port=choice.port if choice.port in hosts else min(hosts, default=None),
        batch=None if context.is_refresh else await _batch(context, name, HistoryQuery(limit=FIRST_EVENTS)),
        details=details,
    )


async def batch(context: PageContext, name: str) -> Response:
    query = context.query(HistoryQuery).model_copy(update={"limit": PAGE_EVENTS})
    return await context.fragment("batch.html", batch=await _batch(context, name, query))


async def _batch(context: PageContext, name: str, query: HistoryQuery) -> Batch:
    page = await sandbox_events(context.gateway, query, name)
    events, is_cut, forwards = list(page.events), page.next_cursor is not None, query.after is not None
    if is_cut:
        # An append is never split, so that a result stays with its edits.
        edge = events[-1 if forwards else 0].append_end
        events = [each for each in events if each.append_end != edge] or events
    return Batch(
        cards([*await _earlier_calls(context, name, events), *events]),
        before=events[0].seq if is_cut and not forwards else None,
        after=events[-1].seq if is_cut and forwards else page.head,
        has_later=is_cut and forwards,
    )


async def _earlier_calls(context: PageContext, name: str, events: list[Envelope]) -> list[Envelope]:
    """The calls whose results are among these events, and that began before them."""
    unpaired = (each for each, use in with_requests(events) if use is None and not each.is_newer_version)
    missing = {completed(each.event) for each in unpaired if each.type == ToolCompleted.WIRE}
    found: list[Envelope] = []
    for limit in LOOK_BACK:
        if len(found) == len(missing):
            break
        query = HistoryQuery(before=events[0].seq, event_types=(ToolUse.WIRE,), limit=limit)
        uses = (await sandbox_events(context.gateway, query, name)).events
        found = [use for use in uses if not use.is_newer_version and requested(use.event) in missing]
    return found


PAGES = (
    PageRoute("/sandboxes", "read", sandboxes),
    PageRoute("/sandbox/{name}", "read", sandbox),
    PageRoute("/sandbox/{name}/cards", "read", batch),
)
