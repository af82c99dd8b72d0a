"""The endpoints that show each task as a sandbox."""

import asyncio

from wakeline.contracts import gateway as api
from wakeline.gateway import steering
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.sessions import record
from wakeline.gateway.views import listings, sessions
from wakeline.gateway.views.session_index import Entry
from wakeline.gateway.views.task_history import task_history


async def list_sandboxes(gateway: Gateway, query: api.SandboxQuery) -> api.SandboxPage:
    """List sandboxes, with a count for each status."""
    entries = await gateway.directory.entries()
    page = listings.sandboxes(entries, query)
    boards = [entries[session_id].board for session_id in {sandbox.session_id for sandbox in page.sandboxes}]
    current = await asyncio.gather(*(sessions.as_it_is(gateway.log, board) for board in boards))
    statuses = {session.session_id: session.status for session in current}
    listed = (one.model_copy(update={"session_status": statuses[one.session_id]}) for one in page.sandboxes)
    return page.model_copy(update={"sandboxes": tuple(listed)})


async def get_sandbox(gateway: Gateway, _: api.NoInput, sandbox: str) -> api.SandboxDetail:
    """Show a sandbox, with its task's description."""
    entry, task = await _find(gateway, sandbox)
    found = listings.sandbox(await sessions.as_it_is(gateway.log, entry.board), task)
    return api.SandboxDetail(**dict(found), description=task.description, acceptance=task.acceptance)


async def sandbox_events(gateway: Gateway, query: api.HistoryQuery, sandbox: str) -> api.EventPage:
    """Read a sandbox's history: by default its latest events. Each page is oldest first."""
    entry, task = await _find(gateway, sandbox)
    return await task_history(gateway.log, entry, task.task_id, query)


async def message_sandbox(gateway: Gateway, body: api.SandboxMessage, sandbox: str) -> api.Recorded:
    """Tell a sandbox's agent something. Unless `may_answer` is false, it answers its open question."""
    entry, task = await _find(gateway, sandbox)
    sent = api.NewMessage(**dict(body), task_id=task.task_id)
    return await record(gateway, task.session_id, steering.message(entry.board, sent))


async def fail_sandbox(gateway: Gateway, body: api.Signed, sandbox: str) -> api.Recorded:
    """Mark a sandbox as failed, which cancels its task."""
    entry, task = await _find(gateway, sandbox)
    asked = api.Steering(by=body.by, task_id=task.task_id)
    return await record(gateway, task.session_id, steering.cancel(entry.board, asked))


async def _find(gateway: Gateway, sandbox: str) -> tuple[Entry, api.TaskView]:
    session_id, _, task_id = sandbox.partition(".")
    if (entry := (await gateway.directory.entries()).get(session_id)) is None:
        raise sessions.no_such_session(session_id)
    return entry, listings.task_of(entry.board, task_id)
