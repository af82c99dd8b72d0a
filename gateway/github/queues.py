"""Reads the queues from the log, each time from where the last read ended."""

import asyncio

from wakeline.contracts.integrity import ERASING
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.github.decisions import FOLDED_TYPES, Queues


class QueueReader:
    def __init__(self, log: Log) -> None:
        self._log, self._queues, self._log_id = log, Queues(), ""
        self._lock = asyncio.Lock()

    async def read(self) -> Queues:
        """Any later read may change the result. A purge or a restored log has it folded afresh."""
        async with self._lock:
            page = await self._log.page(ReadEvents(after=self._queues.seq, types=ERASING, limit=1))
            if page.envelopes or page.log_id != self._log_id:
                self._queues, self._log_id = Queues(), page.log_id
            if page.head > self._queues.seq:
                async for envelope in self._log.read(after=self._queues.seq, until=page.head, types=FOLDED_TYPES):
                    self._queues.add(envelope)
                self._queues.seq = page.head
            return self._queues
