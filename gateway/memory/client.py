"""The memory part of the typed client: `MemoryClient(client)`."""

from urllib.parse import quote

from wakeline.contracts import memory_api as api
from wakeline.contracts.gateway import NoInput, Recorded
from wakeline.contracts.memory import Bullet, Memory, Pattern, PatternDraft
from wakeline.gateway.client import Client


class MemoryClient:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def store(self, task: api.NewTask) -> api.Stored:
        return await self._client.post(_path("store"), task, api.Stored)

    async def search(self, search: api.TaskSearch) -> tuple[api.FoundTask, ...]:
        return (await self._client.post(_path("search"), search, api.FoundTasks)).root

    async def context(self, task_id: str, query: api.ContextQuery) -> api.TaskContext:
        return await self._client.get(_path("tasks", task_id, "context"), query, api.TaskContext)

    async def apply_context(self, task_id: str, order: api.ContextToApply) -> Recorded:
        return await self._client.post(_path("tasks", task_id, "context", "apply"), order, Recorded)

    async def complete_task(self, completion: api.Completion) -> api.Learnt:
        return await self._client.post(_path("complete-task"), completion, api.Learnt)

    async def patterns(self, query: api.PatternQuery) -> tuple[Pattern, ...]:
        return (await self._client.get(_path("patterns"), query, api.Patterns)).root

    async def preview_pattern(self, sampling: api.Sampling) -> PatternDraft:
        return await self._client.post(_path("patterns", "preview"), sampling, PatternDraft)

    async def extract_pattern(self, extraction: api.Extraction) -> api.Extracted:
        return await self._client.post(_path("patterns", "extract"), extraction, api.Extracted)

    async def rate_pattern(self, pattern_id: str, feedback: api.Feedback) -> api.FeedbackRecorded:
        return await self._client.post(_path("patterns", pattern_id, "feedback"), feedback, api.FeedbackRecorded)

    async def edit_pattern(self, pattern_id: str, edit: api.PatternEdit) -> Pattern:
        return await self._client.post(_path("patterns", pattern_id, "edit"), edit, Pattern)

    async def memories(self, query: api.MemoryQuery) -> api.MemoryPage:
        return await self._client.get(_path("memories"), query, api.MemoryPage)

    async def memory(self, memory_id: str) -> Memory:
        return await self._client.get(_path("memories", memory_id), NoInput(), Memory)

    async def add_lesson(self, lesson: api.NewLesson) -> Memory:
        return await self._client.post(_path("memories"), lesson, Memory)

    async def edit_memory(self, memory_id: str, edit: api.MemoryEdit) -> Memory:
        return await self._client.post(_path("memories", memory_id, "edit"), edit, Memory)

    async def playbook(self, query: api.PlaybookQuery) -> api.Playbook:
        return await self._client.get(_path("playbook"), query, api.Playbook)

    async def playbook_markdown(self, query: api.Scoped) -> str:
        return (await self._client.get(_path("playbook", "markdown"), query, api.Markdown)).markdown

    async def edit_bullet(self, bullet_id: str, edit: api.BulletEdit) -> Bullet:
        return await self._client.post(_path("playbook", bullet_id, "edit"), edit, Bullet)

    async def insights(self, query: api.Scoped) -> api.Insights:
        return await self._client.get(_path("insights"), query, api.Insights)

    async def reflections(self, query: api.ReflectionQuery) -> api.Reflections:
        return await self._client.get(_path("reflections"), query, api.Reflections)

    async def projects(self) -> api.Projects:
        return await self._client.get(_path("projects"), NoInput(), api.Projects)


def _path(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in ("memory", *parts))
