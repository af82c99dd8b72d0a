"""Decides the steps of many waiting agents for one append. With a commit for each, they would wait in a long line.

Each is decided on the state after those before it, so a budget holds as it would if they were stored one by one.
Only replies count as money, tokens and steps. Time is the one thing that these steps use up themselves.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from wakeline.contracts.agent import ModelRequested, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import Session
from wakeline.services.kit.decider import Decider, State

FEW_AGENTS = 8
"""With no more than these at work, it is seldom worth looking for a second that waits."""
MAX_STEPS, MAX_STEP_CHARS = 30, 6000
LONGEST_WAIT = timedelta(seconds=30)
"""The steps are decided as if they were stored this long after the last event. Any later, the store takes only one."""


def are_steps_of_several(events: Sequence[Event]) -> bool:
    agents = {event.agent_id for event in events if isinstance(event, ModelRequested | ToolUse)}
    return len(agents) == len(events) > 1


def with_waiting_steps(
    decider: Decider[State, Any],
    state: State,
    session: Session,
    decided: Sequence[Event],
    as_stored: Callable[[Event], Envelope],
) -> Sequence[Event]:
    """`decided`, and then the decisions that follow it for as long as each is one small step of another agent."""
    if len(session.open_steps) <= FEW_AGENTS or not _is_one_small_step(decided):
        return decided
    steps = list(decided)
    while len(steps) < MAX_STEPS:
        session = evolve(session, envelope := as_stored(steps[-1]))
        state = decider.evolve(state, envelope, session)
        if not (_is_one_small_step(after := decider.decide(state)) and are_steps_of_several([*steps, *after])):
            break
        steps += after
    return steps


def _is_one_small_step(decided: Sequence[Event]) -> bool:
    is_a_step = len(decided) == 1 and isinstance(decided[0], ModelRequested | ToolUse)
    return is_a_step and len(decided[0].model_dump_json()) <= MAX_STEP_CHARS
