"""The endpoints that list tasks and open gates."""

from wakeline.contracts import gateway as api
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.views import listings, sessions


async def list_tasks(gateway: Gateway, query: api.TaskQuery) -> api.TaskPage:
    """List tasks, from the newest session to the oldest."""
    return listings.tasks(await gateway.directory.entries(), query)


async def get_task(gateway: Gateway, _: api.NoInput, task: str) -> api.TaskView:
    """Show a task, with its steps and spend."""
    session_id, _dot, task_id = task.partition(".")
    return listings.task_of(await sessions.recorded_view(gateway.log, session_id), task_id)


async def list_approvals(gateway: Gateway, query: api.Listing) -> api.GatePage:
    """List the plans and changes that wait for a person."""
    return listings.gates(await gateway.directory.entries(), query, {"plan", "task", "final", "host"})


async def list_questions(gateway: Gateway, query: api.Listing) -> api.GatePage:
    """List the coders' open questions."""
    return listings.gates(await gateway.directory.entries(), query, {"question"})
