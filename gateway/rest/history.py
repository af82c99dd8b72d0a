"""The routes that look into a session's past. Each passes its query to the service that owns the answer."""

import asyncio

from wakeline.contracts import history as api
from wakeline.contracts import record
from wakeline.contracts.agent import AgentEvent, ModelRequested
from wakeline.contracts.base import Refused, Unavailable
from wakeline.event_store.downloads import download_message
from wakeline.gateway.rest.endpoint import Endpoint, Gateway


async def get_model_request(gateway: Gateway, query: api.RequestQuery, session_id: str) -> api.SentRequest:
    """Read exactly what a model was sent at one step."""
    history = record.existing(await gateway.log.history(session_id), session_id)
    named = record.event_at(history, query.at)
    agent_id = named.event.agent_id if isinstance(named.event, AgentEvent) else None
    requests = (each for each in reversed(record.through(history, query.at)) if each.type == ModelRequested.WIRE)
    sent = next((each for each in requests if each.data["agent_id"] == agent_id), None)
    if sent is None or sent.source not in api.SERVICES:
        raise Refused("invalid", f"event {query.at} ({named.type}) is not part of a step whose request was recorded")
    request = api.RebuildRequest(service=sent.source, session_id=session_id, until=sent.seq)
    return await download_message(gateway.log.bus, request, api.SentRequest)


async def check_replay(gateway: Gateway, query: api.ReplayQuery, session_id: str) -> api.ReplayResult:
    """Run today's decisions on the recorded events, and give the first divergence."""
    history = record.existing(await gateway.log.history(session_id), session_id)
    record.opening(history, "checked")
    checked = [each for each in history if query.until is None or each.append_end <= query.until]

    async def ask(service: api.ServiceName) -> api.Divergence | None:
        request = api.ReplayDecisions(service=service, session_id=session_id, until=checked[-1].seq)
        try:
            return (await download_message(gateway.log.bus, request, api.ReplayResult)).divergence
        except Unavailable as error:
            if any(each.source == service for each in checked):
                raise Unavailable(f"the {service} service does not answer, so its decisions are not checked") from error
            return None  # A deployment may leave out a service, such as memory, that its sessions do not use.

    found = filter(None, await asyncio.gather(*map(ask, api.SERVICES if checked else ())))
    first = min(found, key=lambda divergence: divergence.seq, default=None)
    return api.ReplayResult(session_id=session_id, events=len(checked), divergence=first)


SESSION = "/sessions/{session_id}"
ENDPOINTS = (
    Endpoint("GET", SESSION + "/request", api.RequestQuery, api.SentRequest, get_model_request),
    Endpoint("GET", SESSION + "/replay-check", api.ReplayQuery, api.ReplayResult, check_replay),
)
