"""The endpoints that show a session, and that record what a person asks of it."""

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.event_store.client import stream_name
from wakeline.gateway import steering
from wakeline.gateway.rest import starting
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.idempotency import request_id
from wakeline.gateway.views import sessions

SOURCE = "gateway"


async def list_sessions(gateway: Gateway, query: api.SessionQuery) -> api.SessionPage:
    """List sessions, newest first."""
    return await sessions.list_sessions(gateway.log, query)


async def get_session(gateway: Gateway, _: api.NoInput, session_id: str) -> api.SessionView:
    """Show a session's tasks, agents, open gates, pauses and spend."""
    return await sessions.current_view(gateway.log, session_id)


async def cancel(gateway: Gateway, body: api.Cancellation, session_id: str) -> api.Recorded:
    """Give up on a session or a task."""
    session = await sessions.recorded_view(gateway.log, session_id)
    recorded = await record(gateway, session_id, steering.cancel(session, body))
    may_finish = body.finish and body.task_id is None and gateway.worker
    if may_finish and (await sessions.summary(gateway.log, session_id)).status in ("waiting", "interrupted"):
        await starting.resume(gateway, api.Resumption(attended=False), session_id)
    return recorded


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
    """Tell the agents something. Unless `may_answer` is false, it answers their one open question."""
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
        appended = await gateway.log.append(session_id, SOURCE, [event], expected=expected, first_id=request_id())
    except Refused as refused:
        if refused.code == "conflict" and isinstance(event, GateAnswered):
            raise steering.gate_closed(event.gate_id) from refused
        raise
    return api.Recorded(seq=appended.last_seq, type=event.WIRE)


async def _gate_version(gateway: Gateway, session_id: str, answer: GateAnswered) -> int:
    """0 for a gate that a fork inherited, since its opening is in the parent's stream."""
    stream = stream_name(session_id, answer)
    openings = gateway.log.read(session_id=session_id, types=[GateOpened.WIRE])
    return sum([opening.stream == stream async for opening in openings])
