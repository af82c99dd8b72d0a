"""Works out an agent's next step before the result that leads to it is stored, so that both take one commit.

A reply leads to a tool call, and a tool's result to a request. The store takes the step only if the session has had
no other event meanwhile. So the log is the same as if the agent's service had heard the result and then decided.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from wakeline.contracts.agent import (
    AgentMessage,
    FileEdited,
    ModelReplied,
    ModelRequested,
    Thinking,
    ToolCompleted,
    ToolUse,
)
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import Session
from wakeline.contracts.store import Append
from wakeline.services.kit.decider import Decider, State

STEP_EVENTS = (ModelRequested, ModelReplied, Thinking, AgentMessage, ToolUse, ToolCompleted, FileEdited)
COMMIT_TIME = timedelta(seconds=1)
"""The store's clock dates the result. A step is decided as if that took this long, and is left out if it took more."""


def waiting_agent(result: Sequence[object]) -> str | None:
    """The agent that can take a step once these events are stored."""
    return next((each.agent_id for each in result if isinstance(each, ModelReplied | ToolCompleted)), None)


def as_stored(append: Append, after: int, versions: Mapping[str, int], time: datetime) -> list[Envelope]:
    """The envelopes that the store will make, but for their exact `seq` and time, on which no step depends."""
    added: Counter[str] = Counter()
    envelopes = []
    for seq, event in enumerate(append.events, after + 1):
        added[event.stream] += 1
        version = versions.get(event.stream, 0) + added[event.stream]
        envelopes.append(append.envelope(event, seq, version, time, after + len(append.events)))
    return envelopes


def next_step(decider: Decider[State, Any], state: State, session: Session, result: Sequence[Envelope]) -> list[Event]:
    """What the service will decide after the result, if that is only a step. Any other decision waits its turn."""
    for envelope in result:
        session = evolve(session, envelope)
        state = decider.evolve(state, envelope, session)
    decided = list(decider.decide(state))
    return decided if all(isinstance(event, ModelRequested | ToolUse) for event in decided) else []
