"""Builds the REST API's replies from the fold of memories."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Message
from wakeline.contracts.memory import Memory, Pattern, TaskRecord
from wakeline.services.kit.text import clip, one_line
from wakeline.services.memory.knowledge.fold import Curation, Knowledge
from wakeline.services.memory.knowledge.playbook import TITLES
from wakeline.services.memory.recall import quoting

Report = TypeVar("Report", bound=Message)
Scored = tuple[Memory, float, float]
"""With its similarity and its match."""

MAX_REPLY_BYTES = 900_000
MAX_PITFALLS = 5
MAX_LATEST = 20
SUGGESTION_TOKENS = 3000


def task_of(memory: Memory) -> TaskRecord:
    assert memory.task, "only the records of tasks were asked for"
    return memory.task


def found_task(memory: Memory, similarity: float, match: float) -> api.FoundTask:
    task = task_of(memory)
    return api.FoundTask(
        **task.model_dump(include={"task_id", "description", "outcome", "agent_id", "learnings"}),
        similarity_score=similarity,
        match_score=match,
        completed_at=memory.created_at,
        execution_details=task.details.model_dump(mode="json"),
    )


def suggestion(
    task_id: str, description: str, tasks: Sequence[Scored], warnings: Sequence[Memory], patterns: Sequence[Pattern]
) -> api.Suggestion:
    similar = [memory for memory, *_ in tasks]
    context = api.TaskContext(
        task_id=task_id,
        task_description=description,
        similar_tasks=tuple(_similar(*each) for each in tasks),
        recommended_patterns=tuple(
            api.RecommendedPattern(pattern_id=each.pattern_id, name=each.name, confidence=each.confidence_score)
            for each in patterns
        ),
        known_pitfalls=pitfalls([*warnings, *similar], MAX_PITFALLS),
    )
    text = quoting.preload([*similar, *warnings], (), patterns, "", SUGGESTION_TOKENS).text
    return api.Suggestion(context=context, text=text)


def pitfalls(memories: Iterable[Memory], limit: int) -> tuple[str, ...]:
    texts = (one_line(text, 600) for memory in memories for text in _problems(memory) if text.strip())
    return tuple(dict.fromkeys(islice(texts, limit * 4)))[:limit]


def reflection(knowledge: Knowledge, curation: Curation) -> api.Reflection:
    event = curation.event
    memory = knowledge.memories[event.memory_id]
    task = task_of(memory)
    actions = Counter(change.action for change in event.changes)
    related = filter(None, map(knowledge.bullets.get, event.related))
    return api.Reflection(
        **event.model_dump(include={"memory_id", "project", "insights", "problem"}),
        **task.model_dump(include={"task_id", "task_type", "outcome", "agent_id"}),
        seq=curation.seq,
        time=curation.time,
        title=task.title,
        tags=memory.tags,
        errors=task.details.errors,
        related_playbook_entries=tuple(
            api.PlaybookEntry(entry_id=each.bullet_id, title=f"{TITLES[each.section]}: {one_line(each.text, 80)}")
            for each in related
        ),
        playbook_delta=api.PlaybookDelta(
            additions=actions["add"], modifications=actions["change"], deletions=actions["remove"]
        ),
        updated_bullets=tuple(change.text for change in event.changes if change.action != "remove"),
    )


def reflections(knowledge: Knowledge, query: api.ReflectionQuery) -> api.Reflections:
    later = (each for each in _curations(knowledge, knowledge.project(query.project)) if each.seq > query.after)
    return api.Reflections(reflections=tuple(reflection(knowledge, each) for each in islice(later, query.limit)))


def insights(knowledge: Knowledge, project: str | None) -> api.Insights:
    memories = list(knowledge.visible(project))
    tasks = [memory.task for memory in memories if memory.task]
    drawn = (text for curation in _curations(knowledge, project) for text in curation.event.insights)
    return api.Insights(
        memories=Counter(memory.memory_type for memory in memories),
        stale=sum(memory.stale for memory in memories),
        outcomes=Counter(task.outcome for task in tasks),
        task_types=Counter(task.task_type for task in tasks),
        tags=dict(Counter(tag for memory in memories for tag in memory.tags).most_common(MAX_LATEST)),
        bullets=len(knowledge.playbook(project)),
        patterns=len(knowledge.patterns_of(project)),
        insights=tuple(dict.fromkeys(drawn))[:MAX_LATEST],
        pitfalls=pitfalls(memories, MAX_LATEST),
    )


def projects(knowledge: Knowledge) -> api.Projects:
    counts = Counter(memory.project for memory in knowledge.visible(None))
    roots = {project: root for root, project in knowledge.roots.items()}
    listed = (api.ProjectSummary(project=key, root=roots.get(key), memories=counts[key]) for key in {**roots, **counts})
    return api.Projects(projects=tuple(listed))


def page(scored: Iterable[tuple[Memory, float | None, float | None]], query: api.MemoryQuery) -> api.MemoryPage:
    end = query.offset + query.limit
    found = [
        api.Listed(**dict(memory), similarity_score=similarity, match_score=match)
        for memory, similarity, match in islice(scored, query.offset, end + 1)
    ]
    return api.MemoryPage(memories=tuple(found[: query.limit]), next_offset=end if len(found) > query.limit else None)


def passes_filters(memory: Memory, query: api.MemoryQuery) -> bool:
    task = memory.task
    return (
        memory.retired == query.retired
        and query.memory_type in (None, memory.memory_type)
        and query.stale in (None, memory.stale)
        and query.outcome in (None, task and task.outcome)
        and _has_words(task.task_type if task else "", query.task_type)
        and _has_words(memory.by, query.agent_id)
    )


def mentions(memory: Memory, words: str | None) -> bool:
    return _has_words(f"{memory.task.description if memory.task else ''} {memory.content}", words)


def _has_words(text: str, words: str | None) -> bool:
    return not words or all(word in text.casefold() for word in words.casefold().split())


def within_bus_limit(report: Report) -> Report:
    """A reply that is too large for the bus keeps its entries, and has their long texts cut."""
    fitting = report
    for limit in (8000, 2000, 500, 150):
        if len(fitting.model_dump_json().encode()) <= MAX_REPLY_BYTES:
            break
        fitting = type(report).model_validate(_shortened(report.model_dump(exclude_unset=True), limit))
    return fitting


def _shortened(value: Any, limit: int, depth: int = 0) -> Any:
    most = None if depth < 2 else max(limit // 20, 20)
    match value:
        case str():
            return clip(value, limit)
        case list() | tuple():
            return [_shortened(item, limit, depth + 1) for item in value[:most]]
        case dict():
            return {key: _shortened(item, limit, depth + 1) for key, item in islice(value.items(), most)}
    return value


def _curations(knowledge: Knowledge, project: str | None) -> Iterable[Curation]:
    return (each for each in reversed(knowledge.curations) if project in (None, each.event.project))


def _similar(memory: Memory, similarity: float, match: float) -> api.SimilarTask:
    task = task_of(memory)
    return api.SimilarTask(
        task_id=task.task_id,
        description=task.description,
        similarity_score=similarity,
        match_score=match,
        key_learnings=task.learnings,
        avg_duration_seconds=task.details.duration_seconds,
    )


def _problems(memory: Memory) -> Sequence[str]:
    if (task := memory.task) is None:
        return [memory.content] if memory.memory_type in ("warning", "error_fix") else []
    return [*task.details.errors[-2:], *([] if task.outcome == "success" else [task.learnings])]
