"""The endpoints that show sessions, tasks, sandboxes, open gates, discoveries and health."""

from datetime import UTC, datetime

from wakeline.contracts import gateway as api
from wakeline.contracts.gateway import DiscoveryPage
from wakeline.contracts.health import Health, HealthQuery
from wakeline.gateway.rest.carrying_on import with_its_batch
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.views import listings, session_list, sessions, supervision
from wakeline.gateway.views.cached_session import CachedSession
from wakeline.gateway.views.index import Entries
from wakeline.gateway.views.listings import task_history


async def list_sessions(gateway: Gateway, query: api.SessionQuery) -> api.SessionPage:
    """List sessions, newest first."""
    return await session_list.list_sessions(await gateway.sessions.index(), query)


async def get_session(gateway: Gateway, _: api.NoInput, session_id: str) -> api.SessionView:
    """Show a session's tasks, agents, open gates, pauses and spend."""
    return await with_its_batch(gateway, await gateway.sessions.view(session_id))


async def list_tasks(gateway: Gateway, query: api.TaskQuery) -> api.TaskPage:
    """List tasks, from the newest session to the oldest."""
    return await listings.tasks(gateway.sessions, query)


async def get_task(gateway: Gateway, _: api.NoInput, task: str) -> api.TaskView:
    """Show a task, with its steps and spend."""
    session_id, _dot, task_id = task.partition(".")
    return listings.task_of(await gateway.sessions.view(session_id), task_id)


async def list_approvals(gateway: Gateway, query: api.Listing) -> api.GatePage:
    """List the plans and changes that wait for a person."""
    return listings.gates(await _unfinished(gateway, query), query, {"plan", "task", "final", "host"})


async def list_questions(gateway: Gateway, query: api.Listing) -> api.GatePage:
    """List the coders' open questions."""
    return listings.gates(await _unfinished(gateway, query), query, {"question"})


async def list_sandboxes(gateway: Gateway, query: api.SandboxQuery) -> api.SandboxPage:
    """List sandboxes, with a count for each status."""
    return await listings.sandboxes(gateway.sessions, query)


async def _unfinished(gateway: Gateway, query: api.Listing) -> Entries:
    """Or the one session that the query names."""
    if query.session_id is None:
        return await (await gateway.sessions.index()).unfinished()
    return {query.session_id: found} if (found := await gateway.sessions.find(query.session_id)) else {}


async def get_sandbox(gateway: Gateway, _: api.NoInput, sandbox: str) -> api.SandboxDetail:
    """Show a sandbox, with its task's description."""
    entry, task = await _find(gateway, sandbox)
    session = await sessions.with_liveness(gateway.log, entry.view)
    found = listings.sandbox(session, listings.task_of(session, task.task_id))
    return api.SandboxDetail(**dict(found), description=task.description, acceptance=task.acceptance)


async def sandbox_events(gateway: Gateway, query: api.HistoryQuery, sandbox: str) -> api.EventPage:
    """Read a sandbox's history: by default its latest events. Each page is oldest first."""
    entry, task = await _find(gateway, sandbox)
    return await task_history(gateway.log, entry, task.task_id, query)


async def _find(gateway: Gateway, sandbox: str) -> tuple[CachedSession, api.TaskView]:
    session_id, _, task_id = sandbox.partition(".")
    entry = await gateway.sessions.listed(session_id)
    return entry, listings.task_of(entry.view, task_id)


async def list_discoveries(gateway: Gateway, query: api.DiscoveryQuery) -> DiscoveryPage:
    """List what coders have found outside their tasks, from the newest session to the oldest."""
    return await listings.discoveries(gateway.sessions, query)


async def get_health(gateway: Gateway, query: HealthQuery) -> Health:
    """Show how supervision is going, in every session or in one."""
    if query.session_id:
        watched = await _watched(gateway, {query.session_id: await gateway.sessions.listed(query.session_id)})
        return supervision.measure(watched, gateway.heartbeats, datetime.now(UTC), query.session_id)
    index = await gateway.sessions.index()
    findings, unfinished = await index.supervision.findings(index.position), await index.unfinished()
    finished = [each for name, each in findings.items() if name not in unfinished]
    watched = await _watched(gateway, unfinished)
    return supervision.measure(watched, gateway.heartbeats, datetime.now(UTC), finished=finished)


async def present_health(gateway: Gateway) -> Health:
    """The health of the unfinished sessions alone. Only its histories differ from that of all."""
    watched = await _watched(gateway, await (await gateway.sessions.index()).unfinished())
    return supervision.measure(watched, gateway.heartbeats, datetime.now(UTC))


async def _watched(gateway: Gateway, entries: Entries) -> list[supervision.SupervisedSession]:
    views = await sessions.all_with_liveness(gateway.log, [entry.view for entry in entries.values()])
    return [supervision.SupervisedSession(views[name], entry.findings) for name, entry in entries.items()]
