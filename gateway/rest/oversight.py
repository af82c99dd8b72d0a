"""The endpoints for interventions, discoveries and health."""

import asyncio
import uuid
from datetime import UTC, datetime

from wakeline.contracts import gateway as api
from wakeline.contracts.health import Health, HealthQuery
from wakeline.contracts.oversight import DiscoveryPage
from wakeline.gateway import steering
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.sessions import record
from wakeline.gateway.views import listings, sessions
from wakeline.gateway.views.health import figures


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
    directory = gateway.directory
    entries = [await directory.entry(query.session_id)] if query.session_id else (await directory.entries()).values()
    watched = [figures.Watched(entry.board, entry.findings) for entry in entries]
    running = [each.board for each in watched if each.board.status == "running"]
    current = await asyncio.gather(*(sessions.as_it_is(gateway.log, board) for board in running))
    boards = {board.session_id: board for board in current}
    watched = [figures.Watched(boards.get(board.session_id, board), findings) for board, findings in watched]
    return figures.measure(watched, gateway.pulse, datetime.now(UTC), query.session_id)
