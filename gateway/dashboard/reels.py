"""The reels of the sessions that were last replayed. Each is read once, and then only from where it was left."""

import asyncio

from wakeline.contracts.record import no_such_session
from wakeline.event_store.client import Log
from wakeline.gateway.dashboard.replay_index import Reel
from wakeline.gateway.dashboard.session_cache import Kept

REELS_KEPT = 6


class Reels:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._kept = Kept[Reel](log, REELS_KEPT)
        self._reading = asyncio.Lock()

    async def of(self, session_id: str) -> Reel:
        """It grows on the event loop, so a template may be given only what was taken from it."""
        async with self._reading:
            if reel := await self._kept.take(session_id):
                reel.extend([each async for each in self._log.read(session_id=session_id, after=reel.latest.seq)])
            elif history := await self._log.history(session_id):
                reel = await asyncio.to_thread(Reel, history)
            else:
                raise no_such_session(session_id)
            self._kept.put(session_id, reel)
            return reel
