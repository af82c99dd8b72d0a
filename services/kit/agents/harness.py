"""The effects that every agent has: being started from templates, and calling its model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import JsonValue

from wakeline.contracts.agent import AUXILIARY, AgentStarted, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import ReviewRequested
from wakeline.contracts.models import Role
from wakeline.contracts.tools import MEMORY_TOOLS, READ_ONLY_TOOLS
from wakeline.services.kit.agents import recall
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.calling import Caller
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.agents.schemas import tool_schemas
from wakeline.services.kit.models.client import ModelClient
from wakeline.services.kit.service import Context
from wakeline.services.kit.session import Session
from wakeline.services.kit.text import clip

MAX_PROMPT_CHARS = 200_000


@dataclass(frozen=True)
class AgentSpec:
    """A job for a new agent."""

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
    topic: recall.Topic | None = None
    """With it, memory adds what it knows to the end of the first message."""
    mcp_tools: Sequence[dict[str, Any]] = ()
    """The schemas of the tools that it gets from MCP servers."""


class AgentEffects:
    def __init__(self, context: Context[Any], prompts: Path) -> None:
        self._log = context.log
        self._caller = Caller(context.log, ModelClient(context.session_id, context.parameters))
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

    async def start(self, session: Session, post: AgentSpec, system: str, opening: str, **values: Any) -> list[Event]:
        """Start an agent from two templates, which are also given its context `window` in characters."""
        model = session.settings.models.successor(post.model, post.role)
        window = session.settings.traits_of(model).context_window
        values["window"] = window * CHARS_PER_TOKEN
        prompt, profile = self.render(system, session, **values), session.settings.profile
        if profile.prompt and post.role not in AUXILIARY:
            prompt += f"\n\n# Standing instructions from the developer's profile\n\n{profile.prompt}"
        names = tuple(name for name in post.tools if session.settings.memory or name not in MEMORY_TOOLS)
        names = tuple(filter(profile.allows, names)) if post.role == "coder" and post.shows_tools else names
        mcp_tools = [schema for schema in post.mcp_tools if profile.allows(schema["function"]["name"])]
        tools = json.dumps([*tool_schemas(names), *mcp_tools] if post.shows_tools else [])
        started = AgentStarted(
            agent_id=post.agent_id,
            task_id=post.task_id,
            role=post.role,
            model=model,
            workspace_id=post.workspace_id,
            system=await self._log.put_text(prompt),
            tools=await self._log.put_text(tools),
            tool_names=(*names, *(tool["function"]["name"] for tool in mcp_tools)),
            context_window=window,
            prefix_tokens=(len(prompt) + len(tools)) // CHARS_PER_TOKEN,
            parameters=post.parameters,
            parent_id=post.parent_id,
            files=tuple(post.files),
        )
        text = self.render(opening, session, **values)
        recalled, preloaded = await recall.preload(self._log, session, started, post.topic)
        text = f"{text}\n\n{recalled}".strip()
        images = () if post.role in AUXILIARY or post.parent_id else session.start.images
        told = UserMessage(agent_id=post.agent_id, task_id=post.task_id, origin="task", text=text, images=images)
        return [started, told, *preloaded]

    async def start_review(self, session: Session, review: ReviewRequested, role: Role, system: str) -> list[Event]:
        tools = (*READ_ONLY_TOOLS, "search_code", "submit_review")
        topic = recall.Topic.of(review.spec, with_code_map=False)
        post = AgentSpec(review.review_id, review.task_id, role, review.model, review.workspace_id, tools, topic=topic)
        patch = await self._log.get_text(review.judgement.diff.patch)
        constraints = session.steerings.peoples_constraints(review.task_id)
        return await self.start(session, post, system, "review", review=review, patch=patch, constraints=constraints)

    async def call_model(
        self, session: Session, agent: Agent, on_progress: Callable[[], None] = lambda: None
    ) -> list[Event]:
        return await self._caller.call(session, agent, on_progress)

    async def ask_memory(self, session: Session, agent: Agent) -> list[Event]:
        return [await recall.use(self._log, session, agent)]
