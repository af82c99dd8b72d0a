"""Answers the gateway's requests about memory, and records what people change. It calls no model."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from wakeline.contracts import library as api
from wakeline.contracts import memory as events
from wakeline.contracts.base import Message, Refused
from wakeline.contracts.memory import Bullet, ExecutionDetails, Memory, Pattern, PatternDraft, TaskRecord
from wakeline.contracts.tools import MAX_INSIGHTS, Insight, SubmitReflection
from wakeline.services.memory import matching, patterns, playbook, reports, wording
from wakeline.services.memory.keeper import Keeper
from wakeline.services.memory.library import Library, reaches
from wakeline.services.memory.search.catalogue import Fields

Item = TypeVar("Item")

TASKS = {"memory_type": "task"}
DEEPEST_SEARCH = 1000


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


async def _store(keeper: Keeper, library: Library, errand: api.StoreTask) -> api.Stored:
    given = errand.body
    record = TaskRecord(
        task_id=given.task_id,
        description=given.task_description,
        task_type=wording.task_type(given.task_description),
        agent_id=given.agent_id or "unknown",
        outcome=given.outcome,
        learnings=given.learnings or "",
        details=given.execution_details or ExecutionDetails(),
    )
    remembered = events.TaskRemembered(memory_id=_new_id("m"), project=_home_of(library, given), record=record)
    await keeper.record(remembered)
    await keeper.wake_embedder()
    await keeper.index(remembered.project)
    return api.Stored(memory_id=remembered.memory_id)


async def _search(keeper: Keeper, library: Library, errand: api.SearchTasks) -> api.FoundTasks:
    asked = errand.body
    where = TASKS | (asked.filters.model_dump(exclude_none=True) if asked.filters else {})
    found = await _find(keeper, library.project(asked.project), asked.query, asked.top_k, where, asked.min_similarity)
    return api.FoundTasks(tuple(reports.found_task(*each) for each in found))


async def _suggest(keeper: Keeper, library: Library, errand: api.SuggestContext) -> api.Suggestion:
    asked = library.project(errand.body.project)
    if errand.on_board:
        project, description = asked or errand.on_board.project, errand.on_board.description
    else:
        record = _known(library.record_of(errand.task_id, asked), "task", errand.task_id)
        project, description = asked or record.project, reports.task_of(record).description
    limit = errand.body.top_k + len(library.tasks.get(errand.task_id, ()))
    found = await _find(keeper, project, description, limit, TASKS)
    others = [each for each in found if reports.task_of(each[0]).task_id != errand.task_id][: errand.body.top_k]
    warnings = await _find(keeper, project, description, 3, {"memory_type": ("warning", "error_fix")})
    known = [kept for kept in library.patterns_of(None) if kept.project in (None, project)]
    fitting = await asyncio.to_thread(matching.fitting, known, description, wording.task_type(description))
    advised = [kept.pattern for kept in fitting if kept.good > kept.bad][: errand.body.top_k]
    return reports.suggestion(errand.task_id, description, others, [memory for memory, _ in warnings], advised)


async def _complete(keeper: Keeper, _: Library, errand: api.CompleteTask) -> api.Learnt:
    given = errand.body
    async with keeper.writing:
        record = await _settle(keeper, errand)
        said = wording.statements(f"{given.feedback or ''}\n{record.content}")
        drawn = (Insight(text=text, section=wording.section_for(text)) for text in dict.fromkeys(said))
        reflection = SubmitReflection(insights=tuple(drawn)[:MAX_INSIGHTS])
        curated = playbook.curate(await keeper.library(), record, reflection, None)
        library = await keeper.record(curated.model_copy(update={"task_id": None}))
    latest = next(each for each in reversed(library.curations) if each.event.memory_id == record.memory_id)
    learnt = reports.reflection(library, latest).model_dump(include=set(api.Learnt.model_fields))
    failure = [] if given.result.success or not given.result.output else [given.result.output]
    return api.Learnt(**learnt | {"errors": (*learnt["errors"], *failure)})


async def _settle(keeper: Keeper, errand: api.CompleteTask) -> Memory:
    """The task's record, with the outcome that the caller gives."""
    given, library = errand.body, await keeper.library()
    outcome: events.TaskOutcome = "success" if given.result.success else "failure"
    record = library.record_of(given.task_id, library.project(given.project))
    if record is None:
        task = _known(errand.on_board, "task", given.task_id)
        if not task.is_settled:
            raise Refused("conflict", f"task {given.task_id} is not over; its session will record it when it is")
        told = TaskRecord(
            task_id=given.task_id,
            description=task.description,
            task_type=wording.task_type(task.description),
            agent_id=given.by,
            outcome=outcome,
        )
        remembered = events.TaskRemembered(memory_id=_new_id("m"), project=task.project, record=told)
        return (await keeper.record(remembered)).memories[remembered.memory_id]
    if (reports.task_of(record).outcome == "success") != given.result.success:
        library = await keeper.record(events.MemoryRevised(memory_id=record.memory_id, by=given.by, outcome=outcome))
    return library.memories[record.memory_id]


async def _list_patterns(_: Keeper, library: Library, errand: api.ListPatterns) -> api.Patterns:
    query = errand.body
    known = library.patterns_of(library.project(query.project))
    if query.task_type:
        fitting = await asyncio.to_thread(matching.fitting, known, query.task_type)
        known = [kept for kept in known if kept in fitting or kept.pattern.pattern_type == query.task_type]
    wanted = [kept.pattern for kept in known if query.pattern_type in (None, kept.pattern.pattern_type)]
    return api.Patterns(tuple(wanted[: query.limit]))


async def _preview(_: Keeper, library: Library, errand: api.PreviewPattern) -> PatternDraft:
    return patterns.draft([reports.task_of(memory) for memory in await _sample(library, errand.body)])


async def _extract(keeper: Keeper, library: Library, errand: api.ExtractPattern) -> api.Extracted:
    given = errand.body
    sample = await _sample(library, given)
    draft = patterns.draft([reports.task_of(memory) for memory in sample])
    if draft.samples_used < given.min_samples:
        counts = f"{draft.samples_used} successful tasks match, and min_samples is {given.min_samples}"
        raise Refused("invalid", f"too few samples: {counts}")
    projects = {memory.project for memory in sample}
    extracted = events.PatternExtracted(
        pattern_id=_new_id("p"),
        project=library.project(given.project) or (projects.pop() if len(projects) == 1 else None),
        name=given.pattern_name or given.task_type_regex,
        task_type_regex=given.task_type_regex,
        draft=draft,
        by=given.by,
    )
    await keeper.record(extracted)
    figures = draft.model_dump(include={"samples_used", "confidence_score"})
    return api.Extracted(pattern_id=extracted.pattern_id, name=extracted.name, **figures)


async def _sample(library: Library, sampling: api.Sampling) -> list[Memory]:
    """A task that was stored twice is one sample."""
    visible = library.visible(library.project(sampling.project))
    latest = {(each.project, each.task.task_id): each for each in reversed(list(visible)) if each.task}
    subjects = [(task.description, task.task_type) for task in map(reports.task_of, latest.values())]
    found = await asyncio.to_thread(matching.matches, sampling.task_type_regex, subjects)
    return [memory for memory, is_match in zip(latest.values(), found, strict=True) if is_match]


async def _rate(keeper: Keeper, library: Library, errand: api.RatePattern) -> api.FeedbackRecorded:
    given, key = errand.body, errand.pattern_id
    _known(library.patterns.get(key), "pattern", key)
    rated = events.PatternRated(
        pattern_id=key, helpful=given.helpful, task=given.task_id, comments=given.comments or "", by=given.by
    )
    pattern = (await keeper.record(rated)).patterns[key].pattern
    return api.FeedbackRecorded(pattern_id=key, new_confidence_score=pattern.confidence_score)


async def _edit_pattern(keeper: Keeper, library: Library, errand: api.EditPattern) -> Pattern:
    key = errand.pattern_id
    _known(library.patterns.get(key), "pattern", key)
    if errand.body.task_type_regex:
        await asyncio.to_thread(matching.compiled, errand.body.task_type_regex)
    return (await keeper.record(events.PatternRevised(pattern_id=key, **_changes(errand.body)))).patterns[key].pattern


async def _list_memories(keeper: Keeper, library: Library, errand: api.ListMemories) -> api.MemoryPage:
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
    return reports.page(await _find(keeper, project, query.query, limit, where), query)


async def _read_memory(_: Keeper, library: Library, errand: api.ReadMemory) -> Memory:
    return _known(library.lesson(errand.memory_id), "memory", errand.memory_id)


async def _add_lesson(keeper: Keeper, library: Library, errand: api.AddLesson) -> Memory:
    given, project = errand.body, _home_of(library, errand.body)
    async with keeper.writing:
        told = events.MemorySaved(memory_id=_new_id("m"), project=project, **given.model_dump(exclude={"project"}))
        saved = (await keeper.library()).merging(told)
        return (await keeper.record(saved)).memories[saved.merged_into or saved.memory_id]


async def _edit_memory(keeper: Keeper, library: Library, errand: api.EditMemory) -> Memory:
    key = _known(library.lesson(errand.memory_id), "memory", errand.memory_id).memory_id
    return (await keeper.record(events.MemoryRevised(memory_id=key, **_changes(errand.body)))).memories[key]


async def _read_playbook(_: Keeper, library: Library, errand: api.ReadPlaybook) -> api.Playbook:
    bullets = library.playbook(library.project(errand.body.project), retired=errand.body.retired)
    return api.Playbook(bullets=tuple(bullets))


async def _export_playbook(_: Keeper, library: Library, errand: api.ExportPlaybook) -> api.Markdown:
    return api.Markdown(markdown=playbook.markdown(library.playbook(library.project(errand.body.project))))


async def _edit_bullet(keeper: Keeper, library: Library, errand: api.EditBullet) -> Bullet:
    key = errand.bullet_id
    _known(library.bullets.get(key), "bullet", key)
    return (await keeper.record(events.BulletRevised(bullet_id=key, **_changes(errand.body)))).bullets[key]


async def _read_insights(_: Keeper, library: Library, errand: api.ReadInsights) -> api.Insights:
    return reports.insights(library, library.project(errand.body.project))


async def _list_reflections(_: Keeper, library: Library, errand: api.ListReflections) -> api.Reflections:
    return reports.reflections(library, errand.body)


async def _list_projects(_: Keeper, library: Library, errand: api.ListProjects) -> api.Projects:
    return reports.projects(library)


async def _find(
    keeper: Keeper, project: str | None, query: str, limit: int, where: Fields, least: float = 0
) -> list[reports.Scored]:
    await keeper.wake_embedder()
    return [(found.memory, found.similarity) for found in await keeper.search(project, query, limit, where, least)]


def _known(found: Item | None, kind: str, name: str) -> Item:
    if found is None:
        raise Refused("not_found", f"there is no {kind} {name[:100]!r}")
    return found


def _changes(edit: Message) -> dict[str, Any]:
    changes = edit.model_dump(exclude_none=True)
    if changes.keys() == {"by"}:
        raise Refused("invalid", "the edit changes nothing")
    return changes


def _home_of(library: Library, given: api.Scoped) -> str:
    return library.project(given.project) or api.DEFAULT_PROJECT


def _new_id(initial: str) -> str:
    return initial + secrets.token_hex(8)[:15]


Handler = Callable[[Keeper, Library, Any], Awaitable[Message]]
_HANDLERS: dict[type[api.Errand[Any]], Handler] = {
    api.StoreTask: _store,
    api.SearchTasks: _search,
    api.SuggestContext: _suggest,
    api.CompleteTask: _complete,
    api.ListPatterns: _list_patterns,
    api.PreviewPattern: _preview,
    api.ExtractPattern: _extract,
    api.RatePattern: _rate,
    api.EditPattern: _edit_pattern,
    api.ListMemories: _list_memories,
    api.ReadMemory: _read_memory,
    api.AddLesson: _add_lesson,
    api.EditMemory: _edit_memory,
    api.ReadPlaybook: _read_playbook,
    api.ExportPlaybook: _export_playbook,
    api.EditBullet: _edit_bullet,
    api.ReadInsights: _read_insights,
    api.ListReflections: _list_reflections,
    api.ListProjects: _list_projects,
}
