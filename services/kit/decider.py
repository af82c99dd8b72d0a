"""The pure half of a service."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model import fold
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.pairing import Work

State = TypeVar("State")
Effect = TypeVar("Effect", bound=Hashable)

UNPAIRED = "unpaired"
"""From `work_of`, for an event that is neither a decision nor a result, such as the progress of a running effect."""


@dataclass(frozen=True)
class Decider(Generic[State, Effect]):
    """`decide` and `due` look only at the state, so a service that has just started carries on like any other."""

    initial: State
    evolve: Callable[[State, Envelope, Session], State]
    """Also gets the shared model of the session, with the event already folded in."""
    decide: Callable[[State], Sequence[Event]]
    """The events to record next, together. It is asked again once they are folded in."""
    due: Callable[[State], Sequence[Effect]]
    """The requests that have no result yet. Each starts once, and is cancelled if it stops being due."""
    work_of: Callable[[Effect | Event], Work | str | None] = lambda _: None
    """For `replay --check`: gives an effect, and the event that is its result, the same name.

    It need not name an agent's start, model calls and tool calls, nor the results in `contracts.pairing`.
    """

    def fold(self, history: Iterable[Envelope]) -> State:
        state, session = self.initial, UNOPENED
        for envelope in history:
            session = fold.evolve(session, envelope)
            state = self.evolve(state, envelope, session)
        return state
