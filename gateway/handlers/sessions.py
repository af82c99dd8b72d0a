from collections.abc import Awaitable

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused, Request
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.worker import (
    Choices,
    Claimed,
    Fork,
    ForkSession,
    OpenSession,
    Order,
    ResumeSession,
    Sync,
    SyncSession,
    Ticket,
)
from wakeline.event_store.client import stream_name
from wakeline.gateway import sessions, steering
from wakeline.gateway.endpoint import Gateway
from wakeline.gateway.idempotency import create_once

SOURCE = "gateway"
CLAIM_SECONDS = 180


async def start(gateway: Gateway, body: api.NewSession, key: str | None) -> api.SessionView:
    """Start a session."""
    order = Order(**body.model_dump(exclude={"worker"}))

    def create(ticket: Ticket | None) -> Awaitable[Claimed]:
        return ask_worker(gateway, OpenSession(worker=chosen_worker(gateway, body.worker), order=order, ticket=ticket))

    return await at_claim(gateway, await create_once(gateway.log, key, "start", order, create))


async def fork(gateway: Gateway, body: api.NewFork, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session from one of this session's events."""
    steering.check_ours(await sessions.summary(gateway.log, session_id))
    asked = Fork(**body.model_dump(exclude={"worker"}))

    def create(ticket: Ticket | None) -> Awaitable[Claimed]:
        worker = chosen_worker(gateway, body.worker)
        return ask_worker(gateway, ForkSession(worker=worker, session_id=session_id, fork=asked, ticket=ticket))

    return await at_claim(gateway, await create_once(gateway.log, key, f"fork {session_id}", asked, create))


async def sync(gateway: Gateway, body: api.NewSync, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session that merges this finished one's tasks again, onto another commit."""
    steering.check_ours(await sessions.summary(gateway.log, session_id))
    asked = Sync(**body.model_dump(exclude={"worker"}))

    def create(ticket: Ticket | None) -> Awaitable[Claimed]:
        worker = chosen_worker(gateway, body.worker)
        return ask_worker(gateway, SyncSession(worker=worker, session_id=session_id, sync=asked, ticket=ticket))

    return await at_claim(gateway, await create_once(gateway.log, key, f"sync {session_id}", asked, create))


async def resume(gateway: Gateway, body: api.Resumption, session_id: str) -> api.SessionView:
    """Continue a session that is waiting or was interrupted. This lifts every pause."""
    steering.check_ours(await sessions.summary(gateway.log, session_id))
    choices = Choices(**body.model_dump(exclude={"worker"}))
    request = ResumeSession(worker=chosen_worker(gateway, body.worker), session_id=session_id, choices=choices)
    return await at_claim(gateway, await ask_worker(gateway, request))


async def list_sessions(gateway: Gateway, query: api.SessionQuery) -> api.SessionPage:
    """List sessions, newest first."""
    return await sessions.list_sessions(gateway.log, query)


async def get_session(gateway: Gateway, _: api.NoInput, session_id: str) -> api.SessionView:
    """Show a session's tasks, agents, open gates, pauses and spend."""
    return await sessions.current_view(gateway.log, session_id)


async def cancel(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    """Give up on a session or a task."""
    session = await sessions.recorded_view(gateway.log, session_id)
    return await record(gateway, session_id, steering.cancel(session, body))


async def pause(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    """Pause a session or a task, after the current step."""
    session = await sessions.current_view(gateway.log, session_id)
    return await record(gateway, session_id, steering.pause(session, body))


async def unpause(gateway: Gateway, body: api.Steering, session_id: str) -> api.Recorded:
    """Lift one task's pause, or every pause, in a session that is still live."""
    session = await sessions.current_view(gateway.log, session_id)
    recorded = await record(gateway, session_id, steering.unpause(session, body))
    # The pause may have stopped the session first, and then nothing hears this.
    if (await sessions.recorded_view(gateway.log, session_id, until=recorded.seq)).status != "running":
        raise steering.not_live(session_id)
    return recorded


async def send_message(gateway: Gateway, body: api.NewMessage, session_id: str) -> api.Recorded:
    """Tell the agents something, or answer their one open question."""
    session = await sessions.recorded_view(gateway.log, session_id)
    return await record(gateway, session_id, steering.message(session, body))


async def answer_gate(gateway: Gateway, body: api.Answer, session_id: str, gate_id: str) -> api.Recorded:
    """Approve or reject a plan or a change, or answer a question in `comment`."""
    session = await sessions.recorded_view(gateway.log, session_id)
    return await record(gateway, session_id, steering.answer(session, gate_id, body))


async def record(gateway: Gateway, session_id: str, event: Event) -> api.Recorded:
    expected: dict[str, int] = {}
    if isinstance(event, GateAnswered):
        # An open gate's stream holds at most its opening, so the store lets exactly one answer in.
        expected[stream_name(session_id, event)] = await _gate_version(gateway, session_id, event)
    try:
        appended = await gateway.log.append(session_id, SOURCE, [event], expected=expected)
    except Refused as refused:
        if refused.code == "conflict" and isinstance(event, GateAnswered):
            raise steering.gate_closed(event.gate_id) from refused
        raise
    return api.Recorded(seq=appended.last_seq, type=event.WIRE)


async def _gate_version(gateway: Gateway, session_id: str, answer: GateAnswered) -> int:
    """0 for a gate that a fork inherited, since its opening is in the parent's stream."""
    stream = stream_name(session_id, answer)
    return sum(
        [each.stream == stream async for each in gateway.log.read(session_id=session_id, types=[GateOpened.WIRE])]
    )


def chosen_worker(gateway: Gateway, named: str | None) -> str:
    if worker := named or gateway.worker:
        return worker
    raise Refused("invalid", "this gateway has no worker of its own: name one, or use `wakeline up`")


async def ask_worker(gateway: Gateway, request: Request[Claimed]) -> Claimed:
    return await gateway.log.bus.ask(request, timeout=CLAIM_SECONDS)


async def at_claim(gateway: Gateway, claimed: Claimed) -> api.SessionView:
    """The session as it was then, so that following the feed from its `seq` misses nothing."""
    return await sessions.recorded_view(gateway.log, claimed.session_id, until=claimed.seq)
