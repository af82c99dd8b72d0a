"""Hosts the services for the sessions that it is asked to open, resume, fork or sync, and for no others."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.memory import LearningAwaited, LearningEnded
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import SessionSuspended, StopCause
from wakeline.contracts.settings import Settings
from wakeline.contracts.store import Lease
from wakeline.contracts.worker import (
    Hosting,
    IsHosting,
)
from wakeline.event_store.client import Log
from wakeline.gateway.views import sessions
from wakeline.launcher.claiming import SOURCE, SessionCommands, new_worker_name
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.launcher.telemetry.tracing import Telemetry
from wakeline.launcher.wiring import download_notice, masked_parameters, memory_store, with_secrets
from wakeline.services.coder.service import coder_service
from wakeline.services.conductor.service import CONDUCTOR
from wakeline.services.guardian.service import GUARDIAN
from wakeline.services.kit.runner import LogLost, run_session
from wakeline.services.kit.service import Service
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.service import memory_service
from wakeline.services.planner.service import PLANNER
from wakeline.services.reviewer.service import REVIEWER
from wakeline.services.workspace.history.old_bases import store_base
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.service import workspace_service

logger = logging.getLogger(__name__)

CLOSING_SECONDS = 3
FAREWELL_SECONDS = 10
"""How long a worker that is stopping waits for its services, and then for the store to record that."""


class Worker:
    def __init__(self, log: Log, home: Home) -> None:
        self.name = new_worker_name()
        self._log = log
        self._home = home
        self._memory = memory_store(log, home)
        self.telemetry = Telemetry()
        self._leases: set[Lease] = set()
        self._running: dict[str, asyncio.Task[str | None]] = {}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator["Worker"]:
        bus = self._log.bus
        exporting = self.telemetry.exporting(load_config(self._home).otel_enabled)
        async with (
            exporting,
            self._memory,
            serve_api(self._memory, self.name),
            bus.serve(IsHosting, self._is_hosting, worker=self.name),
        ):
            try:
                async with SessionCommands(self._log, self._home, self.name, self._taking).serving():
                    yield self
            finally:
                await self.interrupt()

    def download_notice(self) -> str | None:
        return download_notice(self._home)

    async def store_base(self, repository: Repository) -> list[str]:
        return await store_base(self._log, self._home.cache, repository)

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

    @contextmanager
    def _taking(self, lease: Lease, settings: Settings, winding_up: bool) -> Iterator[None]:
        if lease in self._leases:
            raise Refused("conflict", f"session {lease.name} is already being resumed")
        # Held from before the append, so that nobody who reads the claim takes the session for interrupted.
        self._leases.add(lease)
        try:
            yield
        except (Refused, Unavailable):
            self._leases.discard(lease)
            raise
        self._running[lease.name] = asyncio.create_task(self._host(lease, self._services(settings, winding_up)))

    def _services(self, settings: Settings, winding_up: bool) -> list[Service[Any, Any]]:
        """A cancelled session gets no service that can call a model."""
        workspace = []
        if settings.sandbox != "remote":
            own = with_secrets(self._home, Confinement(settings.sandbox, settings.limits, settings.containers))
            workspace.append(workspace_service(self._home.cache, os.environ, own))
        if winding_up:
            return [CONDUCTOR, *workspace]
        memory = [memory_service(self._memory)] if settings.memory else []
        coder = coder_service(lambda: load_config(self._home).mcp, os.environ)
        return [CONDUCTOR, *workspace, PLANNER, coder, REVIEWER, GUARDIAN, *memory]

    async def _host(self, lease: Lease, services: Sequence[Service[Any, Any]]) -> str | None:
        try:
            with self.telemetry.tracing(lease.name, [service.name for service in services]) as observer:
                parameters = masked_parameters(load_config(self._home), self._log.secrets)
                await run_session(self._log, lease, services, observer=observer, parameters=parameters)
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
