"""The routes that give a batch's report."""

from starlette.responses import Response

from wakeline.contracts.gateway import MARKDOWN, BatchReport, NoInput
from wakeline.gateway.rest.endpoint import Endpoint, Gateway
from wakeline.gateway.views.batch_report import report_of
from wakeline.gateway.views.conflicts import Delivery
from wakeline.gateway.views.report_markdown import markdown_of


async def read_report(gateway: Gateway, batch_id: str, seconds: float | None = None) -> BatchReport:
    """`seconds` is the longest to wait for branches to be compared."""
    batch = await gateway.batches.view(batch_id)
    begun = {item.item_id: item.session_id for item in batch.items if item.session_id}
    earlier = (item.session_id for item in batch.earlier if item.session_id)
    sessions = await (await gateway.sessions.index()).views([*begun.values(), *earlier])
    deliveries = (Delivery.of(item_id, sessions[name]) for item_id, name in begun.items() if name in sessions)
    found = await gateway.conflicts.find(batch.batch_id, list(filter(None, deliveries)), seconds)
    return report_of(batch, sessions, found)


async def get_report(gateway: Gateway, _: NoInput, batch_id: str) -> BatchReport:
    """Read what came of a batch's items, what waits for a person, which branches conflict, and the cost."""
    return await read_report(gateway, batch_id)


async def get_markdown(gateway: Gateway, _: NoInput, batch_id: str) -> Response:
    """Read a batch's report as Markdown."""
    text = markdown_of(await read_report(gateway, batch_id))
    return Response(text, media_type=MARKDOWN, headers={"X-Content-Type-Options": "nosniff"})


ENDPOINTS = (
    Endpoint("GET", "/batches/{batch_id}/report", "read", NoInput, BatchReport, get_report),
    Endpoint("GET", "/batches/{batch_id}/report.md", "read", NoInput, (MARKDOWN,), get_markdown),
)
