import asyncio
import uuid
from datetime import UTC, datetime

from wakeline.contracts import gateway as api
from wakeline.contracts.health import Health, HealthQuery
from wakeline.contracts.oversight import DiscoveryPage
from wakeline.gateway import listings, sessions, steering
from wakeline.gateway.endpoint import Gateway
from wakeline.gateway.handlers.sessions import record
from wakeline.gateway.health import figures


async def intervene(gateway: Gateway, body: api.NewIntervention, session_id: str) -> api.Recorded:
    """Steer a task's coder, which reads this before its next model call."""
    session = await sessions.recorded_view(gateway.log, session_id)
    issued = steering.intervention(session, body, uuid.uuid4().hex[:12])
    recorded = await record(gateway, session_id, issued)
    # The task may have ended first, and then nothing reads this.
    steering.check_workable(await sessions.recorded_view(gateway.log, session_id, until=recorded.seq), issued.task_id)
    return recorded


async def list_discoveries(gateway: Gateway, query: api.DiscoveryQuery) -> DiscoveryPage:
    """List what coders have found outside their tasks, from the newest session to the oldest."""
    return listings.discoveries(await gateway.directory.entries(), query)


async def accept_discovery(gateway: Gateway, body: api.Signed, session_id: str, discovery_id: str) -> api.Recorded:
    """Make a proposed discovery a task."""
    session = await sessions.recorded_view(gateway.log, session_id)
    recorded = await record(gateway, session_id, steering.acceptance(session, discovery_id, body))
    steering.check_workable(await sessions.recorded_view(gateway.log, session_id, until=recorded.seq), None)
    return recorded


async def get_health(gateway: Gateway, query: HealthQuery) -> Health:
    """Show how supervision is going, in every session or in one."""
    entries = [entry for name, entry in (await gateway.directory.entries()).items() if query.session_id in (None, name)]
    if query.session_id and not entries:
        raise sessions.no_such_session(query.session_id)
    boards = await asyncio.gather(*(sessions.as_it_is(gateway.log, entry.board) for entry in entries))
    watched = [figures.Watched(board, entry.findings) for board, entry in zip(boards, entries, strict=True)]
    return figures.measure(watched, gateway.pulse, datetime.now(UTC), query.session_id)
