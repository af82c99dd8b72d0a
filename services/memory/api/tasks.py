"""Storing, finding and completing tasks."""

import asyncio

from wakeline.contracts import memory as events
from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Refused
from wakeline.contracts.memory import ExecutionDetails, TaskRecord
from wakeline.contracts.remembered import Memory
from wakeline.contracts.tools import MAX_INSIGHTS, Insight, SubmitReflection
from wakeline.services.memory.api import reports
from wakeline.services.memory.api.errands import find, home_of, new_id, require
from wakeline.services.memory.library import matching, playbook, wording
from wakeline.services.memory.library.fold import Library
from wakeline.services.memory.library.keeper import Keeper

TASKS = {"memory_type": "task"}


async def store(keeper: Keeper, library: Library, errand: api.StoreTask) -> api.Stored:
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
    remembered = events.TaskRemembered(memory_id=new_id("m", errand), project=home_of(library, given), record=record)
    await keeper.record(remembered, request_id=errand.request_id)
    await keeper.wake_embedder()
    await keeper.index(remembered.project)
    return api.Stored(memory_id=remembered.memory_id)


async def search(keeper: Keeper, library: Library, errand: api.SearchTasks) -> api.FoundTasks:
    asked = errand.body
    where = TASKS | (asked.filters.model_dump(exclude_none=True) if asked.filters else {})
    found = await find(keeper, library.project(asked.project), asked.query, asked.top_k, where, asked.min_similarity)
    return api.FoundTasks(tuple(reports.found_task(*each) for each in found))


async def suggest(keeper: Keeper, library: Library, errand: api.SuggestContext) -> api.Suggestion:
    asked = library.project(errand.body.project)
    if errand.on_board:
        project, description = asked or errand.on_board.project, errand.on_board.description
    else:
        record = require(library.record_of(errand.task_id, asked), "task", errand.task_id)
        project, description = asked or record.project, reports.task_of(record).description
    limit = errand.body.top_k + len(library.tasks.get(errand.task_id, ()))
    found = await find(keeper, project, description, limit, TASKS)
    others = [each for each in found if reports.task_of(each[0]).task_id != errand.task_id][: errand.body.top_k]
    warnings = await find(keeper, project, description, 3, {"memory_type": ("warning", "error_fix")})
    known = [kept for kept in library.patterns_of(None) if kept.project in (None, project)]
    fitting = await asyncio.to_thread(matching.fitting, known, description, wording.task_type(description))
    advised = [kept.pattern for kept in fitting if kept.good > kept.bad][: errand.body.top_k]
    return reports.suggestion(errand.task_id, description, others, [memory for memory, _ in warnings], advised)


async def complete(keeper: Keeper, _: Library, errand: api.CompleteTask) -> api.Learnt:
    given = errand.body
    async with keeper.writing:
        record = await _settle(keeper, errand)
        said = wording.statements(f"{given.feedback or ''}\n{record.content}")
        drawn = (Insight(text=text, section=wording.section_for(text)) for text in dict.fromkeys(said))
        reflection = SubmitReflection(insights=tuple(drawn)[:MAX_INSIGHTS])
        curated = playbook.curate(await keeper.library(), record, reflection, None)
        library = await keeper.record(curated.model_copy(update={"task_id": None}), request_id=errand.request_id)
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
        task = require(errand.on_board, "task", given.task_id)
        if not task.is_settled:
            raise Refused("conflict", f"task {given.task_id} is not over; its session will record it when it is")
        told = TaskRecord(
            task_id=given.task_id,
            description=task.description,
            task_type=wording.task_type(task.description),
            agent_id=given.by,
            outcome=outcome,
        )
        remembered = events.TaskRemembered(memory_id=new_id("m", errand), project=task.project, record=told)
        return (await keeper.record(remembered)).memories[remembered.memory_id]
    if (reports.task_of(record).outcome == "success") != given.result.success:
        library = await keeper.record(events.MemoryRevised(memory_id=record.memory_id, by=given.by, outcome=outcome))
    return library.memories[record.memory_id]
