"""The agent loop that every role shares: a pure function from an agent's state to its next events."""

from dataclasses import dataclass

from pydantic import JsonValue

from wakeline.contracts.agent import (
    AUXILIARY,
    SYSTEM_LABEL,
    ImagesWithheld,
    ModelRequested,
    Origin,
    ProfileAdopted,
    UserMessage,
)
from wakeline.contracts.base import Event
from wakeline.contracts.guardian import SteeringAcknowledged
from wakeline.contracts.model.session import Session
from wakeline.contracts.model.steering import wording
from wakeline.contracts.models import Effort, Role
from wakeline.contracts.session import MessageSent, PauseRequested
from wakeline.contracts.settings import Settings
from wakeline.contracts.tools.table import tool_spec
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.compaction import compaction
from wakeline.services.kit.agents.conversation import CACHE_MARKS
from wakeline.services.kit.agents.tool_calls import Validator, fault_of_reply, next_call
from wakeline.services.kit.text import one_line

MAX_STRIKES = 4
LAST_STEPS = 3
STOPPED = "this call was not run, because you have been stopped. The reason follows."
SLOW_SECONDS = 150
"""Commands this slow call for the long cache: half the life of a short one, since a check may wait for its turn."""


@dataclass(frozen=True)
class Stuck:
    """The agent cannot go on."""

    reason: str


def advance(
    agent: Agent, session: Session, steps_left: int, validate: Validator = lambda _: None
) -> list[Event] | Stuck:
    """The agent's next events: none while it waits, and none once it has its `result`."""
    if agent.request or agent.open_call or agent.result or agent.awaits_guidance:
        return []
    if session.holds(agent.start.task_id) or session.steerings.supersede(agent.start):
        return []
    if not agent.between_steps:
        return next_call(agent, STOPPED if is_stopped(agent, session) else _disallowed(agent, session), validate)
    if agent.failure and agent.failure.kind in ("outage", "setup"):
        return Stuck(agent.failure.error) if agent.start.role in AUXILIARY else []
    if agent.failure and agent.failure.kind == "refused":
        return Stuck(f"{agent.model} refused the task: {agent.failure.error}")
    if compacted := compaction(agent):
        return [compacted]
    if agent.failure:
        return Stuck(f"{agent.model} has no room for the task, even after compaction: {agent.failure.error}")
    if agent.strikes >= MAX_STRIKES:
        return Stuck(f"{agent.model} gave {MAX_STRIKES} replies in a row that could not be used. {_last_fault(agent)}")
    if excess := session.meter.excess(session.settings, agent.start.task_id, is_coder=agent.start.role == "coder"):
        pause = PauseRequested(task_id=excess.task_id, cause="budget", reason=excess.reason)
        return Stuck("the budget is spent") if agent.start.role in AUXILIARY else [pause]
    if steps_left <= 0:
        return Stuck(f"{agent.model} used up its steps")
    news = _steering(agent, session) or _reminder(agent, steps_left) or _to_read(agent, session)
    return news or _withheld_images(agent, session) or [next_request(agent, session)]


def news_for(agent: Agent, session: Session) -> list[Event]:
    """The next thing that the guardian, a person or Wakeline has to tell the agent."""
    return _steering(agent, session) or _to_read(agent, session)


def is_stopped(agent: Agent, session: Session) -> bool:
    """Whether an unread `stop` forbids its next call.

    The guardian's nudge forbids only a call that it has made before, since it may have left its loop meanwhile.
    """
    if not (agent.reply and agent.reply.tool_calls) or agent.is_injected:
        return False
    stops = [each for each in session.steerings.for_agent(agent.start, agent.steerings_read) if each.kind == "stop"]
    is_firm = any(each.cause is None or each.level != "nudge" for each in stops)
    return is_firm or (bool(stops) and agent.conversation.times_called(agent.calls[agent.answered]) > 1)


def _disallowed(agent: Agent, session: Session) -> str | None:
    """A tool that the agent was given, and that a later profile has taken away."""
    name, settings = agent.calls[agent.answered].name, session.settings
    if agent.start.role != "coder" or name not in agent.start.tool_names or settings.profile.allows(name):
        return None
    return f"the profile {settings.profile_name} does not allow {name}. Do without it."


def _withheld_images(agent: Agent, session: Session) -> list[Event]:
    if not agent.new_images or session.settings.traits_of(agent.model).sees:
        return []
    return [ImagesWithheld(**agent.ids, model=agent.model, images=agent.new_images)]


def _new_profile(agent: Agent, session: Session) -> list[Event]:
    if agent.profile_changes == session.profile_changes or agent.start.role in AUXILIARY:
        return []
    name, prompt = session.settings.profile_name, session.settings.profile.prompt
    text = f"The developer has changed to the profile {name}. The last profile's standing instructions no longer hold."
    told = UserMessage(**agent.ids, origin="task", text=f"{text} These do:\n\n{prompt}" if prompt else text)
    return [told, ProfileAdopted(**agent.ids, name=name)]


def _steering(agent: Agent, session: Session) -> list[Event]:
    if not (unread := session.steerings.for_agent(agent.start, agent.steerings_read)):
        return []
    read = SteeringAcknowledged(**agent.ids, steering_id=unread[0].steering_id, call=unread[0].call)
    return [UserMessage(**agent.ids, origin="guardian", text=wording(unread[0])), read]


def _reminder(agent: Agent, steps_left: int) -> list[Event]:
    final = next(name for name in agent.start.tool_names if tool_spec(name).is_final)
    last_role = agent.conversation.entries[-1].message["role"]
    if last_role == "assistant" or agent.is_garbled:
        fault = fault_of_reply(agent) or "had no tool call"
        return _say(agent, "loop", f"Your reply {fault}. Go on with a tool call, or call {final} if you are done.")
    if (last_role == "tool" or agent.is_just_guided) and steps_left == LAST_STEPS and agent.steps > LAST_STEPS:
        return _say(agent, "loop", f"You have {LAST_STEPS} replies left. Wrap up and call {final}.")
    return []


def _to_read(agent: Agent, session: Session) -> list[Event]:
    if notices := session.notices_for(agent.start)[agent.notices_read :]:
        return _say(agent, "notice", f"{SYSTEM_LABEL} {notices[0].text}")
    if not (unread := _messages(agent, session)[agent.messages_read :]):
        return _new_profile(agent, session)
    if unread[0].is_edit_note:
        return _say(agent, "edit", f"{SYSTEM_LABEL} {unread[0].text}")
    return _say(agent, "person", f"A message from the person who set the goal:\n\n{unread[0].text}")


def _say(agent: Agent, origin: Origin, text: str) -> list[Event]:
    return [UserMessage(**agent.ids, origin=origin, text=text)]


def _messages(agent: Agent, session: Session) -> list[MessageSent]:
    start = agent.start
    if start.parent_id or start.role in AUXILIARY:
        return []
    return session.messages_for(start.task_id) if start.role == "coder" else session.peoples_messages(start.task_id)


def _last_fault(agent: Agent) -> str:
    if fault := fault_of_reply(agent):
        return f"The last {fault}"
    last = agent.conversation.entries[-1].message
    if last["role"] != "tool":
        return "The last had no tool call"
    return f"In the last, {one_line(last['content'], 300).removeprefix('Error: ').rstrip('.')}"


def next_request(agent: Agent, session: Session) -> ModelRequested:
    return ModelRequested(
        **agent.ids,
        step=agent.steps + 1,
        role=agent.start.role,
        model=agent.model,
        system=agent.start.system,
        tools=agent.start.tools,
        messages=agent.conversation.digest,
        parameters=_parameters(agent, session),
    )


def parameters_for(model: str, role: Role, settings: Settings) -> dict[str, JsonValue]:
    traits = settings.traits_of(model)
    usual: Effort = "low" if role in AUXILIARY else "high"
    marks: list[JsonValue] = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
    parameters: dict[str, JsonValue] = {
        "max_tokens": traits.max_output_tokens,
        "effort": settings.chosen_effort(model, role) or (usual if traits.reasons else None),
        "cache": traits.cache,
        CACHE_MARKS: marks if traits.marks_cache else None,
    }
    return {name: value for name, value in parameters.items() if value is not None}


def _parameters(agent: Agent, session: Session) -> dict[str, JsonValue]:
    traits = session.settings.traits.get(agent.model)
    parameters = parameters_for(agent.model, agent.start.role, session.settings)
    # An agent's own limit is for its text alone, and reasoning would count against it.
    if isinstance(own := agent.start.parameters.get("max_tokens"), int) and parameters.get("effort") in (None, "none"):
        parameters["max_tokens"] = min(own, (traits and traits.max_output_tokens) or own)
    # Only a coder waits for commands.
    if traits and agent.start.role == "coder" and session.slowest_seconds >= SLOW_SECONDS:
        parameters.setdefault("cache", "long")
    return parameters
