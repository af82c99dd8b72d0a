"""The effects that every agent has: being started from templates, calling its model, and asking memory."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import JsonValue

from wakeline.contracts.agent import AUXILIARY, AgentStarted, ToolCompleted, UserMessage
from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.conductor import ReviewRequested
from wakeline.contracts.diffs import without_pictures
from wakeline.contracts.memory import MemoryPreloaded, Shown
from wakeline.contracts.memory_requests import AskPreload, UseMemory
from wakeline.contracts.model.session import Session
from wakeline.contracts.models import Role
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.settings import Settings
from wakeline.contracts.tools.table import OUTSIDE_TOOLS, TOOLS, AgentKind, tools_for
from wakeline.event_store.client import Log
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.agents.model_calls import ModelCaller
from wakeline.services.kit.agents.state import AgentCall, AgentsState, AskMemory, CallModel, GiveGuidance
from wakeline.services.kit.agents.tool_calls import tool_schemas
from wakeline.services.kit.failures import clip_check_output, clip_output
from wakeline.services.kit.guidance.folders import FolderGuidance
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.client import ModelClient
from wakeline.services.kit.paths import relative_to
from wakeline.services.kit.service import Context
from wakeline.services.kit.text import clip, one_line
from wakeline.services.kit.trees import Tree

MAX_PROMPT_CHARS = 200_000
MEMORY_TOOL_SECONDS = 30
PRELOAD_WINDOW_SHARE = 16
TOPIC_CHARS = 4000
_INCLUDED = ("repository", "goal")
_ROLES: dict[AgentKind, Role] = {
    **dict.fromkeys(("coder", "subagent", "whole_files"), "coder"),
    **dict.fromkeys(("planner", "researcher", "router", "gate"), "planner"),
    "reviewer": "reviewer",
    "assessor": "guardian",
    "reflector": "memory",
}


@dataclass(frozen=True)
class AgentSpec:
    """What a new agent is started with."""

    kind: AgentKind
    agent_id: str
    task_id: str | None = None
    workspace_id: str = ""
    model: str = ""
    """For a coder or a reviewer. The settings give that of every other role."""
    parent_id: str | None = None
    files: Sequence[str] = ()
    parameters: dict[str, JsonValue] = field(default_factory=dict)
    topic: str = ""
    """What memory knows about this is added to the end of the first message."""
    with_code_map: bool = True
    """False for an agent that is shown the code itself."""
    works_on: Sequence[str] = ()
    """Paths from the repository's root. It starts with the guidance of their folders."""
    mcp_tools: Sequence[dict[str, Any]] = ()
    """The schemas of the tools that it gets from MCP servers."""
    continues: Agent | None = None
    """The agent whose conversation it begins with."""


def topic_of(task: TaskSpec) -> str:
    return "\n".join((task.title, " ".join(task.files), task.description, *task.acceptance))


@cache
def _templates(prompts: Path) -> Environment:
    """Shared by a process's sessions, so that each template is compiled once."""
    loader = FileSystemLoader([prompts, Path(__file__).parent / "prompts"])
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(
        clip=clip, clip_output=clip_output, clip_check_output=clip_check_output, relative_to=relative_to
    )
    return templates


class AgentEffects:
    def __init__(self, context: Context[Any], prompts: Path) -> None:
        self._context: Context[AgentsState] = context
        self._log = context.log
        self._caller = ModelCaller(context.log, ModelClient(context.session_id, context.parameters))
        self._templates = _templates(prompts)

    def warm_up(self, kind: AgentKind, opening: str) -> None:
        """Does the slow parts of a process's first `start` and first call. Blocking."""
        for name in (kind, opening, *_INCLUDED):
            self._templates.get_template(f"{name}.jinja")
        tool_schemas(tools_for(kind))
        direct.warm_up()

    def render(self, template: str, **values: Any) -> str:
        session = self._context.state().session
        text = self._templates.get_template(f"{template}.jinja").render(
            goal=session.start.goal,
            repository=session.start.repository,
            brief=session.brief,
            remarks=session.remarks,
            concerns=session.concerns,
            counterexamples=session.counterexamples,
            follow_ups=session.follow_ups,
            remembers=session.settings.memory is not None,
            **values,
        )
        return clip(text.strip(), MAX_PROMPT_CHARS)

    async def start(self, spec: AgentSpec, opening: str, /, **values: Any) -> list[Event]:
        """`opening` is the template of its first message. Both templates also get its `window`, in characters."""
        session, role = self._context.state().session, _ROLES[spec.kind]
        outside = session.settings.outside_coder(spec.model) if spec.kind == "coder" else None
        model = _model(spec, session.settings, outside)
        window = session.settings.traits_of(model).context_window
        values |= {"window": window * CHARS_PER_TOKEN, "outside": outside}
        prompt, text = self.render(spec.kind, **values), self.render(opening, **values)
        if (profile := session.settings.profile).prompt and role not in AUXILIARY:
            prompt += f"\n\n# Standing instructions from the developer's profile\n\n{profile.prompt}"
        names, tools = _tools(spec, session.settings, is_outside=bool(outside))
        started = AgentStarted(
            agent_id=spec.agent_id,
            task_id=spec.task_id,
            role=role,
            model=model,
            workspace_id=spec.workspace_id,
            system=await self._log.put_text(prompt),
            tools=await self._log.put_text(tools),
            tool_names=names,
            context_window=window,
            prefix_tokens=(len(prompt) + len(tools)) // CHARS_PER_TOKEN,
            parameters=spec.parameters,
            parent_id=spec.parent_id,
            files=tuple(spec.files),
            continues=spec.continues.id if spec.continues else None,
            messages_read=_general_messages_read(spec.continues, session) if spec.continues else 0,
            outside=outside,
        )
        recalled, preloaded = await _preload(self._log, session, started, spec)
        text = f"{text}\n\n{recalled}".strip()
        images = () if role in AUXILIARY or spec.parent_id or spec.continues else session.start.images
        told = UserMessage(agent_id=spec.agent_id, task_id=spec.task_id, origin="task", text=text, images=images)
        guidance = (spec.continues.guidance if spec.continues else FolderGuidance()).working_on(spec.works_on, session)
        return [started, told, *await self._guide(Agent(started, model, window, guidance=guidance)), *preloaded]

    async def _guide(self, agent: Agent) -> list[Event]:
        if not agent.guidance.owed:
            return []
        session = self._context.state().session
        read = Tree(self._context, session.base).documents
        text, files = await agent.guidance.message(session, agent.window * CHARS_PER_TOKEN, read)
        return [UserMessage(**agent.ids, origin="guidance", text=text, guidance_files=files)]

    async def start_review(self, review: ReviewRequested) -> list[Event]:
        kind: AgentKind = "reviewer" if review.stage == "peer" else "gate"
        patch = without_pictures(await self._log.get_text(review.judgement.diff.patch))
        # The gate holds the change against the goal, and memory has nothing on that.
        topic = topic_of(review.spec) if kind == "reviewer" else ""
        spec = AgentSpec(kind, review.review_id, review.task_id, review.workspace_id, review.model, topic=topic)
        spec = replace(spec, works_on=[file.path for file in review.judgement.diff.files])
        session = self._context.state().session
        constraints = session.steerings.peoples_constraints(review.task_id)
        by_hand = sorted({path for edit in session.hand_edits if edit.task_id == review.task_id for path in edit.paths})
        values = {"constraints": constraints, "by_hand": by_hand, "task": session.tasks.get(review.task_id)}
        return await self.start(spec, "review", review=review, patch=patch, **values)

    async def call(self, effect: AgentCall, on_progress: Callable[[], None] = lambda: None) -> list[Event]:
        state = self._context.state()
        agent = state.agents[effect.agent_id]
        if isinstance(effect, CallModel):
            return await self._caller.call(state.session, agent, on_progress)
        if isinstance(effect, GiveGuidance):
            return await self._guide(agent)
        assert isinstance(effect, AskMemory), "only the coder service has MCP servers, and it calls them itself"
        return [await _use_memory(self._log, state.session, agent)]


def _general_messages_read(agent: Agent, session: Session) -> int:
    read = session.messages_for(agent.start.task_id)[: agent.messages_read]
    return sum(message.task_id is None for message in read)


def _model(spec: AgentSpec, settings: Settings, outside: str | None) -> str:
    if outside:
        return settings.agents[outside].model or outside
    return settings.models.successor(spec.model, _ROLES[spec.kind])


def _tools(spec: AgentSpec, settings: Settings, *, is_outside: bool) -> tuple[tuple[str, ...], str]:
    """The names of the tools that the agent may call, and the schemas that its model is shown, as JSON."""
    names = [
        name for name in tools_for(spec.kind) if TOOLS[name].served_by != "memory" or settings.has_memory_tool(name)
    ]
    if is_outside:
        names = [name for name in names if name in OUTSIDE_TOOLS]
    if spec.kind == "whole_files":
        return tuple(names), "[]"  # Its calls are read out of its reply.
    schemas = [*tool_schemas(names), *spec.mcp_tools]
    if _ROLES[spec.kind] == "coder":
        schemas = [schema for schema in schemas if settings.profile.allows(schema["function"]["name"])]
    return tuple(schema["function"]["name"] for schema in schemas), json.dumps(schemas)


async def _preload(log: Log, session: Session, agent: AgentStarted, spec: AgentSpec) -> tuple[str, list[Event]]:
    """The text for the end of the agent's first message, and the event that records it. Memory may fail."""
    settings = session.settings.memory
    if not (spec.topic and settings and settings.preload_tokens):
        return "", []
    request = AskPreload(
        session_id=session.id,
        about=spec.topic[:TOPIC_CHARS],
        with_code_map=spec.with_code_map and spec.kind != "reviewer",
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
        return call.result((await log.bus.ask(request, timeout=MEMORY_TOOL_SECONDS)).output)
    except (Refused, Unavailable) as error:
        return call.result(f"Error: {_why(error)}. Go on without {call.tool}.", is_error=True)


def _why(error: Exception) -> str:
    return f"memory failed: {one_line(error.detail, 300)}" if isinstance(error, Refused) else "memory did not answer"
