"""The request for an agent's next step, with what is asked of its model."""

from pydantic import JsonValue

from wakeline.contracts.agent import AUXILIARY, ModelRequested
from wakeline.contracts.models import Effort, Role
from wakeline.contracts.settings import Settings
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.session import Session

CACHE_MARKS = "cache_control_injection_points"
SLOW_SECONDS = 150
"""Half the life of a short cache, since a check may first wait for its turn."""


def next_request(agent: Agent, session: Session) -> ModelRequested:
    return ModelRequested(
        **agent.speaker,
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
