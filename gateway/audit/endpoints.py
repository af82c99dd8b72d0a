"""The audit's part of the REST API. Any gateway can serve it, since the projection answers on the bus."""

from wakeline.contracts.audit import Query, QueryResult, RebuildViews, Rebuilt, RunQuery
from wakeline.contracts.gateway import NoInput
from wakeline.event_store.client import LONG_SECONDS
from wakeline.event_store.downloads import download_message
from wakeline.gateway.rest.endpoint import Endpoint, Gateway


async def query(gateway: Gateway, body: Query) -> QueryResult:
    """Run one read-only SELECT on every event that is stored."""
    return await download_message(gateway.log.bus, RunQuery(query=body), QueryResult)


async def rebuild(gateway: Gateway, _: NoInput) -> Rebuilt:
    """Make every view again from the store."""
    return await gateway.log.bus.ask(RebuildViews(), timeout=LONG_SECONDS)


ENDPOINTS = (
    Endpoint("POST", "/query", Query, QueryResult, query),
    Endpoint("POST", "/rebuild", NoInput, Rebuilt, rebuild),
)
