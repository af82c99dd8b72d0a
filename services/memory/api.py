"""Answers the gateway's requests about memory, and records what people change. It calls no chat model."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, TypeVar

from wakeline.contracts import memory as events
from wakeline.contracts import memory_api as api
from wakeline.contracts import memory_requests as requests
from wakeline.contracts.base import Message, Refused
from wakeline.contracts.memory import Bullet, ExecutionDetails, Memory, Pattern, TaskRecord
from wakeline.contracts.tools.submissions import MAX_INSIGHTS, Insight, SubmitReflection
from wakeline.services.memory import reports
from wakeline.services.memory.knowledge import patterns, playbook, regexes, text_rules
from wakeline.services.memory.knowledge.fold import Knowledge, is_visible_to
from wakeline.services.memory.knowledge.store import FoundMemory, MemoryStore
from wakeline.services.memory.search.keyword_index import Fields

Item = TypeVar("Item")

TASKS = {"memory_type": "task"}
DEEPEST_SEARCH = 1000


def serve_api(store: MemoryStore, worker: str) -> AbstractAsyncContextManager[None]:
    return store.log.bus.serve_together(dict.fromkeys(requests.API_REQUESTS, partial(answer, store)), worker=worker)


async def answer(store: MemoryStore, request: requests.ApiRequest[Any]) -> Message:
    knowledge, handler = await store.knowledge(), _HANDLERS.get(type(request))
    reply = await handler(store, knowledge, request) if handler else await _read(knowledge, request)
    return reports.within_bus_limit(reply)


async def _read(knowledge: Knowledge, request: requests.ApiRequest[Any]) -> Message:
    """Answers the requests that need neither a search nor a write."""
    match request:
        case requests.GetMemory(memory_id=key):
            return _require(knowledge.lesson(key), "memory", key)
        case requests.GetPlaybook(body=query):
            return api.Playbook(bullets=knowledge.playbook(knowledge.project(query.project), retired=query.retired))
        case requests.ExportPlaybook(body=scope):
            return api.Markdown(markdown=playbook.markdown(knowledge.playbook(knowledge.project(scope.project))))
        case requests.GetInsights(body=scope):
            return reports.insights(knowledge, knowledge.project(scope.project))
        case requests.ListReflections():
            return reports.reflections(knowledge, request.body)
        case requests.ListProjects():
            return reports.projects(knowledge)
        case requests.PreviewPattern():
            return patterns.draft([reports.task_of(memory) for memory in await _sample(knowledge, request.body)])
    raise Refused("invalid", f"memory has no handler for {type(request).__name__}")


async def store_task(store: MemoryStore, knowledge: Knowledge, request: requests.StoreTask) -> api.Stored:
    given = request.body
    record = TaskRecord(
        task_id=given.task_id,
        description=given.task_description,
        task_type=text_rules.task_type(given.task_description),
        agent_id=given.agent_id or "unknown",
        outcome=given.outcome,
        learnings=given.learnings or "",
        details=given.execution_details or ExecutionDetails(),
    )
    remembered = events.TaskRemembered(
        memory_id=_new_id("m", request), project=_project_of(knowledge, given), record=record, by=given.by
    )
    await store.record(remembered, request_id=request.request_id)
    await store.wait_until_searchable(remembered.project)
    return api.Stored(memory_id=remembered.memory_id)


async def search_tasks(store: MemoryStore, knowledge: Knowledge, request: requests.SearchTasks) -> api.FoundTasks:
    asked = request.body
    where = TASKS | (asked.filters.model_dump(exclude_none=True) if asked.filters else {})
    found = await _find(store, knowledge.project(asked.project), asked.query, asked.top_k, where, asked.min_similarity)
    return api.FoundTasks(tuple(reports.found_task(*each) for each in found))


async def suggest_context(store: MemoryStore, knowledge: Knowledge, request: requests.SuggestContext) -> api.Suggestion:
    asked = knowledge.project(request.body.project)
    if request.on_board:
        project, description = asked or request.on_board.project, request.on_board.description
    else:
        record = _require(knowledge.record_of(request.task_id, asked), "task", request.task_id)
        project, description = asked or record.project, reports.task_of(record).description
    limit = request.body.top_k + len(knowledge.tasks.get(request.task_id, ()))
    found = await _find(store, project, description, limit, TASKS)
    others = [each for each in found if reports.task_of(each.memory).task_id != request.task_id][: request.body.top_k]
    warnings = await _find(store, project, description, 3, {"memory_type": ("warning", "error_fix")})
    known = [tracked for tracked in knowledge.patterns_of(None) if tracked.project in (None, project)]
    fitting = await asyncio.to_thread(regexes.matching_patterns, known, description, text_rules.task_type(description))
    advised = [tracked.pattern for tracked in fitting if tracked.good > tracked.bad][: request.body.top_k]
    return reports.suggestion(request.task_id, description, others, [memory for memory, *_ in warnings], advised)


async def complete_task(store: MemoryStore, _: Knowledge, request: requests.CompleteTask) -> api.Learnt:
    given = request.body
    async with store.writing:
        record = await _record_with_outcome(store, request)
        said = text_rules.statements(f"{given.feedback or ''}\n{record.content}")
        drawn = (Insight(text=text, section=text_rules.section_for(text)) for text in dict.fromkeys(said))
        reflection = SubmitReflection(insights=tuple(drawn)[:MAX_INSIGHTS])
        curated = playbook.curate(await store.knowledge(), record, reflection, None)
        curated = curated.model_copy(update={"task_id": None, "by": given.by})
        knowledge = await store.record(curated, request_id=request.request_id)
    latest = next(each for each in reversed(knowledge.curations) if each.event.memory_id == record.memory_id)
    learnt = reports.reflection(knowledge, latest).model_dump(include=set(api.Learnt.model_fields))
    failure = [] if given.result.success or not given.result.output else [given.result.output]
    return api.Learnt(**learnt | {"errors": (*learnt["errors"], *failure)})


async def _record_with_outcome(store: MemoryStore, request: requests.CompleteTask) -> Memory:
    """The task's record, with the outcome that the caller gives."""
    given, knowledge = request.body, await store.knowledge()
    outcome: events.TaskOutcome = "success" if given.result.success else "failure"
    record = knowledge.record_of(given.task_id, knowledge.project(given.project))
    if record is None:
        task = _require(request.on_board, "task", given.task_id)
        if not task.is_settled:
            raise Refused("conflict", f"task {given.task_id} is not over; its session will record it when it is")
        new = TaskRecord(
            task_id=given.task_id,
            description=task.description,
            task_type=text_rules.task_type(task.description),
            agent_id=given.by,
            outcome=outcome,
        )
        remembered = events.TaskRemembered(
            memory_id=_new_id("m", request), project=task.project, record=new, by=given.by
        )
        return (await store.record(remembered)).memories[remembered.memory_id]
    if (reports.task_of(record).outcome == "success") != given.result.success:
        knowledge = await store.record(events.MemoryRevised(memory_id=record.memory_id, by=given.by, outcome=outcome))
    return knowledge.memories[record.memory_id]


async def list_patterns(_: MemoryStore, knowledge: Knowledge, request: requests.ListPatterns) -> api.Patterns:
    query = request.body
    known = knowledge.patterns_of(knowledge.project(query.project), retired=query.retired)
    if query.task_type:
        fitting = await asyncio.to_thread(regexes.matching_patterns, known, query.task_type)
        known = [tracked for tracked in known if tracked in fitting or tracked.pattern.pattern_type == query.task_type]
    wanted = [tracked.pattern for tracked in known if query.pattern_type in (None, tracked.pattern.pattern_type)]
    return api.Patterns(tuple(wanted[: query.limit]))


async def extract_pattern(store: MemoryStore, knowledge: Knowledge, request: requests.ExtractPattern) -> api.Extracted:
    given = request.body
    sample = await _sample(knowledge, given)
    draft = patterns.draft([reports.task_of(memory) for memory in sample])
    if draft.samples_used < given.min_samples:
        counts = f"{draft.samples_used} successful tasks match, and min_samples is {given.min_samples}"
        raise Refused("invalid", f"too few samples: {counts}")
    projects = {memory.project for memory in sample}
    extracted = events.PatternExtracted(
        pattern_id=_new_id("p", request),
        project=knowledge.project(given.project) or (projects.pop() if len(projects) == 1 else None),
        name=given.pattern_name or given.task_type_regex,
        task_type_regex=given.task_type_regex,
        draft=draft,
        by=given.by,
    )
    await store.record(extracted, request_id=request.request_id)
    figures = draft.model_dump(include={"samples_used", "confidence_score"})
    return api.Extracted(pattern_id=extracted.pattern_id, name=extracted.name, **figures)


async def _sample(knowledge: Knowledge, sampling: api.Sampling) -> list[Memory]:
    """A task that was stored twice is one sample."""
    visible = knowledge.visible(knowledge.project(sampling.project))
    latest = {(each.project, each.task.task_id): each for each in reversed(list(visible)) if each.task}
    subjects = [(task.description, task.task_type) for task in map(reports.task_of, latest.values())]
    found = await asyncio.to_thread(regexes.matches, sampling.task_type_regex, subjects)
    return [memory for memory, is_match in zip(latest.values(), found, strict=True) if is_match]


async def rate_pattern(store: MemoryStore, knowledge: Knowledge, request: requests.RatePattern) -> api.FeedbackRecorded:
    given, key = request.body, request.pattern_id
    _require(knowledge.patterns.get(key), "pattern", key)
    rated = events.PatternRated(
        pattern_id=key, helpful=given.helpful, task=given.task_id, comments=given.comments or "", by=given.by
    )
    pattern = (await store.record(rated, request_id=request.request_id)).patterns[key].pattern
    return api.FeedbackRecorded(pattern_id=key, new_confidence_score=pattern.confidence_score)


async def edit_pattern(store: MemoryStore, knowledge: Knowledge, request: requests.EditPattern) -> Pattern:
    key = request.pattern_id
    tracked = _require(knowledge.patterns.get(key), "pattern", key)
    if not (changes := _changes_of(request.body, **dict(tracked.pattern), retired=tracked.retired)):
        return tracked.pattern
    if request.body.task_type_regex:
        await asyncio.to_thread(regexes.compiled, request.body.task_type_regex)
    revised = events.PatternRevised(pattern_id=key, by=request.body.by, **changes)
    return (await store.record(revised, request_id=request.request_id)).patterns[key].pattern


async def list_memories(store: MemoryStore, knowledge: Knowledge, request: requests.ListMemories) -> api.MemoryPage:
    query = request.body
    project = knowledge.project(query.project)
    everything = reversed(knowledge.memories.values())
    allowed = (each for each in everything if is_visible_to(each, project) and reports.passes_filters(each, query))
    if query.query is None or query.retired:
        return reports.page(((each, None, None) for each in allowed if reports.mentions(each, query.query)), query)
    # The ranking depends on the depth, so every page is cut from a search of the same depth.
    where = {"memory_id": [each.memory_id for each in allowed]}
    return reports.page(await _find(store, project, query.query, DEEPEST_SEARCH, where), query)


async def add_lesson(store: MemoryStore, knowledge: Knowledge, request: requests.AddLesson) -> Memory:
    given, project = request.body, _project_of(knowledge, request.body)
    async with store.writing:
        new = events.MemorySaved(
            memory_id=_new_id("m", request), project=project, **given.model_dump(exclude={"project"})
        )
        saved = (await store.knowledge()).deduplicated(new)
        return (await store.record(saved, request_id=request.request_id)).memories[saved.merged_into or saved.memory_id]


async def edit_memory(store: MemoryStore, knowledge: Knowledge, request: requests.EditMemory) -> Memory:
    memory = _require(knowledge.lesson(request.memory_id), "memory", request.memory_id)
    if not (changes := _changes_of(request.body, **dict(memory))):
        return memory
    revised = events.MemoryRevised(memory_id=memory.memory_id, by=request.body.by, **changes)
    return (await store.record(revised, request_id=request.request_id)).memories[memory.memory_id]


async def edit_bullet(store: MemoryStore, knowledge: Knowledge, request: requests.EditBullet) -> Bullet:
    key = request.bullet_id
    bullet = _require(knowledge.bullets.get(key), "bullet", key)
    if not (changes := _changes_of(request.body, **dict(bullet))):
        return bullet
    revised = events.BulletRevised(bullet_id=key, by=request.body.by, **changes)
    return (await store.record(revised, request_id=request.request_id)).bullets[key]


async def _find(
    store: MemoryStore, project: str | None, query: str, limit: int, where: Fields, min_similarity: float = 0
) -> list[FoundMemory]:
    await store.wait_until_searchable(project)
    return await store.search(project, query, limit, where, min_similarity)


def _require(found: Item | None, kind: str, name: str) -> Item:
    if found is None:
        raise Refused("not_found", f"there is no {kind} {name[:100]!r}")
    return found


def _changes_of(edit: Message, /, **current: Any) -> dict[str, Any]:
    """Only what differs, as a new text clears a memory's stale mark, and any edit takes a bullet from the curator."""
    if not (given := edit.model_dump(exclude_none=True, exclude={"by"})):
        raise Refused("invalid", "the edit changes nothing")
    return {name: value for name, value in given.items() if _comparable(value) != _comparable(current[name])}


def _comparable(value: object) -> object:
    """A browser or an editor changes the ends of a text and of its lines."""
    return value.strip().splitlines() if isinstance(value, str) else value


def _project_of(knowledge: Knowledge, given: api.Scoped) -> str:
    return knowledge.project(given.project) or api.DEFAULT_PROJECT


def _new_id(initial: str, request: requests.ApiRequest[Any]) -> str:
    """A repeated call gets the id that it got before."""
    return initial + (request.request_id or secrets.token_hex(8)).replace("-", "")[:15]


_HANDLERS: dict[type[requests.ApiRequest[Any]], Callable[[MemoryStore, Knowledge, Any], Awaitable[Message]]] = {
    requests.StoreTask: store_task,
    requests.SearchTasks: search_tasks,
    requests.SuggestContext: suggest_context,
    requests.CompleteTask: complete_task,
    requests.ListPatterns: list_patterns,
    requests.ExtractPattern: extract_pattern,
    requests.RatePattern: rate_pattern,
    requests.EditPattern: edit_pattern,
    requests.ListMemories: list_memories,
    requests.AddLesson: add_lesson,
    requests.EditMemory: edit_memory,
    requests.EditBullet: edit_bullet,
}
