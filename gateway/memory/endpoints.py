"""The routes under /memory. Each passes its call to the memory service, and adds only what it knows of a task."""

from typing import Any

from wakeline.contracts import memory_api as api
from wakeline.contracts import memory_requests as requests
from wakeline.contracts.base import Refused, Reply, Unavailable
from wakeline.contracts.gateway import NoInput, Recorded, SandboxMessage
from wakeline.contracts.memory import Bullet, Memory, Pattern, PatternDraft
from wakeline.contracts.model.task import SETTLED
from wakeline.gateway.rest.commands import message_sandbox
from wakeline.gateway.rest.endpoint import Endpoint, Gateway

ANSWER_SECONDS = 180


async def store_task(gateway: Gateway, body: api.NewTask) -> api.Stored:
    """Record a task that ran elsewhere. A search sees it as soon as this returns."""
    return await _ask(gateway, requests.StoreTask, body=body)


async def search_tasks(gateway: Gateway, body: api.TaskSearch) -> api.FoundTasks:
    """Find past tasks by meaning and by keyword."""
    return await _ask(gateway, requests.SearchTasks, body=body)


async def task_context(gateway: Gateway, query: api.ContextQuery, task_id: str) -> api.TaskContext:
    """Suggest similar tasks, patterns and pitfalls for a stored task, or for a session's as `SESSION.TASK`."""
    return (await _suggestion(gateway, query, task_id)).context


async def apply_context(gateway: Gateway, body: api.ContextToApply, task_id: str) -> Recorded:
    """Send a task's suggested context to its coder."""
    query = api.ContextQuery(project=body.project, top_k=body.top_k)
    if not (text := (await _suggestion(gateway, query, task_id)).text):
        raise Refused("conflict", "memory has nothing to suggest for this task")
    return await message_sandbox(gateway, SandboxMessage(text=text, by=body.by, may_answer=False), task_id)


async def complete_task(gateway: Gateway, body: api.Completion) -> api.Learnt:
    """Turn a task's learnings and feedback into bullets of its playbook. No model is called."""
    return await _ask(gateway, requests.CompleteTask, body=body, on_board=await _on_board(gateway, body.task_id))


async def list_patterns(gateway: Gateway, query: api.PatternQuery) -> api.Patterns:
    """List patterns, by confidence and then by use."""
    return await _ask(gateway, requests.ListPatterns, body=query)


async def preview_pattern(gateway: Gateway, body: api.Sampling) -> PatternDraft:
    """Show what an extraction would give, and record nothing."""
    return await _ask(gateway, requests.PreviewPattern, body=body)


async def extract_pattern(gateway: Gateway, body: api.Extraction) -> api.Extracted:
    """Make a pattern of the successful tasks that match a regular expression."""
    return await _ask(gateway, requests.ExtractPattern, body=body)


async def rate_pattern(gateway: Gateway, body: api.Feedback, pattern_id: str) -> api.FeedbackRecorded:
    """Say whether a pattern helped."""
    return await _ask(gateway, requests.RatePattern, body=body, pattern_id=pattern_id)


async def edit_pattern(gateway: Gateway, body: api.PatternEdit, pattern_id: str) -> Pattern:
    """Edit or retire a pattern."""
    return await _ask(gateway, requests.EditPattern, body=body, pattern_id=pattern_id)


async def list_memories(gateway: Gateway, query: api.MemoryQuery) -> api.MemoryPage:
    """List or search lessons and records of tasks."""
    return await _ask(gateway, requests.ListMemories, query.worker, body=query)


async def get_memory(gateway: Gateway, _: NoInput, memory_id: str) -> Memory:
    """Show a memory, with its provenance."""
    return await _ask(gateway, requests.ReadMemory, memory_id=memory_id)


async def add_lesson(gateway: Gateway, body: api.NewLesson) -> Memory:
    """Save a lesson. One that is already known is confirmed."""
    return await _ask(gateway, requests.AddLesson, body=body)


async def edit_memory(gateway: Gateway, body: api.MemoryEdit, memory_id: str) -> Memory:
    """Edit a memory, retire it, or mark it global."""
    return await _ask(gateway, requests.EditMemory, body=body, memory_id=memory_id)


async def get_playbook(gateway: Gateway, query: api.PlaybookQuery) -> api.Playbook:
    """List the playbook's bullets, with their counts."""
    return await _ask(gateway, requests.ReadPlaybook, body=query)


async def export_playbook(gateway: Gateway, query: api.Scoped) -> api.Markdown:
    """Give the playbook as Markdown."""
    return await _ask(gateway, requests.ExportPlaybook, body=query)


async def edit_bullet(gateway: Gateway, body: api.BulletEdit, bullet_id: str) -> Bullet:
    """Edit or retire a bullet of the playbook."""
    return await _ask(gateway, requests.EditBullet, body=body, bullet_id=bullet_id)


async def get_insights(gateway: Gateway, query: api.Scoped) -> api.Insights:
    """Count what is remembered, and give the latest insights and pitfalls."""
    return await _ask(gateway, requests.ReadInsights, body=query)


async def list_reflections(gateway: Gateway, query: api.ReflectionQuery) -> api.Reflections:
    """List what was learnt from the latest tasks."""
    return await _ask(gateway, requests.ListReflections, body=query)


async def list_projects(gateway: Gateway, _: NoInput) -> api.Projects:
    """List the projects that memory knows."""
    return await _ask(gateway, requests.ListProjects)


async def _suggestion(gateway: Gateway, query: api.ContextQuery, task_id: str) -> api.Suggestion:
    on_board = await _on_board(gateway, task_id)
    return await _ask(gateway, requests.SuggestContext, body=query, task_id=task_id, on_board=on_board)


async def _on_board(gateway: Gateway, name: str) -> api.BoardTask | None:
    session_id = name.partition(".")[0]
    entry = (await gateway.sessions.index(session_id)).get(session_id)
    task = next((task for task in entry.view.tasks if task.id == name), None) if entry else None
    if not (entry and task and entry.view.repository):
        return None
    return api.BoardTask(
        project=entry.view.repository.identity,
        description=f"{task.title}\n\n{task.description}"[: api.MAX_TEXT_CHARS // 10],
        is_settled=task.phase in SETTLED,
    )


async def _ask(
    gateway: Gateway, kind: type[requests.ApiRequest[Reply]], worker: str | None = None, **fields: Any
) -> Reply:
    worker = worker or gateway.worker or requests.HOST_WORKERS["none"]
    request = kind(worker=worker, request_id=gateway.request_id, **fields)
    try:
        return await gateway.log.bus.ask(request, timeout=ANSWER_SECONDS)
    except Unavailable as error:
        raise Refused("unavailable", f"memory does not answer on the worker {worker!r}") from error


CONTEXT = "/memory/tasks/{task_id:path}/context"
PATTERN = "/memory/patterns/{pattern_id}"
MEMORY = "/memory/memories/{memory_id}"
ENDPOINTS = (
    Endpoint("POST", "/memory/store", api.NewTask, api.Stored, store_task, status=201),
    Endpoint("POST", "/memory/search", api.TaskSearch, api.FoundTasks, search_tasks),
    Endpoint("GET", CONTEXT, api.ContextQuery, api.TaskContext, task_context),
    Endpoint("POST", CONTEXT + "/apply", api.ContextToApply, Recorded, apply_context),
    Endpoint("POST", "/memory/complete-task", api.Completion, api.Learnt, complete_task),
    Endpoint("GET", "/memory/patterns", api.PatternQuery, api.Patterns, list_patterns),
    Endpoint("POST", "/memory/patterns/preview", api.Sampling, PatternDraft, preview_pattern),
    Endpoint("POST", "/memory/patterns/extract", api.Extraction, api.Extracted, extract_pattern, status=201),
    Endpoint("POST", PATTERN + "/feedback", api.Feedback, api.FeedbackRecorded, rate_pattern),
    Endpoint("POST", PATTERN + "/edit", api.PatternEdit, Pattern, edit_pattern),
    Endpoint("GET", "/memory/memories", api.MemoryQuery, api.MemoryPage, list_memories),
    Endpoint("POST", "/memory/memories", api.NewLesson, Memory, add_lesson, status=201),
    Endpoint("GET", MEMORY, NoInput, Memory, get_memory),
    Endpoint("POST", MEMORY + "/edit", api.MemoryEdit, Memory, edit_memory),
    Endpoint("GET", "/memory/playbook", api.PlaybookQuery, api.Playbook, get_playbook),
    Endpoint("GET", "/memory/playbook/markdown", api.Scoped, api.Markdown, export_playbook),
    Endpoint("POST", "/memory/playbook/{bullet_id}/edit", api.BulletEdit, Bullet, edit_bullet),
    Endpoint("GET", "/memory/insights", api.Scoped, api.Insights, get_insights),
    Endpoint("GET", "/memory/reflections", api.ReflectionQuery, api.Reflections, list_reflections),
    Endpoint("GET", "/memory/projects", NoInput, api.Projects, list_projects),
)
