"""Listing, adding and editing memories and bullets, and the reports on them."""

from wakeline.contracts import memory as events
from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Refused
from wakeline.contracts.remembered import Bullet, Memory
from wakeline.services.memory.api import reports
from wakeline.services.memory.api.errands import changes_of, find, home_of, new_id, require
from wakeline.services.memory.library import playbook
from wakeline.services.memory.library.fold import Library, reaches
from wakeline.services.memory.library.keeper import Keeper

DEEPEST_SEARCH = 1000


async def list_memories(keeper: Keeper, library: Library, errand: api.ListMemories) -> api.MemoryPage:
    query = errand.body
    project = library.project(query.project)
    if query.query is None:
        everything = reversed(library.memories.values())
        listed = (each for each in everything if reaches(each, project) and each.retired == query.retired)
        return reports.page(((memory, None) for memory in listed), query)
    if query.retired:
        raise Refused("invalid", "retired memories can be listed, but not searched")
    limit = DEEPEST_SEARCH if query.stale is not None else min(query.offset + query.limit + 1, DEEPEST_SEARCH)
    where = {"memory_type": query.memory_type} if query.memory_type else {}
    return reports.page(await find(keeper, project, query.query, limit, where), query)


async def read_memory(_: Keeper, library: Library, errand: api.ReadMemory) -> Memory:
    return require(library.lesson(errand.memory_id), "memory", errand.memory_id)


async def add_lesson(keeper: Keeper, library: Library, errand: api.AddLesson) -> Memory:
    given, project = errand.body, home_of(library, errand.body)
    async with keeper.writing:
        told = events.MemorySaved(
            memory_id=new_id("m", errand), project=project, **given.model_dump(exclude={"project"})
        )
        saved = (await keeper.library()).merging(told)
        return (await keeper.record(saved, request_id=errand.request_id)).memories[saved.merged_into or saved.memory_id]


async def edit_memory(keeper: Keeper, library: Library, errand: api.EditMemory) -> Memory:
    key = require(library.lesson(errand.memory_id), "memory", errand.memory_id).memory_id
    revised = events.MemoryRevised(memory_id=key, **changes_of(errand.body))
    return (await keeper.record(revised, request_id=errand.request_id)).memories[key]


async def read_playbook(_: Keeper, library: Library, errand: api.ReadPlaybook) -> api.Playbook:
    bullets = library.playbook(library.project(errand.body.project), retired=errand.body.retired)
    return api.Playbook(bullets=tuple(bullets))


async def export_playbook(_: Keeper, library: Library, errand: api.ExportPlaybook) -> api.Markdown:
    return api.Markdown(markdown=playbook.markdown(library.playbook(library.project(errand.body.project))))


async def edit_bullet(keeper: Keeper, library: Library, errand: api.EditBullet) -> Bullet:
    key = errand.bullet_id
    require(library.bullets.get(key), "bullet", key)
    revised = events.BulletRevised(bullet_id=key, **changes_of(errand.body))
    return (await keeper.record(revised, request_id=errand.request_id)).bullets[key]


async def read_insights(_: Keeper, library: Library, errand: api.ReadInsights) -> api.Insights:
    return reports.insights(library, library.project(errand.body.project))


async def list_reflections(_: Keeper, library: Library, errand: api.ListReflections) -> api.Reflections:
    return reports.reflections(library, errand.body)


async def list_projects(_: Keeper, library: Library, errand: api.ListProjects) -> api.Projects:
    return reports.projects(library)
