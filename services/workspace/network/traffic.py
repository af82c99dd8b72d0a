"""Counts the connections of a session's sandboxes, and records the counts. No flood of them can swamp the log."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.network import ConnectionResult, HostCount, HostsContacted, NetworkUse
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.session_log import LogLost
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.folders import sandbox_name
from wakeline.services.workspace.network.hosts import Host

logger = logging.getLogger(__name__)

MAX_HOSTS = 100
"""For each sandbox and result, so that refused names cannot crowd out those that were reached."""
MAX_NAME_CHARS = 253
NEW_HOST_SECONDS = 1
KNOWN_HOST_SECONDS = 10
CLOSING_SECONDS = 3
_LOST = "the hosts that sandboxes contacted could not be recorded"
_SHARED: dict[str, NetworkUse] = {"checks": "check", "setup": "setup"}


class Origin(NamedTuple):
    sandbox: str
    use: NetworkUse
    task_id: str | None = None


IMAGE_BUILD = Origin("image", "image")


def origin_of(sandbox: str, state: State) -> Origin:
    for name, workspace in state.session.workspaces.items():
        if sandbox_name(name) == sandbox:
            return Origin(name, "coder", workspace.task_id)
    if use := _SHARED.get(sandbox.partition("+")[0]):
        return Origin(sandbox, use)
    tasks = (own.task_id for own in state.throwaways.values() if own.name == sandbox)
    return Origin(sandbox, "throwaway", next(tasks, None))


class Traffic:
    def __init__(self, record: Callable[[Sequence[Event]], Awaitable[object]], secrets: Secrets) -> None:
        self._record = record
        self._secrets = secrets
        self._named: defaultdict[tuple[Origin, ConnectionResult], set[Host]] = defaultdict(set)
        self._counts: defaultdict[Origin, Counter[tuple[Host | None, ConnectionResult]]] = defaultdict(Counter)
        self._due = float("inf")
        self._recording = asyncio.Lock()

    def count(self, origin: Origin, host: Host | None, result: ConnectionResult) -> None:
        named, delay = self._named[origin, result], KNOWN_HOST_SECONDS
        if host and host not in named and len(named) < MAX_HOSTS:
            named.add(host)
            delay = 0
        self._counts[origin][host if host in named else None, result] += 1
        self._due = min(self._due, time.monotonic() + delay)

    async def keep_recording(self) -> None:
        """For long commands and background jobs, so that a crash loses little."""
        while True:
            await asyncio.sleep(NEW_HOST_SECONDS)
            if time.monotonic() >= self._due:
                await self.record()

    async def record_the_rest(self) -> None:
        """Once the sandboxes have stopped. A store that is away must not hold up the session's stop."""
        try:
            await asyncio.wait_for(self.record(), CLOSING_SECONDS)
        except TimeoutError:
            logger.exception(_LOST)

    async def record(self) -> None:
        """Never raises, or the runner would do the work again. Its own next append finds a store that has failed."""
        async with self._recording:
            counts, self._counts, self._due = self._counts, defaultdict(Counter), float("inf")
            if not counts:
                return
            # Host names are in lower case, and so is a secret that was put in one.
            secrets = self._secrets.including(value.lower() for value in self._secrets.hidden)
            try:
                await self._record([_event(origin, each, secrets) for origin, each in counts.items()])
            except (LogLost, Refused, Unavailable):
                logger.exception(_LOST)


def _event(origin: Origin, counts: Counter[tuple[Host | None, ConnectionResult]], secrets: Secrets) -> HostsContacted:
    hosts = (
        HostCount(
            host=secrets.mask(host.name)[-MAX_NAME_CHARS:] if host else None,
            port=host.port if host else None,
            result=result,
            connections=connections,
        )
        for (host, result), connections in counts.items()
    )
    return HostsContacted(**origin._asdict(), hosts=tuple(hosts))
