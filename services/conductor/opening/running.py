"""The sessions that one process has claimed, and what is recorded when it has to stop working on them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.memory import LearningAwaited, LearningEnded
from wakeline.contracts.session import SessionEnded, SessionSuspended, StopCause
from wakeline.contracts.settings import Settings
from wakeline.contracts.store import Lease, ReadEvents
from wakeline.contracts.worker import Hosting, IsHosting
from wakeline.event_store.client import Log
from wakeline.services.conductor.service import CONDUCTOR
from wakeline.services.kit.seats import CLAIMS
from wakeline.services.kit.session_log import LogLost

logger = logging.getLogger(__name__)

LEARNING_SECONDS = 3
STOP_SECONDS = 10
"""How long a worker that is stopping waits for its services, and then for the store to record that."""

RunServices = Callable[[Lease, Settings, bool], Awaitable[None]]
"""Runs a session's services until it stops. The last argument says that it is cancelled, and has only to end."""


class RunningSessions:
    def __init__(self, log: Log, run_services: RunServices, logs: Path) -> None:
        self._log = log
        self._run_services = run_services
        self._logs = logs
        self._leases: set[Lease] = set()
        self._running: dict[str, asyncio.Task[str | None]] = {}

    @asynccontextmanager
    async def serving(self, worker: str) -> AsyncIterator[None]:
        async def is_hosting(request: IsHosting) -> Hosting:
            return Hosting(hosting=any(lease.name == request.session_id for lease in self._leases))

        async with self._log.bus.serve(IsHosting, is_hosting, worker=worker):
            try:
                yield
            finally:
                await self.interrupt()

    @contextmanager
    def on_claim(self, lease: Lease, settings: Settings, is_cancelled: bool) -> Iterator[None]:
        if lease in self._leases:
            raise Refused("conflict", f"session {lease.name} is already being resumed")
        # Held from before the append, so that nobody who reads the claim takes the session for interrupted.
        self._leases.add(lease)
        try:
            yield
        except (Refused, Unavailable):
            self._leases.discard(lease)
            raise
        self._running[lease.name] = asyncio.create_task(self._run(lease, settings, is_cancelled))

    async def finished(self, session_id: str) -> str | None:
        """Wait until the session has stopped here. Gives the cause, if it stopped with no record of why."""
        running = self._running[session_id]
        await asyncio.wait([running])
        return None if running.cancelled() else running.result()

    async def interrupt(self) -> None:
        """Stop the services, and record that each session waits for `resume`."""
        await asyncio.gather(*map(self._stop_learning, self._leases))
        leases = list(self._leases)
        if stopping := [running for running in self._running.values() if running.cancel()]:
            await asyncio.wait(stopping, timeout=STOP_SECONDS)
        await asyncio.gather(*(self._suspend(lease, "interrupt", "Interrupted.") for lease in leases))

    async def _stop_learning(self, lease: Lease) -> None:
        """A session that waits only for memory has its outcome, so it ends and is not left for `resume`."""
        with suppress(TimeoutError, Refused, Unavailable):
            async with asyncio.timeout(LEARNING_SECONDS):
                types = (LearningAwaited.WIRE, LearningEnded.WIRE)
                found = [envelope.type async for envelope in self._log.read(session_id=lease.name, types=types)]
                if found == [LearningAwaited.WIRE]:
                    ended = LearningEnded(cause="interrupt")
                    await self._log.append(lease.name, CONDUCTOR.name, [ended], holding=[lease])
                if found and lease.name in self._running:
                    await self.finished(lease.name)

    async def _run(self, lease: Lease, settings: Settings, is_cancelled: bool) -> str | None:
        try:
            await self._run_services(lease, settings, is_cancelled)
        except (LogLost, Unavailable) as error:
            logger.exception("session %s lost the store", lease.name)
            return f"The session stopped because it could not be recorded: {error}"
        except Exception as error:  # A fault in one session must reach its user, and must not end the others.
            logger.exception("session %s failed", lease.name)
            reason = f"The worker failed: {error!s:.1000} ({type(error).__name__}; see {self._logs})"
            await self._suspend(lease, "failure", reason)
            return self._log.secrets.mask(reason)
        finally:
            self._leases.discard(lease)
        return None

    async def _suspend(self, lease: Lease, cause: StopCause, reason: str) -> None:
        """Records that the session waits, unless it has already stopped."""
        types = (*CLAIMS, SessionSuspended.WIRE, SessionEnded.WIRE)
        latest = ReadEvents(session_id=lease.name, types=types, newest_first=True, limit=1)
        try:
            async with asyncio.timeout(STOP_SECONDS):
                if any(envelope.type in CLAIMS for envelope in (await self._log.page(latest)).envelopes):
                    suspended = SessionSuspended(cause=cause, reason=reason)
                    await self._log.append(lease.name, CONDUCTOR.name, [suspended], holding=[lease])
        except (TimeoutError, Refused, Unavailable) as error:
            logger.warning("could not record that session %s stopped: %r", lease.name, error)
