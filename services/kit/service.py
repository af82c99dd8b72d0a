"""A service: a pure decider, and the handler that performs its effects."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Generic

from wakeline.contracts.base import Event, Reply, Request
from wakeline.contracts.store import Blob
from wakeline.event_store.client import Log
from wakeline.services.kit.decider import Decider, Effect, State
from wakeline.services.kit.models.parameters import Parameters

ASK_AGAIN_SECONDS = (3, 6, 12, 24, 48, None)

Perform = Callable[[Effect], Awaitable[Sequence[Event | Blob]]]
"""Does the work and returns its result, which is stored in one append and must end the effect being due."""


@dataclass(frozen=True)
class Context(Generic[State]):
    """What a service has while it works on one session."""

    session_id: str
    log: Log
    state: Callable[[], State]
    """The fold so far."""
    record: Callable[[Sequence[Event | Blob]], Awaitable[None]]
    """Stores events, such as progress, from an effect that is still running."""
    append: Callable[[Sequence[Event]], Awaitable[object]]
    """Stores events that no decision needs. It does not wait for the fold, so it works while the session stops."""
    parameters: Parameters = field(default_factory=dict)
    """How this process reaches each model."""
    live_agents: list[Callable[[], Sequence[str]]] = field(default_factory=list)
    """A handler adds a function that lists its live agents, for the service's heartbeat."""
    next_event: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
    """Returns once the fold has moved on."""

    async def ask(self, request: Request[Reply]) -> Reply:
        """Ask another service. A slow request is sent again, since a frozen process still gets its share of them.

        This is hedging, and not `retry`: the earlier tries stay open, and the first reply wins.
        """
        tries: set[asyncio.Task[Reply]] = set()
        try:
            for seconds in ASK_AGAIN_SECONDS:
                tries.add(asyncio.create_task(self.log.bus.ask(request, timeout=120, retry_seconds=150)))
                done, _ = await asyncio.wait(tries, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
                if done:
                    break
            return done.pop().result()
        finally:
            for each in tries:
                each.cancel()
            await asyncio.gather(*tries, return_exceptions=True)


@dataclass(frozen=True)
class Service(Generic[State, Effect]):
    name: str
    decider: Decider[State, Effect]
    open_handler: Callable[[Context[State]], AbstractAsyncContextManager[Perform[Effect]]]
    """Entered once the session's history is folded, and left when the session stops on this worker."""
    beats_per_interval: int = 1
    runs_tools: bool = False
    """The steps of other services' agents wait for it."""
