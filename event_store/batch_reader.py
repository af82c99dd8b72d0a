"""Keeps a batch and its open sessions folded. It is in this package because the gateway and the runner both use it."""

import asyncio
from collections.abc import Mapping
from functools import reduce

from wakeline.contracts.batches import QUEUE, BatchOpened
from wakeline.contracts.frozen import replace
from wakeline.contracts.integrity import ERASING
from wakeline.contracts.model import batch as model
from wakeline.contracts.model import item_session
from wakeline.contracts.model.item_session import NOT_BEGUN, TYPES, ItemSession
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store.client import Log


async def newest_queue(log: Log) -> str | None:
    wanted = ReadEvents(session_prefix=f"{QUEUE}-", types=(BatchOpened.WIRE,), newest_first=True, limit=1)
    return next((envelope.session_id for envelope in (await log.page(wanted)).envelopes), None)


class BatchReader:
    """Each read folds only what was stored since the last. The sessions of items that are over are never read."""

    def __init__(self, log: Log, batch_id: str) -> None:
        self._log = log
        self._id = batch_id
        self._batch = model.UNOPENED
        self._sessions: dict[str, ItemSession] = {}
        self._position, self._log_id = 0, ""
        self._lock = asyncio.Lock()

    async def batch(self) -> model.Batch:
        async with self._lock:
            await self._catch_up()
            return self._batch

    async def with_sessions(self) -> tuple[model.Batch, Mapping[str, ItemSession]]:
        """The sessions go by their items' ids. One whose worker does not answer is interrupted."""
        await self.batch()
        if silent := await self._silent():
            # The bus may have been down for a moment, or the worker may have left in good order.
            await self.batch()
            silent &= await self._silent()
            await self.batch()
        sessions = {}
        for item in self._batch.items.values():
            if (name := item.session_id) and (found := self._sessions.get(name)):
                sessions[item.id] = replace(found, is_interrupted=True) if (name, found.epoch) in silent else found
        return self._batch, sessions

    async def has_runner(self, batch: model.Batch) -> bool:
        return batch.runner is not None and await self._answers(batch.runner.worker, batch.id)

    async def _silent(self) -> set[tuple[str, int]]:
        """The id and the epoch of each running session whose worker does not host it."""
        running = [(name, each) for name, each in self._sessions.items() if each.is_running]
        answers = await asyncio.gather(*(self._answers(each.worker, name) for name, each in running))
        return {(name, each.epoch) for (name, each), is_hosted in zip(running, answers, strict=True) if not is_hosted}

    async def _answers(self, worker: str, name: str) -> bool:
        if worker == CLUSTER:  # Its processes come and go, and any that is up continues a running session.
            return True
        return await self._log.is_hosting(worker, name)

    async def _catch_up(self) -> None:
        log = self._log
        page = await log.page(ReadEvents(after=self._position, types=ERASING, limit=1))
        if page.envelopes or page.log_id != self._log_id:
            self._batch, self._sessions, self._position = model.UNOPENED, {}, 0
        if (head := page.head) == self._position:
            return
        added = [each async for each in log.read(session_id=self._id, after=self._batch.seq, until=head)]
        batch = reduce(model.evolve, added, self._batch)
        wanted = [item.session_id for item in batch.items.values() if item.session_id and not item.is_over]
        sessions = {name: self._sessions[name] for name in wanted if name in self._sessions}
        if sessions:
            async for envelope in log.read(after=self._position, until=head, types=TYPES):
                if envelope.session_id in sessions:
                    sessions[envelope.session_id] = item_session.evolve(sessions[envelope.session_id], envelope)
        for name in set(wanted) - sessions.keys():
            history = [each async for each in log.read(session_id=name, until=head, types=TYPES)]
            sessions[name] = reduce(item_session.evolve, history, NOT_BEGUN)
        self._batch, self._sessions, self._position, self._log_id = batch, sessions, head, page.log_id
