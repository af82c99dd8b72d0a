"""The endpoints that show sessions, tasks, sandboxes, open gates, discoveries and health."""

from datetime import UTC, datetime

from wakeline.contracts import gateway as api
from wakeline.contracts.gateway import DiscoveryPage
from wakeline.contracts.health import Health, HealthQuery
from wakeline.gateway.rest.carrying_on import with_its_batch
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.views import listings, sessions, supervision
from wakeline.gateway.views.cache import CachedSession
from wakeline.gateway.views.listings import task_history


async def list_sessions(gateway: Gateway, query: api.SessionQuery) -> api.SessionPage:
    """List sessions, newest first."""
    return await gateway.sessions.page(query)


async def get_session(gateway: Gateway, _: api.NoInput, session_id: str) -> api.SessionView:
    """Show a session's tasks, agents, open gates, pauses and spend."""
    return await with_its_batch(gateway, await gateway.sessions.view(session_id))


async def list_tasks(gateway: Gateway, query: api.TaskQuery) -> api.TaskPage:
    """List tasks, from the newest session to the oldest."""
    return listings.tasks(*await _current(gateway, query.session_id), query)


async def get_task(gateway: Gateway, _: api.NoInput, task: str) -> api.TaskView:
    """Show a task, with its steps and spend."""
    session_id, _dot, task_id = task.partition(".")
    return listings.task_of(await gateway.sessions.view(session_id), task_id)


async def list_approvals(gateway: Gateway, query: api.Listing) -> api.GatePage:
    """List the plans and changes that wait for a person."""
    return listings.gates(await gateway.sessions.index(query.session_id), query, {"plan", "task", "final", "host"})


async def list_questions(gateway: Gateway, query: api.Listing) -> api.GatePage:
    """List the coders' open questions."""
    return listings.gates(await gateway.sessions.index(query.session_id), query, {"question"})


async def list_sandboxes(gateway: Gateway, query: api.SandboxQuery) -> api.SandboxPage:
    """List sandboxes, with a count for each status."""
    return listings.sandboxes(*await _current(gateway, query.session_id), query)


async def _current(gateway: Gateway, only: str | None) -> tuple[listings.Index, listings.Current]:
    index = dict(await gateway.sessions.index(only))
    return index, await sessions.all_with_liveness(gateway.log, [entry.view for entry in index.values()])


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
    return listings.discoveries(await gateway.sessions.index(query.session_id), query)


async def get_health(gateway: Gateway, query: HealthQuery) -> Health:
    """Show how supervision is going, in every session or in one."""
    cache = gateway.sessions
    entries = [await cache.listed(query.session_id)] if query.session_id else list((await cache.index()).values())
    views = await sessions.all_with_liveness(gateway.log, [entry.view for entry in entries])
    watched = [supervision.SupervisedSession(views[entry.view.session_id], entry.findings) for entry in entries]
    return supervision.measure(watched, gateway.heartbeats, datetime.now(UTC), query.session_id)
