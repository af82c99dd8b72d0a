"""What a person's free text asks for. In doubt it is nothing, since code and resuming spend money."""

from wakeline.contracts.base import Event
from wakeline.contracts.planner import RequestRouted
from wakeline.contracts.tools import SubmitRoute
from wakeline.services.kit.crew import Crew
from wakeline.services.kit.loop import Stuck, advance

ROUTER = "router"
MAX_STEPS = 3


def route(crew: Crew) -> list[Event]:
    if (agent := crew.agents.get(ROUTER)) is None:
        return []
    if agent.result is None:
        step = advance(agent, crew.session, MAX_STEPS - agent.steps)
        if isinstance(step, Stuck):
            return [RequestRouted(intent=None, reason=f"The request could not be routed: {step.reason}.")]
        return step
    intent = SubmitRoute.model_validate(agent.result.input).intent
    if intent == "unclear":
        return [RequestRouted(intent=None, reason="It is not clear what the request asks for.")]
    return [RequestRouted(intent=intent)]
