"""What has been learnt: lessons and past tasks, patterns, the playbook, and insights."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError
from starlette.responses import Response

from wakeline.contracts import memory_api as api
from wakeline.contracts import memory_requests as requests
from wakeline.contracts.base import Refused
from wakeline.contracts.memory import Pattern, TaskOutcome
from wakeline.contracts.tools.crew import MemoryType
from wakeline.contracts.tools.submissions import PlaybookSection
from wakeline.gateway.dashboard.refusals import page_problem
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.memory.endpoints import ask_memory, list_memories

Tab = Literal["search", "patterns", "playbook", "insights"]
MEMORIES = 30
PATTERNS = 50
CHOICES = {
    "tabs": get_args(Tab),
    "memory_types": (*get_args(MemoryType), "task"),
    "outcomes": get_args(TaskOutcome),
    "playbook_sections": get_args(PlaybookSection),
}


class MemoryFilters(BaseModel):
    tab: Tab = "search"
    project: str | None = None
    query: str = ""
    memory_type: str | None = None
    outcome: TaskOutcome | None = None
    task_type: str = ""
    agent_id: str = ""
    pattern_type: str | None = None
    confidence: int = Field(default=0, ge=0, le=100)
    retired: bool = False
    cursor: int = Field(default=0, ge=0)
    memory: str | None = None
    """Shows only this one."""
    task: str | None = None
    """`SESSION.TASK`, to which a result can be sent."""
    extract: bool = False
    task_type_regex: str = ""
    min_samples: str = "3"
    dismissed: int = Field(default=0, ge=0)
    """The `seq` of the last notice that was closed."""


async def page(context: PageContext) -> Response:
    filters, gateway = context.query(MemoryFilters), context.gateway
    shown: dict[str, Any] = {"projects": (), "reflections": (), "problem": None}
    try:
        shown["projects"] = (await ask_memory(gateway, requests.ListProjects)).projects
        latest = api.ReflectionQuery(project=filters.project, limit=10 if filters.tab == "insights" else 1)
        shown["reflections"] = (await ask_memory(gateway, requests.ListReflections, body=latest)).reflections
        shown |= await TABS[filters.tab](context, filters)
    except (Refused, ValidationError) as error:
        shown["problem"] = page_problem(error).detail
    return await context.page("memory.html", **CHOICES, filters=filters, **shown)


async def _search(context: PageContext, filters: MemoryFilters) -> dict[str, Any]:
    if filters.memory:
        chosen = await ask_memory(context.gateway, requests.GetMemory, memory_id=filters.memory)
        return {"memories": [chosen], "next_offset": None}
    chosen_by = filters.model_dump(include={"project", "retired", "memory_type", "outcome"})
    typed = {name: getattr(filters, name).strip() or None for name in ("query", "task_type", "agent_id")}
    query = api.MemoryQuery(**chosen_by | typed, offset=filters.cursor, limit=MEMORIES)
    return dict(await list_memories(context.gateway, query))


async def _patterns(context: PageContext, filters: MemoryFilters) -> dict[str, Any]:
    async def listed(**narrowing: Any) -> tuple[Pattern, ...]:
        query = api.PatternQuery(project=filters.project, retired=filters.retired, limit=PATTERNS, **narrowing)
        return (await ask_memory(context.gateway, requests.ListPatterns, body=query)).root

    fitting = await listed(task_type=filters.task_type.strip() or None, pattern_type=filters.pattern_type)
    patterns = [each for each in fitting if round(each.confidence_score * 100) >= filters.confidence]
    shown: dict[str, Any] = {
        "pattern_types": sorted({each.pattern_type for each in await listed()}),
        "patterns": patterns,
        "is_cut": len(patterns) == PATTERNS,
        "draft": None,
        "draft_problem": None,
    }
    if filters.extract and filters.task_type_regex:
        try:
            sampling = api.Sampling(**filters.model_dump(include={"project", "task_type_regex", "min_samples"}))
            shown["draft"] = await ask_memory(context.gateway, requests.PreviewPattern, body=sampling)
        except (Refused, ValidationError) as error:
            shown["draft_problem"] = page_problem(error).detail
    return shown


async def _playbook(context: PageContext, filters: MemoryFilters) -> dict[str, Any]:
    query = api.PlaybookQuery(project=filters.project, retired=filters.retired)
    return {"bullets": (await ask_memory(context.gateway, requests.GetPlaybook, body=query)).bullets}


async def _insights(context: PageContext, filters: MemoryFilters) -> dict[str, Any]:
    scope = api.Scoped(project=filters.project)
    return {"insights": await ask_memory(context.gateway, requests.GetInsights, body=scope)}


TABS = {"search": _search, "patterns": _patterns, "playbook": _playbook, "insights": _insights}
PAGES = (PageRoute("/memory", "read", page),)
