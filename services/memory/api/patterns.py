"""Making, listing, rating and editing patterns."""

import asyncio

from wakeline.contracts import memory as events
from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Refused
from wakeline.contracts.memory import PatternDraft
from wakeline.contracts.remembered import Memory, Pattern
from wakeline.services.memory.api import reports
from wakeline.services.memory.api.errands import changes_of, new_id, require
from wakeline.services.memory.library import matching, patterns
from wakeline.services.memory.library.fold import Library
from wakeline.services.memory.library.keeper import Keeper


async def list_patterns(_: Keeper, library: Library, errand: api.ListPatterns) -> api.Patterns:
    query = errand.body
    known = library.patterns_of(library.project(query.project), retired=query.retired)
    if query.task_type:
        fitting = await asyncio.to_thread(matching.fitting, known, query.task_type)
        known = [kept for kept in known if kept in fitting or kept.pattern.pattern_type == query.task_type]
    wanted = [kept.pattern for kept in known if query.pattern_type in (None, kept.pattern.pattern_type)]
    return api.Patterns(tuple(wanted[: query.limit]))


async def preview(_: Keeper, library: Library, errand: api.PreviewPattern) -> PatternDraft:
    return patterns.draft([reports.task_of(memory) for memory in await _sample(library, errand.body)])


async def extract(keeper: Keeper, library: Library, errand: api.ExtractPattern) -> api.Extracted:
    given = errand.body
    sample = await _sample(library, given)
    draft = patterns.draft([reports.task_of(memory) for memory in sample])
    if draft.samples_used < given.min_samples:
        counts = f"{draft.samples_used} successful tasks match, and min_samples is {given.min_samples}"
        raise Refused("invalid", f"too few samples: {counts}")
    projects = {memory.project for memory in sample}
    extracted = events.PatternExtracted(
        pattern_id=new_id("p", errand),
        project=library.project(given.project) or (projects.pop() if len(projects) == 1 else None),
        name=given.pattern_name or given.task_type_regex,
        task_type_regex=given.task_type_regex,
        draft=draft,
        by=given.by,
    )
    await keeper.record(extracted, request_id=errand.request_id)
    figures = draft.model_dump(include={"samples_used", "confidence_score"})
    return api.Extracted(pattern_id=extracted.pattern_id, name=extracted.name, **figures)


async def _sample(library: Library, sampling: api.Sampling) -> list[Memory]:
    """A task that was stored twice is one sample."""
    visible = library.visible(library.project(sampling.project))
    latest = {(each.project, each.task.task_id): each for each in reversed(list(visible)) if each.task}
    subjects = [(task.description, task.task_type) for task in map(reports.task_of, latest.values())]
    found = await asyncio.to_thread(matching.matches, sampling.task_type_regex, subjects)
    return [memory for memory, is_match in zip(latest.values(), found, strict=True) if is_match]


async def rate(keeper: Keeper, library: Library, errand: api.RatePattern) -> api.FeedbackRecorded:
    given, key = errand.body, errand.pattern_id
    require(library.patterns.get(key), "pattern", key)
    rated = events.PatternRated(
        pattern_id=key, helpful=given.helpful, task=given.task_id, comments=given.comments or "", by=given.by
    )
    pattern = (await keeper.record(rated, request_id=errand.request_id)).patterns[key].pattern
    return api.FeedbackRecorded(pattern_id=key, new_confidence_score=pattern.confidence_score)


async def edit_pattern(keeper: Keeper, library: Library, errand: api.EditPattern) -> Pattern:
    key = errand.pattern_id
    require(library.patterns.get(key), "pattern", key)
    if errand.body.task_type_regex:
        await asyncio.to_thread(matching.compiled, errand.body.task_type_regex)
    revised = events.PatternRevised(pattern_id=key, **changes_of(errand.body))
    return (await keeper.record(revised, request_id=errand.request_id)).patterns[key].pattern
