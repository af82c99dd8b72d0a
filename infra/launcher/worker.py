"""A worker: all seven services in one process, for the sessions that it is asked to claim and for no others."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from wakeline.contracts.outside import OutsideAgent
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Settings
from wakeline.contracts.store import Lease
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.telemetry.tracing import Telemetry
from wakeline.launcher.this_machine import open_log
from wakeline.launcher.wiring import (
    ConfigFiles,
    batch_runners,
    masked_parameters,
    memory_store,
    new_worker_name,
    sending_webhooks,
    with_secrets,
)
from wakeline.services.coder.service import coder_service
from wakeline.services.conductor.evals.service import Evaluator
from wakeline.services.conductor.opening.running import RunningSessions
from wakeline.services.conductor.opening.service import SessionCommands
from wakeline.services.conductor.service import CONDUCTOR
from wakeline.services.guardian.service import GUARDIAN
from wakeline.services.kit.runner import run_session
from wakeline.services.kit.service import Service
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.service import memory_service
from wakeline.services.planner.service import PLANNER
from wakeline.services.reviewer.service import REVIEWER
from wakeline.services.workspace import checkout_requests
from wakeline.services.workspace.history.old_bases import store_base
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.service import workspace_service


@asynccontextmanager
async def run_worker(home: Home, address: Address, secrets: Secrets) -> AsyncIterator["Worker"]:
    async with open_log(address, secrets) as log, Worker(log, home).serving() as worker:
        yield worker


class Worker:
    def __init__(self, log: Log, home: Home) -> None:
        self.name = new_worker_name()
        self._log = log
        self._home = home
        self._memory = memory_store(log, home, home.checkpoints)
        self.telemetry = Telemetry()
        self.sessions = RunningSessions(log, self._run, home.logs)
        self._commands = SessionCommands(log, self.name, ConfigFiles(home), self.sessions.on_claim)
        self.evals = Evaluator(log, self._commands.prepare)

    @asynccontextmanager
    async def serving(self, *, takes_the_queue: bool = False) -> AsyncIterator["Worker"]:
        log, home = self._log, self._home
        config = load_config(home)
        async with (
            sending_webhooks(log, config),  # It stops last, so that it can tell of all the rest.
            self.telemetry.exporting(config.otel_enabled),
            self._memory,
            serve_api(self._memory, self.name),
            checkout_requests.serve_checkouts(log, self.name, home.path, home.cache),
            self.sessions.serving(self.name),
            self._commands.serving(),
            batch_runners(log, home, self.name).serving(takes_the_queue=takes_the_queue),
        ):
            yield self

    async def store_base(self, repository: Repository) -> list[str]:
        return await store_base(self._log, self._home.cache, repository)

    async def _run(self, lease: Lease, settings: Settings, is_cancelled: bool) -> None:
        services = self._services(settings, is_cancelled)
        with self.telemetry.tracing(lease.name, [service.name for service in services]) as observer:
            parameters = masked_parameters(load_config(self._home), self._log.secrets)
            await run_session(self._log, lease, services, observer=observer, parameters=parameters)

    def _agents(self) -> dict[str, OutsideAgent]:
        return load_config(self._home).outside_agents()

    def _services(self, settings: Settings, is_cancelled: bool) -> list[Service[Any, Any]]:
        """A cancelled session gets no service that can call a model."""
        workspace = []
        if settings.sandbox != "remote":
            confinement = with_secrets(self._home, Confinement(settings.sandbox, settings.limits, settings.containers))
            workspace.append(workspace_service(self._home.cache, os.environ, confinement, self._agents))
        if is_cancelled:
            return [CONDUCTOR, *workspace]
        memory = [memory_service(self._memory)] if settings.memory or settings.code_search_alone else []
        coder = coder_service(lambda: load_config(self._home).mcp, os.environ, self._agents)
        return [CONDUCTOR, *workspace, PLANNER, coder, REVIEWER, GUARDIAN, *memory]
