"""The REST API: a table of endpoints, each with the model that it takes and the one that it gives."""

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused, Request
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import Choices, Claimed, Fork, ForkSession, OpenSession, Order, ResumeSession
from wakeline.event_store.client import stream_name
from wakeline.gateway import sessions, steering
from wakeline.gateway.endpoint import Endpoint, Gateway

SOURCE = "gateway"
CLAIM_SECONDS = 180


async def create_session(gateway: Gateway, body: api.NewSession) -> api.SessionView:
    order = Order(**body.model_dump(exclude={"worker"}))
    return await _claim(gateway, OpenSession(worker=_worker(gateway, body.worker), order=order))


async def resume_session(gateway: Gateway, body: api.Resumption, session_id: str) -> api.SessionView:
    steering.check_ours(await sessions.summary(gateway.log, session_id))
    choices = Choices(**body.model_dump(exclude={"worker"}))
    request = ResumeSession(worker=_worker(gateway, body.worker), session_id=session_id, choices=choices)
    return await _claim(gateway, request)


async def fork_session(gateway: Gateway, body: api.NewFork, session_id: str) -> api.SessionView:
    steering.check_ours(await sessions.summary(gateway.log, session_id))
    fork = Fork(**body.model_dump(exclude={"worker"}))
    return await _claim(gateway, ForkSession(worker=_worker(gateway, body.worker), session_id=session_id, fork=fork))


async def list_sessions(gateway: Gateway, query: api.SessionQuery) -> api.SessionPage:
    return await sessions.list_sessions(gateway.log, query)


async def get_session(gateway: Gateway, _: api.NoInput, session_id: str) -> api.SessionView:
    return await sessions.current_view(gateway.log, session_id)


async def cancel(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    session = await sessions.recorded_view(gateway.log, session_id)
    return await _record(gateway, session_id, steering.cancel(session, body))


async def pause(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    session = await sessions.current_view(gateway.log, session_id)
    return await _record(gateway, session_id, steering.pause(session, body))


async def send_message(gateway: Gateway, body: api.NewMessage, session_id: str) -> api.Recorded:
    session = await sessions.recorded_view(gateway.log, session_id)
    return await _record(gateway, session_id, steering.message(session, body))


async def answer_gate(gateway: Gateway, body: api.Answer, session_id: str, gate_id: str) -> api.Recorded:
    session = await sessions.recorded_view(gateway.log, session_id)
    return await _record(gateway, session_id, steering.answer(session, gate_id, body))


async def list_events(gateway: Gateway, query: api.EventQuery) -> api.EventPage:
    page = await gateway.log.page(
        ReadEvents(after=query.after, session_id=query.session_id, types=query.event_types, limit=query.limit)
    )
    return api.EventPage(
        events=page.envelopes, next_cursor=page.envelopes[-1].seq if page.more else None, head=page.head
    )


async def get_blob(gateway: Gateway, _: api.NoInput, digest: str) -> api.BlobText:
    return api.BlobText(text=(await gateway.log.get(digest)).decode(errors="replace"))


SESSION = "/sessions/{session_id}"
ENDPOINTS = (
    Endpoint("POST", "/sessions", api.NewSession, api.SessionView, create_session, status=201),
    Endpoint("GET", "/sessions", api.SessionQuery, api.SessionPage, list_sessions),
    Endpoint("GET", SESSION, api.NoInput, api.SessionView, get_session),
    Endpoint("POST", SESSION + "/resume", api.Resumption, api.SessionView, resume_session),
    Endpoint("POST", SESSION + "/fork", api.NewFork, api.SessionView, fork_session, status=201),
    Endpoint("POST", SESSION + "/cancel", api.Steering, api.Recorded, cancel),
    Endpoint("POST", SESSION + "/pause", api.Steering, api.Recorded, pause),
    Endpoint("POST", SESSION + "/messages", api.NewMessage, api.Recorded, send_message),
    Endpoint("POST", SESSION + "/gates/{gate_id:path}/answer", api.Answer, api.Recorded, answer_gate),
    Endpoint("GET", "/events", api.EventQuery, api.EventPage, list_events),
    Endpoint("GET", "/blobs/{digest}", api.NoInput, api.BlobText, get_blob),
)


def _worker(gateway: Gateway, named: str | None) -> str:
    if worker := named or gateway.worker:
        return worker
    raise Refused("invalid", "this gateway has no worker of its own: name one, or use `wakeline up`")


async def _claim(gateway: Gateway, request: Request[Claimed]) -> api.SessionView:
    """Gives the session as it was at the claim, so that following the feed from its `seq` misses nothing."""
    claimed = await gateway.log.bus.ask(request, timeout=CLAIM_SECONDS)
    return await sessions.recorded_view(gateway.log, claimed.session_id, until=claimed.seq)


async def _record(gateway: Gateway, session_id: str, event: Event) -> api.Recorded:
    expected: dict[str, int] = {}
    if isinstance(event, GateAnswered):
        # An open gate's stream holds only its opening, so the store lets exactly one answer in.
        expected[stream_name(session_id, event)] = 1
    try:
        appended = await gateway.log.append(session_id, SOURCE, [event], expected=expected)
    except Refused as refused:
        if refused.code == "conflict" and isinstance(event, GateAnswered):
            raise steering.gate_closed(event.gate_id) from refused
        raise
    return api.Recorded(seq=appended.last_seq, type=event.WIRE)
