"""One agent's state, folded from its transcript."""

import json
from dataclasses import dataclass, field
from typing import TypedDict

from wakeline.contracts import agent as transcript
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SteeringAcknowledged
from wakeline.contracts.images import Image
from wakeline.contracts.outside import ModelCallStarted, TurnOver
from wakeline.contracts.settings import Settings
from wakeline.contracts.tools.crew import Todo, TodoWrite
from wakeline.contracts.tools.table import tool_spec
from wakeline.services.kit.agents.conversation import Conversation, portable_id, reply_entry, result_entry, user_entry
from wakeline.services.kit.guidance.folders import FolderGuidance


class AgentEventIds(TypedDict):
    """The fields that every `AgentEvent` has."""

    agent_id: str
    task_id: str | None


@dataclass(frozen=True)
class Agent:
    start: transcript.AgentStarted
    model: str
    window: int
    conversation: Conversation = field(default_factory=Conversation)
    summary: str = ""
    """A summary of the steps that compactions have removed."""
    todos: tuple[Todo, ...] = ()
    messages_read: int = 0
    """How many of a person's messages it has been given."""
    notices_read: int = 0
    guidance: FolderGuidance = field(default_factory=FolderGuidance)
    is_just_guided: bool = False
    """A folder's guidance is the last thing in its conversation."""
    steerings_read: frozenset[str] = frozenset()
    """The interventions that it has read."""
    profile_changes: int = 0
    """How many of the session's changes of profile it has been told of."""
    is_injected: bool = False
    """The last of `calls` is an intervention's, and not the model's."""
    requests: int = 0
    request: transcript.ModelRequested | None = None
    proxied_calls: frozenset[int] = frozenset()
    """The steps of an outside agent's model calls that are in flight."""
    lost_calls: int = 0
    """Model calls that a stop or a crash cut short. The next call that is charged for pays for them too."""
    failure: transcript.ModelFailed | None = None
    is_garbled: bool = False
    """The provider could not parse its last reply, and it has not been told."""
    reply: transcript.ModelReplied | None = None
    calls: tuple[transcript.ToolCall, ...] = ()
    answered: int = 0
    """How many of `calls` have their result."""
    open_call: transcript.ToolUse | None = None
    strikes: int = 0
    """Replies in a row with no call that could be used."""
    undercount: int = 0
    """By how much the provider's count of tokens exceeded our estimate."""
    new_images: tuple[Image, ...] = ()
    """The images that have come since its last request."""
    tree: str | None = None
    result: transcript.ToolUse | None = None
    """The call that ended its work. A new message sets it going again."""

    @property
    def id(self) -> str:
        return self.start.agent_id

    @property
    def ids(self) -> AgentEventIds:
        return {"agent_id": self.id, "task_id": self.start.task_id}

    @property
    def steps(self) -> int:
        return self.reply.step if self.reply else 0

    @property
    def tokens(self) -> int:
        return self.start.prefix_tokens + self.conversation.tokens + self.undercount

    @property
    def between_steps(self) -> bool:
        return self.request is None and self.answered == len(self.calls)

    @property
    def awaits_guidance(self) -> bool:
        return bool(self.guidance.owed) and self.between_steps and self.result is None


def evolve_agent(agent: Agent, event: transcript.AgentEvent) -> Agent:
    if agent.lost_calls and transcript.charge_of(event):
        agent = replace(agent, lost_calls=0)
    if agent.start.outside:
        return _evolve_outside(agent, event)
    match event:
        case transcript.UserMessage():
            return _told(agent, event)
        case SteeringAcknowledged():
            return _steered(agent, event)
        case transcript.ModelRequested():
            requests = agent.requests + 1
            return replace(agent, request=event, requests=requests, failure=None, is_garbled=False, new_images=())
        case transcript.ModelReplied():
            return _replied(agent, event)
        case transcript.ModelFailed(kind="garbled"):
            return replace(agent, request=None, strikes=agent.strikes + 1, is_garbled=True)
        case transcript.ModelFailed(kind="interrupted"):
            return replace(agent, request=None)
        case transcript.ImagesWithheld():
            return replace(agent, new_images=())
        case transcript.ModelFailed():
            window = min(agent.window, agent.tokens) if event.kind == "context" else agent.window
            return replace(agent, request=None, failure=event, window=window)
        case transcript.ToolUse():
            todos = TodoWrite.model_validate(event.input).todos if event.tool == "TodoWrite" else agent.todos
            return replace(agent, open_call=event, strikes=0, todos=todos)
        case transcript.ToolCompleted():
            return _completed(agent, event)
        case transcript.ContextCompacted():
            conversation = agent.conversation.compacted(event)
            undercount = agent.undercount * conversation.tokens // max(agent.conversation.tokens, 1)
            return replace(agent, conversation=conversation, summary=event.summary, undercount=undercount, failure=None)
    return agent


def _evolve_outside(agent: Agent, event: transcript.AgentEvent) -> Agent:
    """It keeps its own context, so its `conversation` is only what it is told, and `open_call` one of our tools."""
    match event:
        case transcript.UserMessage():
            return _told(agent, event)
        case SteeringAcknowledged():
            return _steered(agent, event)
        case transcript.ModelFailed(kind="outage" | "setup"):
            return replace(agent, failure=event)
        case ModelCallStarted():
            return replace(agent, proxied_calls=agent.proxied_calls | {event.step})
        case transcript.ModelReplied() | transcript.ModelFailed():
            return replace(agent, proxied_calls=agent.proxied_calls - {event.step})
        case TurnOver():  # A call that was cancelled before it was sent has no result.
            return replace(agent, proxied_calls=frozenset())
        case transcript.ToolUse(reported=False):
            return replace(agent, open_call=event)
        case transcript.ToolCompleted() if agent.is_injected:
            return _completed(agent, event)
        case transcript.ToolCompleted() if (use := agent.open_call) and use.call_id == event.call_id:
            result = use if tool_spec(use.tool).is_final and not event.is_error else agent.result
            return replace(agent, open_call=None, tree=event.tree or agent.tree, result=result)
    return agent


def resumed(agent: Agent, settings: Settings) -> Agent:
    """After a resume or a fork, a provider that was down is tried again, with the model that is now chosen."""
    if agent.failure and agent.failure.kind in ("outage", "setup"):
        agent = replace(agent, failure=None)
    if name := agent.start.outside:
        chosen = (name in settings.agents and settings.agents[name].model) or agent.model
        return replace(agent, model=chosen, start=agent.start.model_copy(update={"model": chosen}))
    if (model := settings.models.successor(agent.model, agent.start.role)) != agent.model:
        agent = _with_model(agent, model, settings)
    known = settings.traits[agent.model].context_window if agent.model in settings.traits else agent.window
    return replace(agent, window=settings.context_windows.get(agent.model, min(known, agent.window)))


def continuing(fresh: Agent, earlier: Agent, settings: Settings) -> Agent:
    """Its steps are numbered on from the earlier agent's, since compaction goes by those numbers."""
    earlier = earlier if earlier.model == fresh.model else _with_model(earlier, fresh.model, settings)
    return replace(
        fresh,
        conversation=earlier.conversation,
        summary=earlier.summary,
        guidance=earlier.guidance,
        reply=earlier.reply,
        undercount=earlier.undercount,
        new_images=earlier.new_images,
        messages_read=fresh.start.messages_read,
    )


def cut_short(agent: Agent) -> Agent:
    lost = 1 if agent.request else len(agent.proxied_calls)
    return replace(agent, lost_calls=agent.lost_calls + lost, proxied_calls=frozenset()) if lost else agent


def _with_model(agent: Agent, model: str, settings: Settings) -> Agent:
    conversation = agent.conversation.for_another_model()
    if traits := settings.traits.get(model):
        images = (Image(**image) for message in conversation.messages for image in message.get("images", ()))
        agent = replace(agent, window=traits.context_window, failure=None, new_images=tuple(images))
    calls = tuple(call.model_copy(update={"id": portable_id(agent.steps, call.id)}) for call in agent.calls)
    return replace(agent, model=model, request=None, calls=calls, conversation=conversation)


def _told(agent: Agent, message: transcript.UserMessage) -> Agent:
    entry = user_entry(agent.steps if message.origin == "loop" else None, message.text, message.images)
    return replace(
        agent,
        conversation=agent.conversation.add(entry),
        new_images=agent.new_images + message.images,
        messages_read=agent.messages_read + (message.origin in transcript.MESSAGE_ORIGINS),
        notices_read=agent.notices_read + (message.origin == "notice"),
        is_just_guided=message.origin == "guidance",
        is_garbled=agent.is_garbled and message.origin != "loop",
        result=None,
    )


def _steered(agent: Agent, read: SteeringAcknowledged) -> Agent:
    agent = replace(agent, steerings_read=agent.steerings_read | {read.steering_id}, strikes=0)
    if read.call is None:
        return agent
    call = transcript.ToolCall(id=read.steering_id, name=read.call.tool, arguments=json.dumps(read.call.input))
    return replace(agent, calls=(*agent.calls, call), is_injected=True)


def _replied(agent: Agent, reply: transcript.ModelReplied) -> Agent:
    estimate = agent.start.prefix_tokens + agent.conversation.tokens
    return replace(
        agent,
        conversation=agent.conversation.add(reply_entry(reply)),
        request=None,
        reply=reply,
        is_just_guided=False,
        calls=reply.tool_calls,
        answered=0,
        strikes=agent.strikes + 1,
        undercount=max(reply.usage.input_tokens - estimate, 0),
    )


def _completed(agent: Agent, completed: transcript.ToolCompleted) -> Agent:
    call = agent.calls[agent.answered]
    entry = result_entry(agent.steps, call, completed.output, completed.images)
    if agent.is_injected:
        # Providers refuse a result that follows no call of the model's.
        said = f"The result of {call.name}({call.arguments}):\n\n{completed.output}"
        entry = user_entry(agent.steps, said, completed.images)
    return replace(
        agent,
        conversation=agent.conversation.add(entry),
        answered=agent.answered + 1,
        open_call=None,
        is_injected=False,
        new_images=agent.new_images + completed.images,
        tree=completed.tree or agent.tree,
        result=agent.open_call if tool_spec(completed.tool).is_final and not completed.is_error else None,
    )
