"""The pure half of a service."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope

State = TypeVar("State")
Effect = TypeVar("Effect", bound=Hashable)


@dataclass(frozen=True)
class Decider(Generic[State, Effect]):
    """`decide` and `due` look only at the state, so a service that has just started carries on like any other."""

    initial: State
    evolve: Callable[[State, Envelope], State]
    decide: Callable[[State], Sequence[Event]]
    """The events to record next, together. It is asked again once they are folded in."""
    due: Callable[[State], Sequence[Effect]]
    """The requests that have no result yet. Each starts once, and is cancelled if it stops being due."""
