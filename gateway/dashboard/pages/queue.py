"""The Queue page: a batch's report, the forms that add to the queue and run it, and the other batches."""

from typing import get_args

from starlette.responses import Response

from wakeline.contracts.batches import MAX_PARALLEL, QUEUE, BatchEvent
from wakeline.contracts.envelope import EVENTS
from wakeline.contracts.planner import Priority
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.report import read_report
from wakeline.gateway.views.batch_report import cost_against_budget
from wakeline.gateway.views.cached_session import INDEXED_TYPES

COMPARING_SECONDS = 0.5
"""The page waits no longer for branches to be compared. Its next refresh shows the result."""
FOLLOWED = (*INDEXED_TYPES, *(wire for wire, kind in EVENTS.items() if issubclass(kind, BatchEvent)))
"""Agents' steps change only the cost, which each heartbeat brings up to date."""


async def queue(context: PageContext, batch_id: str = QUEUE) -> Response:
    batches = (await context.gateway.batches.page()).batches
    newest = (await context.gateway.batches.newest_queue()).id
    report = await read_report(context.gateway, batch_id, COMPARING_SECONDS) if newest or batch_id != QUEUE else None
    used = (each.repository for each in await context.latest_sessions())
    return await context.page(
        "queue.html",
        report=report,
        is_current=report is None or report.batch_id == newest,
        others=[each for each in batches if report is None or each.batch_id != report.batch_id],
        repositories=list(dict.fromkeys(each.root for each in used if each and not each.url)),
        priorities=get_args(Priority),
        max_parallel=MAX_PARALLEL,
        cost_against_budget=cost_against_budget,
        follows={"event_types": ",".join(FOLLOWED)},
    )


PAGES = (PageRoute("/queue", "read", queue), PageRoute("/queue/{batch_id}", "read", queue))
