"""The audit's part of the REST API. Any gateway can serve it, since the projection answers on the bus."""

from wakeline.contracts.audit import Query, QueryResult, ReadResult, RebuildViews, Rebuilt, RunQuery
from wakeline.contracts.gateway import NoInput
from wakeline.event_store.client import LONG_SECONDS
from wakeline.gateway.rest.endpoint import Endpoint, Gateway


async def query(gateway: Gateway, body: Query) -> QueryResult:
    """Run one read-only SELECT on every event that is stored."""
    bus = gateway.log.bus
    start = await bus.ask(RunQuery(query=body), timeout=LONG_SECONDS)
    rest = [await bus.ask(ReadResult(result_id=start.result_id, index=index)) for index in range(1, start.chunk.count)]
    return QueryResult.model_validate_json(b"".join(chunk.content for chunk in (start.chunk, *rest)))


async def rebuild(gateway: Gateway, _: NoInput) -> Rebuilt:
    """Make every view again from the store."""
    return await gateway.log.bus.ask(RebuildViews(), timeout=LONG_SECONDS)


ENDPOINTS = (
    Endpoint("POST", "/query", Query, QueryResult, query),
    Endpoint("POST", "/rebuild", NoInput, Rebuilt, rebuild),
)
