"""What a person's free text asks for. In doubt it is nothing, since code and resuming spend money."""

import re

from wakeline.contracts.base import Event
from wakeline.contracts.planner import RequestRouted
from wakeline.contracts.session import Intent
from wakeline.contracts.tools.submissions import SubmitRoute
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.state import AgentsState

ROUTER = "router"
MAX_STEPS = 3

_ORDER = re.compile(
    r"(?:add|build|change|convert|create|delete|document|extract|fix|implement|make|migrate|move|refactor|remove"
    r"|rename|replace|rewrite|update|upgrade|write) (?!(?:me|us|up|sure|on|nothing)\b)[^?]+"
)
_QUESTION = re.compile(r"(?:where|how|what|which|why|does|explain|describe)\b.+")
_OF_SESSIONS = re.compile(
    r"\b(?:you|your|wakeline|(?:my|our|last|latest|current) (?:sessions?|tasks?|runs?|jobs?|work)|so far)\b"
)
_OF_PROGRESS = re.compile(r"\b(?:status|progress|going|running|happen\w*|done|finished|waiting)\b")


def route(state: AgentsState) -> list[Event]:
    if (agent := state.agents.get(ROUTER)) is None:
        return []
    if agent.failure:
        return [_without_a_model(state, f"{agent.model} could not route the request: {agent.failure.error}")]
    if agent.result is None:
        step = advance(agent, state.session, MAX_STEPS - agent.steps)
        if isinstance(step, Stuck):
            return [_without_a_model(state, f"The request could not be routed: {step.reason}.")]
        return step
    intent = SubmitRoute.model_validate(agent.result.input).intent
    if intent == "unclear":
        return [RequestRouted(intent=None, reason="It is not clear what the request asks for.")]
    return [RequestRouted(intent=intent)]


def by_its_wording(text: str) -> Intent | None:
    """Knows only plain English orders and questions, and never resumes a session."""
    words = " ".join(text.lower().split()).removeprefix("please ")
    if _ORDER.fullmatch(words):
        return "code"
    if not _QUESTION.fullmatch(words):
        return None
    of_sessions, of_progress = _OF_SESSIONS.search(words), _OF_PROGRESS.search(words)
    if of_sessions:
        return "status" if of_progress else None
    return "research" if words.startswith("where ") or not of_progress else None


def _without_a_model(state: AgentsState, reason: str) -> RequestRouted:
    """It does not wait for its model to come back, since a later `resume` could start work that nobody expects."""
    return RequestRouted(intent=by_its_wording(state.session.start.goal), reason=reason)
