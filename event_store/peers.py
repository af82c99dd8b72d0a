"""One bus must never carry two logs, since each would get half of the appends. Stores of one log are welcome."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.store import Identify, StoreIdentity
from wakeline.event_store.bus import Bus

PRESENCE = "wakeline.store.presence"
PRESENCE_SECONDS = 2.0


class Peers:
    def __init__(self, bus: Bus, database_id: str) -> None:
        self._bus = bus
        self._own = StoreIdentity(database_id=database_id, since=datetime.now(UTC))

    async def identify(self, _: Identify) -> StoreIdentity:
        return self._own

    async def check(self) -> None:
        with suppress(Unavailable):
            if (await self._bus.ask(Identify(), timeout=1)).database_id != self._own.database_id:
                raise _another_log()
        self._own = StoreIdentity(database_id=self._own.database_id, since=datetime.now(UTC))

    async def watch(self) -> None:
        """Two that start at the same moment both pass `check`. The younger one then fails here."""
        must_leave = asyncio.Event()

        def hear(other: StoreIdentity) -> None:
            own = self._own
            if other.database_id != own.database_id and (other.since, other.database_id) < (own.since, own.database_id):
                must_leave.set()

        async with self._bus.subscribe(PRESENCE, StoreIdentity, hear):
            while not must_leave.is_set():
                await self._bus.publish(PRESENCE, self._own)
                with suppress(TimeoutError):
                    async with asyncio.timeout(PRESENCE_SECONDS):
                        await must_leave.wait()
        raise _another_log()


def _another_log() -> Refused:
    return Refused("setup", "this NATS already carries a store with another database; stores can share only PostgreSQL")
