"""Puts the librarian on the bus, with a handler for each kind of errand."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Message
from wakeline.services.memory.api import memories, patterns, reports, tasks
from wakeline.services.memory.library.fold import Library
from wakeline.services.memory.library.keeper import Keeper


@asynccontextmanager
async def serve_librarian(keeper: Keeper, *names: str) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for name in names:
            for kind, handle in _HANDLERS.items():
                answer = partial(_answer, keeper, handle)
                await stack.enter_async_context(keeper.log.bus.serve(kind, answer, librarian=name))
        yield


async def _answer(keeper: Keeper, handle: "Handler", errand: api.Errand[Any]) -> Message:
    return reports.fitted(await handle(keeper, await keeper.library(), errand))


Handler = Callable[[Keeper, Library, Any], Awaitable[Message]]
_HANDLERS: dict[type[api.Errand[Any]], Handler] = {
    api.StoreTask: tasks.store,
    api.SearchTasks: tasks.search,
    api.SuggestContext: tasks.suggest,
    api.CompleteTask: tasks.complete,
    api.ListPatterns: patterns.list_patterns,
    api.PreviewPattern: patterns.preview,
    api.ExtractPattern: patterns.extract,
    api.RatePattern: patterns.rate,
    api.EditPattern: patterns.edit_pattern,
    api.ListMemories: memories.list_memories,
    api.ReadMemory: memories.read_memory,
    api.AddLesson: memories.add_lesson,
    api.EditMemory: memories.edit_memory,
    api.ReadPlaybook: memories.read_playbook,
    api.ExportPlaybook: memories.export_playbook,
    api.EditBullet: memories.edit_bullet,
    api.ReadInsights: memories.read_insights,
    api.ListReflections: memories.list_reflections,
    api.ListProjects: memories.list_projects,
}
