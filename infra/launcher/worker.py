"""Hosts the services for the sessions that it is asked to open, resume, fork or sync, and for no others."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from wakeline.contracts.base import Event, Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.memory import LearningAwaited, LearningEnded
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.session import (
    CancelRequested,
    Claim,
    Repository,
    SessionForked,
    SessionResumed,
    SessionStarted,
    SessionSuspended,
    StopCause,
)
from wakeline.contracts.settings import Settings
from wakeline.contracts.store import Lease
from wakeline.contracts.worker import (
    Choices,
    Claimed,
    ForkSession,
    Hosting,
    IsHosting,
    OpenSession,
    ResumeSession,
    SyncSession,
    Ticket,
)
from wakeline.event_store.bus import Unavailable
from wakeline.event_store.client import Log
from wakeline.gateway import sessions
from wakeline.launcher import preflight
from wakeline.launcher.history import forking, record, syncing
from wakeline.launcher.home import Home
from wakeline.launcher.remembering import keeper_for
from wakeline.services.coder.service import CODER
from wakeline.services.conductor.service import CONDUCTOR
from wakeline.services.guardian.service import GUARDIAN
from wakeline.services.kit.runner import LogLost, run_session
from wakeline.services.kit.service import Service
from wakeline.services.memory.service import memory_service
from wakeline.services.planner.service import PLANNER
from wakeline.services.reviewer.service import REVIEWER
from wakeline.services.workspace.service import workspace_service

logger = logging.getLogger(__name__)

SOURCE = "worker"
HANDOVER_SECONDS = 10
"""How long a worker may take to let go of a session that has been suspended."""
CLOSING_SECONDS = 3
FAREWELL_SECONDS = 10
"""How long a worker that is stopping waits for its services, and then for the store to record that."""


class Worker:
    def __init__(self, log: Log, home: Home) -> None:
        self.name = f"w{os.getpid()}-{secrets.token_hex(4)}"
        self._log = log
        self._home = home
        self.keeper = keeper_for(log, home)
        self._leases: set[Lease] = set()
        self._running: dict[str, asyncio.Task[str | None]] = {}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator["Worker"]:
        bus = self._log.bus
        async with self.keeper, bus.serve(IsHosting, self._is_hosting, worker=self.name):
            try:
                async with (
                    bus.serve(OpenSession, self._open, worker=self.name),
                    bus.serve(ResumeSession, self._resume, worker=self.name),
                    bus.serve(ForkSession, self._fork, worker=self.name),
                    bus.serve(SyncSession, self._sync, worker=self.name),
                ):
                    yield self
            finally:
                await self.interrupt()

    async def finished(self, session_id: str) -> str | None:
        """Wait until the session has stopped here. Gives the cause, if it stopped with no record of why."""
        running = self._running[session_id]
        await asyncio.wait([running])
        return None if running.cancelled() else running.result()

    async def interrupt(self) -> None:
        """Stop the services, and record that each session waits for `resume`."""
        await asyncio.gather(*map(self._cut_learning_short, self._leases))
        leases = list(self._leases)
        if stopping := [running for running in self._running.values() if running.cancel()]:
            await asyncio.wait(stopping, timeout=FAREWELL_SECONDS)
        await asyncio.gather(*(self._suspend(lease, "interrupt", "Interrupted.") for lease in leases))

    async def _cut_learning_short(self, lease: Lease) -> None:
        """A session that waits only for memory has its outcome, so it ends and is not left for `resume`."""
        with suppress(TimeoutError, Refused, Unavailable):
            async with asyncio.timeout(CLOSING_SECONDS):
                types = (LearningAwaited.WIRE, LearningEnded.WIRE)
                heard = [envelope.type async for envelope in self._log.read(session_id=lease.name, types=types)]
                if heard == [LearningAwaited.WIRE]:
                    await self._log.append(lease.name, SOURCE, [LearningEnded(cause="interrupt")], holding=[lease])
                if heard and lease.name in self._running:
                    await self.finished(lease.name)

    async def _is_hosting(self, request: IsHosting) -> Hosting:
        return Hosting(hosting=any(lease.name == request.session_id for lease in self._leases))

    async def _open(self, request: OpenSession) -> Claimed:
        opening = await asyncio.to_thread(preflight.prepare_opening, self._home, request.order)
        started = SessionStarted(
            worker=self.name,
            epoch=1,
            settings=opening.settings,
            goal=request.order.goal,
            repository=opening.repository,
            commands=opening.commands,
        )
        return await self._begin(request.ticket, started)

    async def _resume(self, request: ResumeSession) -> Claimed:
        session_id = request.session_id
        session = await sessions.summary(self._log, session_id)
        if session.repository is None:
            raise record.imported(session_id, "resumed")
        if session.ending:
            raise Refused("conflict", f"session {session_id} has ended as {session.ending.outcome}")
        deadline = time.monotonic() + (HANDOVER_SECONDS if session.status == "waiting" else 0)
        while await sessions.is_hosted(self._log, session.worker, session_id):
            if time.monotonic() >= deadline:
                raise Refused("conflict", f"session {session_id} is still running; `wakeline status` shows it")
            await asyncio.sleep(0.1)
        history = await self._log.history(session_id)
        own = (envelope.event for envelope in history if envelope.session_id == session_id)
        winding_up = any(isinstance(event, CancelRequested) and event.task_id is None for event in own)
        settings = await self._settle(history, request.choices, winding_up=winding_up)
        resumed = SessionResumed(worker=self.name, epoch=session.epoch + 1, settings=settings)
        if (await sessions.summary(self._log, session_id)).ending:
            raise Refused("conflict", f"session {session_id} has just ended")
        return await self._claim(session_id, resumed, winding_up=winding_up)

    async def _fork(self, request: ForkSession) -> Claimed:
        history = await self._history(request.session_id, "forked")
        inherited = record.through(history, record.event_at(history, request.fork.at).append_end)
        words = await asyncio.to_thread(forking.first_words, inherited, request.fork)
        forked = await self._forked(request.session_id, inherited, request.fork, record.repository(inherited))
        return await self._begin(request.ticket, forked, *words)

    async def _sync(self, request: SyncSession) -> Claimed:
        history = await self._history(request.session_id, "synced")
        moved = await asyncio.to_thread(syncing.move_base, history, request.sync.onto)
        forked = await self._forked(request.session_id, history, request.sync, moved.repository)
        return await self._begin(request.ticket, forked, moved)

    async def _history(self, session_id: str, verb: str) -> record.History:
        history = await self._log.history(session_id)
        if not history:
            raise sessions.no_such_session(session_id)
        record.opening(history, verb)
        return history

    async def _forked(
        self, parent_id: str, inherited: record.History, choices: Choices, repository: Repository
    ) -> SessionForked:
        return SessionForked(
            worker=self.name,
            epoch=1,
            settings=await self._settle(inherited, choices, winding_up=False),
            parent_id=parent_id,
            at_id=inherited[-1].id,
            goal=record.opening(inherited, "forked").goal,
            repository=repository,
        )

    async def _settle(self, history: Sequence[Envelope], choices: Choices, *, winding_up: bool) -> Settings:
        return await asyncio.to_thread(
            preflight.prepare_resumption,
            self._home,
            record.repository(history),
            record.settings(history),
            choices,
            planned=any(envelope.type == PlanSubmitted.WIRE for envelope in history),
            model_failed=record.stop_cause(history) == "model",
            winding_up=winding_up,
        )

    async def _begin(self, ticket: Ticket | None, claim: Claim, *more: Event) -> Claimed:
        session_id, cause = (ticket.session_id, ticket.cause) if ticket else (new_session_id(), None)
        return await self._claim(session_id, claim, *more, winding_up=False, cause=cause)

    async def _claim(
        self, session_id: str, claim: Claim, *more: Event, winding_up: bool, cause: str | None = None
    ) -> Claimed:
        lease = Lease(name=session_id, epoch=claim.epoch, worker=self.name)
        if lease in self._leases:
            raise Refused("conflict", f"session {session_id} is already being resumed")
        # Held from before the append, so that nobody who reads the claim takes the session for interrupted.
        self._leases.add(lease)
        try:
            appended = await self._log.append(session_id, SOURCE, [claim, *more], causation_id=cause)
        except (Refused, Unavailable):
            self._leases.discard(lease)
            raise
        self._running[session_id] = asyncio.create_task(self._host(lease, self._services(claim.settings, winding_up)))
        return Claimed(session_id=session_id, seq=appended.last_seq)

    def _services(self, settings: Settings, winding_up: bool) -> list[Service[Any, Any]]:
        """A cancelled session gets no service that can call a model."""
        workspace = workspace_service(self._home.cache, os.environ)
        if winding_up:
            return [CONDUCTOR, workspace]
        memory = [memory_service(self.keeper)] if settings.memory else []
        return [CONDUCTOR, workspace, PLANNER, CODER, REVIEWER, GUARDIAN, *memory]

    async def _host(self, lease: Lease, services: Sequence[Service[Any, Any]]) -> str | None:
        try:
            await run_session(self._log, lease, services)
        except (LogLost, Unavailable) as error:
            logger.exception("session %s lost the store", lease.name)
            return f"The session stopped because it could not be recorded: {error}"
        except Exception as error:  # A fault in one session must reach its user, and must not end the others.
            logger.exception("session %s failed", lease.name)
            reason = f"The worker failed: {error!s:.1000} ({type(error).__name__}; see {self._home.logs})"
            await self._suspend(lease, "failure", reason)
            return self._log.secrets.mask(reason)
        finally:
            self._leases.discard(lease)
        return None

    async def _suspend(self, lease: Lease, cause: StopCause, reason: str) -> None:
        try:
            async with asyncio.timeout(FAREWELL_SECONDS):
                if (await sessions.summary(self._log, lease.name)).status == "running":
                    suspended = SessionSuspended(cause=cause, reason=reason)
                    await self._log.append(lease.name, SOURCE, [suspended], holding=[lease])
        except (TimeoutError, Refused, Unavailable) as error:
            logger.warning("could not record that session %s stopped: %r", lease.name, error)


def new_session_id() -> str:
    """The time in hundredths of a second, then chance, in an alphabet that sorts and has no look-alike letters."""
    number = time.time_ns() // 10**7 << 15 | secrets.randbits(15)
    return "".join("0123456789abcdefghjkmnpqrstvwxyz"[number >> shift & 31] for shift in range(50, -1, -5))
