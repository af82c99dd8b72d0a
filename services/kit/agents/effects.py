"""The effects that every agent has: being started from templates, calling its model, and asking memory."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import JsonValue

from wakeline.contracts.agent import AUXILIARY, AgentStarted, ToolCompleted, UserMessage
from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.conductor import ReviewRequested
from wakeline.contracts.memory import MemoryPreloaded, Shown
from wakeline.contracts.memory_requests import AskPreload, UseMemory
from wakeline.contracts.model.session import Session
from wakeline.contracts.models import Role
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.tools import TOOLS, tools_for
from wakeline.event_store.client import Log
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.agents.model_calls import ModelCaller
from wakeline.services.kit.agents.state import Agent, AgentCall, AgentsState, AskMemory, CallModel
from wakeline.services.kit.agents.tool_calls import completed, tool_schemas
from wakeline.services.kit.models.client import ModelClient
from wakeline.services.kit.service import Context
from wakeline.services.kit.text import clip, one_line

MAX_PROMPT_CHARS = 200_000
MEMORY_TOOL_SECONDS = 30
PRELOAD_WINDOW_SHARE = 16
TOPIC_CHARS = 4000


@dataclass(frozen=True)
class Topic:
    """What memory is asked about before an agent starts."""

    text: str
    with_code_map: bool

    @classmethod
    def of(cls, spec: TaskSpec, *, with_code_map: bool) -> "Topic":
        return cls("\n".join((spec.title, " ".join(spec.files), spec.description, *spec.acceptance)), with_code_map)


@dataclass(frozen=True)
class AgentSpec:
    """What a new agent is started with."""

    agent_id: str
    task_id: str | None
    role: Role
    model: str
    workspace_id: str
    tools: Sequence[str]
    shows_tools: bool = True
    parent_id: str | None = None
    files: Sequence[str] = ()
    parameters: dict[str, JsonValue] = field(default_factory=dict)
    topic: Topic | None = None
    """With it, memory adds what it knows to the end of the first message."""
    mcp_tools: Sequence[dict[str, Any]] = ()
    """The schemas of the tools that it gets from MCP servers."""


class AgentEffects:
    def __init__(self, context: Context[Any], prompts: Path) -> None:
        self._context: Context[AgentsState] = context
        self._log = context.log
        self._caller = ModelCaller(context.log, ModelClient(context.session_id, context.parameters))
        self._templates = Environment(
            loader=FileSystemLoader([prompts, Path(__file__).parent / "prompts"]),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters["clip"] = clip

    def render(self, template: str, session: Session, **values: Any) -> str:
        start = session.start
        text = self._templates.get_template(f"{template}.jinja").render(
            goal=start.goal,
            repository=start.repository,
            brief=session.brief,
            remarks=session.remarks,
            follow_ups=session.follow_ups,
            remembers=session.settings.memory is not None,
            **values,
        )
        return clip(text.strip(), MAX_PROMPT_CHARS)

    async def start(
        self, session: Session, spec: AgentSpec, system: str, opening: str, /, **values: Any
    ) -> list[Event]:
        """Start an agent from two templates, which are also given its context `window` in characters."""
        model = session.settings.models.successor(spec.model, spec.role)
        window = session.settings.traits_of(model).context_window
        values["window"] = window * CHARS_PER_TOKEN
        prompt, profile = self.render(system, session, **values), session.settings.profile
        if profile.prompt and spec.role not in AUXILIARY:
            prompt += f"\n\n# Standing instructions from the developer's profile\n\n{profile.prompt}"
        names = tuple(name for name in spec.tools if session.settings.memory or TOOLS[name].served_by != "memory")
        names = tuple(filter(profile.allows, names)) if spec.role == "coder" and spec.shows_tools else names
        mcp_tools = [schema for schema in spec.mcp_tools if profile.allows(schema["function"]["name"])]
        tools = json.dumps([*tool_schemas(names), *mcp_tools] if spec.shows_tools else [])
        started = AgentStarted(
            agent_id=spec.agent_id,
            task_id=spec.task_id,
            role=spec.role,
            model=model,
            workspace_id=spec.workspace_id,
            system=await self._log.put_text(prompt),
            tools=await self._log.put_text(tools),
            tool_names=(*names, *(tool["function"]["name"] for tool in mcp_tools)),
            context_window=window,
            prefix_tokens=(len(prompt) + len(tools)) // CHARS_PER_TOKEN,
            parameters=spec.parameters,
            parent_id=spec.parent_id,
            files=tuple(spec.files),
        )
        text = self.render(opening, session, **values)
        recalled, preloaded = await _preload(self._log, session, started, spec.topic)
        text = f"{text}\n\n{recalled}".strip()
        images = () if spec.role in AUXILIARY or spec.parent_id else session.start.images
        told = UserMessage(agent_id=spec.agent_id, task_id=spec.task_id, origin="task", text=text, images=images)
        return [started, told, *preloaded]

    async def start_review(self, session: Session, review: ReviewRequested, role: Role, system: str) -> list[Event]:
        topic, tools = Topic.of(review.spec, with_code_map=False), tools_for("reviewer")
        spec = AgentSpec(review.review_id, review.task_id, role, review.model, review.workspace_id, tools, topic=topic)
        patch = await self._log.get_text(review.judgement.diff.patch)
        constraints = session.steerings.peoples_constraints(review.task_id)
        return await self.start(session, spec, system, "review", review=review, patch=patch, constraints=constraints)

    async def call(self, effect: AgentCall, on_progress: Callable[[], None] = lambda: None) -> list[Event]:
        state = self._context.state()
        agent = state.agents[effect.agent_id]
        if isinstance(effect, CallModel):
            return await self._caller.call(state.session, agent, on_progress)
        assert isinstance(effect, AskMemory), "only the coder service has MCP servers, and it calls them itself"
        return [await _use_memory(self._log, state.session, agent)]


async def _preload(
    log: Log, session: Session, agent: AgentStarted, topic: Topic | None
) -> tuple[str, list[MemoryPreloaded]]:
    """The text for the end of the agent's first message, and the event that records it. Memory may fail."""
    settings = session.settings.memory
    if not (topic and settings and settings.preload_tokens):
        return "", []
    request = AskPreload(
        session_id=session.id,
        about=topic.text[:TOPIC_CHARS],
        with_code_map=topic.with_code_map,
        tokens=min(settings.preload_tokens, agent.context_window // PRELOAD_WINDOW_SHARE),
        seconds=settings.preload_seconds,
    )
    try:
        given = await log.bus.ask(request, timeout=settings.preload_seconds)
    except (Refused, Unavailable) as error:
        return "", [MemoryPreloaded(agent_id=agent.agent_id, task_id=agent.task_id, shown=Shown(), problem=_why(error))]
    return given.text, [MemoryPreloaded(agent_id=agent.agent_id, task_id=agent.task_id, shown=given.shown)]


async def _use_memory(log: Log, session: Session, agent: Agent) -> ToolCompleted:
    call = agent.open_call
    assert call, "memory is asked only for a recorded call"
    try:
        request = UseMemory(session_id=session.id, use=call, workspace_id=agent.start.workspace_id)
        return completed(call, (await log.bus.ask(request, timeout=MEMORY_TOOL_SECONDS)).output)
    except (Refused, Unavailable) as error:
        return completed(call, f"Error: {_why(error)}. Go on without {call.tool}.", is_error=True)


def _why(error: Exception) -> str:
    return f"memory failed: {one_line(error.detail, 300)}" if isinstance(error, Refused) else "memory did not answer"
