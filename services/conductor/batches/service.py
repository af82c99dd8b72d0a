"""A process's runners. Nothing is recorded when one leaves, so the next one takes the same path after any ending."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

from wakeline.contracts.base import Done, Event, Refusal, Refused, Unavailable
from wakeline.contracts.batches import (
    BatchEvent,
    BatchItemStarted,
    BatchStarted,
    BatchStopped,
    QueueDefaults,
    RunBatch,
    Terms,
)
from wakeline.contracts.envelope import EVENTS
from wakeline.contracts.model import item_session
from wakeline.contracts.model.batch import Batch
from wakeline.contracts.worker import FollowUpSession, Hosting, IsHosting, SessionRequest
from wakeline.event_store.batch_reader import BatchReader, newest_queue
from wakeline.event_store.client import Log
from wakeline.services.conductor.batches import decisions
from wakeline.services.conductor.opening.service import new_session_id
from wakeline.services.conductor.service import CONDUCTOR

logger = logging.getLogger(__name__)

QUIET_SECONDS = 1
"""The longest between two looks at the log. No event tells of a deadline, or of a worker that has died."""
NEWS = (
    *(wire for wire, kind in EVENTS.items() if issubclass(kind, BatchEvent)),
    *(wire for wire in item_session.TYPES if not wire.startswith("agent.")),
)
CLAIM_SECONDS = 180

Defaults = Callable[[], tuple[QueueDefaults, float]]
"""Reads `[queue]` and `limits.usd_per_session` from today's config. It blocks."""


class BatchRunners:
    def __init__(self, log: Log, name: str, worker: str, defaults: Defaults) -> None:
        """`name` is this process's alone. `worker` hosts the sessions."""
        self._log, self._name, self._worker, self._defaults = log, name, worker, defaults
        self._runners: dict[str, Runner] = {}
        self._asked: set[str] = set()
        self._wake = asyncio.Event()

    @asynccontextmanager
    async def serving(self, *, takes_the_queue: bool) -> AsyncIterator[None]:
        """Runs each batch that it is asked to, and with `takes_the_queue` whatever is queued."""

        async def run(request: RunBatch) -> Done:
            self._asked.add(request.batch_id)
            self._wake.set()
            return Done()

        async def holds(request: IsHosting) -> Hosting:
            return Hosting(hosting=request.session_id in self._runners)

        bus = self._log.bus
        async with bus.serve(IsHosting, holds, worker=self._name), bus.serve(RunBatch, run, worker=self._worker):
            working = asyncio.create_task(self._work(takes_the_queue))
            try:
                yield
            finally:
                tasks = [working, *(task for each in self._runners.values() for task in each.asking.values())]
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _work(self, takes_the_queue: bool) -> None:
        if not takes_the_queue:
            await self._wake.wait()
        async with self._log.signalling(self._wake, NEWS):
            while True:
                self._wake.clear()
                try:
                    await self._look(await newest_queue(self._log) if takes_the_queue else None)
                except (Unavailable, Refused) as error:
                    logger.warning("the store does not serve the batches: %s", error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(QUIET_SECONDS):
                        await self._wake.wait()

    async def _look(self, queue: str | None) -> None:
        asked, self._asked = self._asked | ({queue} if queue else set()), set()
        for name in asked - self._runners.keys():
            self._runners[name] = Runner(self._log, name, self._name, self._worker, self._defaults)
        for name, runner in list(self._runners.items()):
            if await runner.is_done() and name != queue:
                del self._runners[name]
            else:
                await runner.advance()


class Runner:
    """Works through one batch, or stands by while another runner that is alive holds it."""

    def __init__(self, log: Log, batch_id: str, name: str, worker: str, defaults: Defaults) -> None:
        self._log, self._name, self._worker, self._defaults = log, name, worker, defaults
        self._reader = BatchReader(log, batch_id)
        self._session_limit_usd = 0.0
        self._refusals: dict[BatchItemStarted, Refusal] = {}
        self._failed: datetime | None = None
        self.asking: dict[BatchItemStarted, asyncio.Task[None]] = {}

    async def is_done(self) -> bool:
        return _is_closed(await self._reader.batch())

    async def advance(self) -> None:
        """Records all that can be decided now. After a fault it does nothing until the batch is asked to run again."""
        batch = await self._reader.batch()
        if _is_closed(batch) or (self._failed and (batch.asked is None or batch.asked < self._failed)):
            return
        try:
            while await self._step():
                pass
        except Unavailable:
            raise
        except Exception as error:  # It must reach whoever follows the batch, and must not end the other batches.
            logger.exception("the runner of %s failed", batch.id)
            stopped = BatchStopped(cause="interrupt", reason=f"The runner failed: {error!s:.1000}")
            await self._log.append(batch.id, CONDUCTOR.name, [stopped])
            self._failed = datetime.now(UTC)

    async def _step(self) -> bool:
        """True if there may be more to decide."""
        # From before the read, which then shows every claim that these requests led to.
        asking, refusals = set(self.asking), dict(self._refusals)
        batch, sessions = await self._reader.with_sessions()
        if not (batch.runner and batch.runner.worker == self._name and self._session_limit_usd):
            return await self._take(batch)
        state = decisions.State(batch, sessions, datetime.now(UTC), self._session_limit_usd, asking, refusals)
        if events := decisions.decide(state, new_session_id()):
            self._refusals = {key: each for key, each in self._refusals.items() if batch.items[key.item_id].is_running}
            await self._record(batch, events)
            return True
        for session_id, pause in decisions.pauses_due(state):
            await self._log.append(session_id, "worker", [pause])
        for start, request in decisions.claims_due(state, self._worker):
            self.asking[start] = asyncio.create_task(self._ask(start, request))
        return False

    async def _take(self, batch: Batch) -> bool:
        is_another = batch.runner is not None and batch.runner.worker != self._name
        if is_another and await self._reader.has_runner(batch):
            return False
        defaults, self._session_limit_usd = await asyncio.to_thread(self._defaults)
        terms = Terms(**defaults.model_dump() | batch.terms.model_dump(exclude_none=True))
        await self._record(batch, [BatchStarted(worker=self._name, terms=terms)])
        return True

    async def _record(self, batch: Batch, events: Sequence[Event]) -> None:
        """If the batch has had another event meanwhile, nothing is stored, and the next step decides again."""
        await self._log.try_append(batch.id, CONDUCTOR.name, events, expected=batch.as_it_is)

    async def _ask(self, start: BatchItemStarted, request: SessionRequest) -> None:
        """After no answer, or a race with another claim, the log shows whether to ask again."""
        try:
            with suppress(Unavailable):
                await self._log.bus.ask(request, timeout=CLAIM_SECONDS)
        except Refused as refused:
            races = ("fenced",) if isinstance(request, FollowUpSession) else ("fenced", "conflict")
            if refused.code not in races:
                self._refusals[start] = Refusal(code=refused.code, detail=refused.detail)
        await asyncio.sleep(QUIET_SECONDS)  # So that it is not asked again at once.
        del self.asking[start]


def _is_closed(batch: Batch) -> bool:
    return batch.is_finished and batch.stop is not None and batch.stop.cause == "finished"
