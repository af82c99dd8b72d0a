"""The effects that every agent has: being started from templates, and calling its model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import JsonValue

from wakeline.contracts.agent import AUXILIARY, AgentMessage, AgentStarted, ModelReplied, Role, Thinking, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import ReviewRequested
from wakeline.contracts.tools import MEMORY_TOOLS, READ_ONLY_TOOLS
from wakeline.event_store.client import Log
from wakeline.services.kit import llm
from wakeline.services.kit.agents import recall
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.agents.schemas import tool_schemas
from wakeline.services.kit.session import Session
from wakeline.services.kit.text import clip

MAX_PROMPT_CHARS = 200_000
MAX_SHOWN_CHARS = 20_000


@dataclass(frozen=True)
class Post:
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


class Harness:
    def __init__(self, log: Log, prompts: Path) -> None:
        self._log = log
        self._blobs: dict[str, str] = {}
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

    async def start(self, session: Session, post: Post, system: str, opening: str, **values: Any) -> list[Event]:
        """Start an agent from two templates, which are also given its context `window` in characters."""
        model = session.settings.models.successor(post.model, post.role)
        window = await llm.context_window(model, session.settings)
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
        return [
            started,
            UserMessage(agent_id=post.agent_id, task_id=post.task_id, origin="task", text=text),
            *preloaded,
        ]

    async def start_review(self, session: Session, review: ReviewRequested, role: Role, system: str) -> list[Event]:
        tools = (*READ_ONLY_TOOLS, "search_code", "submit_review")
        topic = recall.Topic.of(review.spec, with_code_map=False)
        post = Post(review.review_id, review.task_id, role, review.model, review.workspace_id, tools, topic=topic)
        patch = await self._log.get_text(review.judgement.diff.patch)
        constraints = session.steerings.peoples_constraints(review.task_id)
        return await self.start(session, post, system, "review", review=review, patch=patch, constraints=constraints)

    async def call_model(self, session: Session, agent: Agent) -> list[Event]:
        """The request is built from the log alone, so the log shows exactly what the model saw."""
        request = agent.request
        assert request, "a model is called only for a recorded request"
        messages = [{"role": "system", "content": await self._text(request.system)}, *agent.conversation.messages]
        tools = json.loads(await self._text(request.tools))
        result = await llm.complete(session.id, request, messages, tools, session.settings)
        return [result, *self._transcript(agent, result)] if isinstance(result, ModelReplied) else [result]

    async def ask_memory(self, session: Session, agent: Agent) -> list[Event]:
        return [await recall.use(self._log, session, agent)]

    def _transcript(self, agent: Agent, reply: ModelReplied) -> list[Event]:
        thought = reply.provider_fields.get("reasoning_content")
        return [
            kind(**agent.speaker, step=reply.step, text=clip(self._log.secrets.mask(text), MAX_SHOWN_CHARS))
            for kind, text in ((Thinking, thought), (AgentMessage, reply.text))
            if isinstance(text, str) and text.strip()
        ]

    async def _text(self, digest: str) -> str:
        if digest not in self._blobs:
            self._blobs[digest] = await self._log.get_text(digest)
        return self._blobs[digest]
