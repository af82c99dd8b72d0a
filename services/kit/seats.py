"""Runs one service in a process of its own, for every live session in which no other process runs that service.

A seat is the right to run one service for one session. A process takes it by appending SEAT_TAKEN, after which the
store refuses the process that held it before.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from wakeline.contracts.base import Refused, Unavailable, UpgradeNeeded
from wakeline.contracts.envelope import Envelope, event_subject
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    SeatTaken,
    SessionEnded,
    SessionForked,
    SessionResumed,
    SessionStarted,
    SessionSuspended,
)
from wakeline.contracts.store import Lease
from wakeline.contracts.worker import CLUSTER, Hosting, IsHosting
from wakeline.event_store.client import Log
from wakeline.event_store.retry import retry
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.kit.runner import Observer, run_session
from wakeline.services.kit.service import Service
from wakeline.services.kit.session_log import HeldSeat, LogLost

logger = logging.getLogger(__name__)

CLAIMS = (SessionStarted.WIRE, SessionResumed.WIRE, SessionForked.WIRE)
FOLLOWED = (*CLAIMS, SessionSuspended.WIRE, SessionEnded.WIRE, SeatTaken.WIRE, CancelRequested.WIRE)
PROBE_SECONDS = 2
MISSED_PROBES = 3
"""One is not enough, because a worker may be slower than its peers to come back after an outage of the bus."""
DRAIN_SECONDS = 25
"""Less than the 30 s that Kubernetes allows."""
BACK_OFF_SECONDS = 0.05
"""A worker waits this long for each seat that it has, so that the least busy one gets the next."""

Watch = Callable[[str, Collection[str]], AbstractContextManager[Observer | None]]
"""Surrounds the work of the named services on a session, for telemetry."""


@dataclass
class _OpenSession:
    claim: Claim
    is_live: bool = True
    is_cancelled: bool = False
    seat: SeatTaken | None = None
    is_seat_stale: bool = False
    """The seat was taken before the latest claim, so its holder has left."""
    work: asyncio.Task[None] | None = field(default=None, repr=False)


class Seats:
    def __init__(
        self,
        log: Log,
        worker: str,
        service: Service[Any, Any],
        wants: Callable[[Claim], bool],
        watch: Watch,
        *,
        parameters: Parameters | None,
    ) -> None:
        self.held: set[str] = set()
        self._log = log
        self._worker = worker
        self._service = service
        self._wants = wants
        self._watch = watch
        self._parameters = parameters
        """None for a service that calls no model."""
        self._sessions: dict[str, _OpenSession] = {}
        self._draining = asyncio.Event()
        self._changed = asyncio.Event()
        self._working: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        bus = self._log.bus
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(bus.serve(IsHosting, self._is_hosting, worker=self._worker))
            for wire in CLAIMS:
                await stack.enter_async_context(bus.subscribe(event_subject(wire=wire), Envelope, self._wake))
            stack.push_async_callback(self._drain)
            # If watching fails, so does the process: one that looked ready and took no seat would be worse.
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            stack.callback(tasks.create_task(self._follow()).cancel)
            yield

    async def _is_hosting(self, request: IsHosting) -> Hosting:
        return Hosting(hosting=request.session_id in self.held)

    def _wake(self, _: Envelope) -> None:
        self._changed.set()

    async def _follow(self) -> None:
        after = 0
        while True:
            self._changed.clear()
            try:
                async for envelope in self._log.read(after=after, types=FOLLOWED):
                    self._fold(envelope)
                    after = envelope.seq
            except (Unavailable, Refused) as error:
                logger.warning("cannot read the store: %s", error)
            else:
                self._start_work()
            with suppress(TimeoutError):
                async with asyncio.timeout(PROBE_SECONDS):
                    await self._changed.wait()

    def _fold(self, envelope: Envelope) -> None:
        known = self._sessions.get(envelope.session_id)
        match event := envelope.event:
            case Claim() | SeatTaken() if envelope.is_newer_version:
                needed = UpgradeNeeded(envelope.type, envelope.version)
                logger.warning("session %s is left to other processes: %s", envelope.session_id, needed)
                self._sessions.pop(envelope.session_id, None)
            case Claim() if known:
                known.claim, known.is_live, known.is_seat_stale = event, True, True
            case Claim():
                self._sessions[envelope.session_id] = _OpenSession(event)
            case SeatTaken() if known and event.service == self._service.name:
                known.seat, known.is_seat_stale = event, False
            case CancelRequested(task_id=None) if known:
                known.is_cancelled = True
            case SessionSuspended() if known:
                known.is_live = False
            case SessionEnded() if known:
                known.is_live = False
                del self._sessions[envelope.session_id]

    def _start_work(self) -> None:
        for session_id, session in self._sessions.items():
            is_wanted = self._wants(session.claim) and not (session.is_cancelled and self._parameters is not None)
            if is_wanted and session.is_live and (session.work is None or session.work.done()):
                session.work = asyncio.create_task(self._take_seat(session_id, session))
                self._working.add(session.work)
                session.work.add_done_callback(self._working.discard)

    async def _take_seat(self, session_id: str, session: _OpenSession) -> None:
        claim, before = session.claim, session.seat
        if before and not session.is_seat_stale and not await self._has_left(before.worker, session_id):
            return
        # A session that another worker hosts is live only while that worker says so.
        if claim.worker != CLUSTER and not await self._log.is_hosting(claim.worker, session_id):
            return
        await asyncio.sleep(BACK_OFF_SECONDS * len(self.held))
        if not session.is_live or session.claim is not claim or self._draining.is_set():
            return
        lease = Lease(name=session_id, epoch=claim.epoch, worker=claim.worker)
        seat = SeatTaken(service=self._service.name, worker=self._worker, epoch=before.epoch + 1 if before else 1)
        self.held.add(session_id)
        try:
            await self._log.append(session_id, seat.service, [seat], holding=[lease])
            logger.info("took session %s", session_id)
            await self._hold_seat(lease, seat)
            logger.info("left session %s", session_id)
        except (Refused, Unavailable, LogLost) as error:
            was_beaten = isinstance(error, Refused) and error.code == "fenced"
            logger.log(logging.DEBUG if was_beaten else logging.WARNING, "lost session %s: %s", session_id, error)
        finally:
            self.held.discard(session_id)

    async def _hold_seat(self, lease: Lease, seat: SeatTaken) -> None:
        """Also leaves when the command that claimed the session is killed, since that records no event."""
        work = [asyncio.create_task(self._run(lease, seat))]
        if lease.worker != CLUSTER:
            work.append(asyncio.create_task(self._until_worker_leaves(lease)))
        try:
            done, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for each in work:
                each.cancel()
            await asyncio.gather(*work, return_exceptions=True)

    async def _until_worker_leaves(self, lease: Lease) -> None:
        while not await self._has_left(lease.worker, lease.name):
            await asyncio.sleep(PROBE_SECONDS)
        await asyncio.sleep(PROBE_SECONDS)  # The session has most likely stopped in good order, and is being left.

    async def _run(self, lease: Lease, seat: SeatTaken) -> None:
        try:
            with self._watch(lease.name, [seat.service]) as observer:
                taken = HeldSeat(seat, self._draining)
                await run_session(self._log, lease, [self._service], taken, observer, self._parameters)
        except (LogLost, Unavailable):
            raise
        except Exception as error:  # A peer would meet the same fault, so the session waits for a person.
            logger.exception("session %s failed", lease.name)
            reason = f"The {seat.service} service failed: {error!s:.1000} ({type(error).__name__})"
            await self._log.append(
                lease.name, seat.service, [SessionSuspended(cause="failure", reason=reason)], holding=[lease]
            )

    async def _has_left(self, worker: str, session_id: str) -> bool:
        probe = partial(self._log.bus.ask, IsHosting(worker=worker, session_id=session_id), timeout=2 * PROBE_SECONDS)
        with suppress(Unavailable):
            return not (await retry(probe, on=Unavailable, wait=PROBE_SECONDS, tries=MISSED_PROBES)).hosting
        return True

    async def _drain(self) -> None:
        self._draining.set()
        seated = [session.work for key, session in self._sessions.items() if session.work and key in self.held]
        if seated:
            await asyncio.wait(seated, timeout=DRAIN_SECONDS)
        for work in self._working:
            work.cancel()
        await asyncio.gather(*self._working, return_exceptions=True)
