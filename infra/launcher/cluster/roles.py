"""What each of a cluster's nine processes serves, once it is connected to the bus."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.routing import Route

from wakeline.contracts.base import Done, Refused, Token
from wakeline.contracts.session import Claim
from wakeline.contracts.settings import SandboxKind, Section
from wakeline.contracts.worker import CLUSTER, FindWorkspace
from wakeline.event_store.client import Log
from wakeline.event_store.service import serve_store
from wakeline.gateway.audit.service import serve_audit
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import LOOPBACK, serve_gateway
from wakeline.gateway.telegram.service import bot_token, serve_telegram
from wakeline.launcher.config import Config
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.hosting.address import STORE_URL
from wakeline.launcher.hosting.hosted import serve_history, serve_replay
from wakeline.launcher.telemetry.metrics import MetricsApp
from wakeline.launcher.telemetry.tracing import Telemetry
from wakeline.launcher.wiring import (
    ConfigFiles,
    masked_parameters,
    memory_store,
    new_worker_name,
    secrets_of,
    with_secrets,
)
from wakeline.services.coder.service import coder_service
from wakeline.services.conductor.opening.service import SessionCommands
from wakeline.services.conductor.service import CONDUCTOR
from wakeline.services.guardian.service import GUARDIAN
from wakeline.services.kit.git import git_problem
from wakeline.services.kit.seats import Seats
from wakeline.services.kit.service import Service
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.service import memory_service
from wakeline.services.planner.service import PLANNER
from wakeline.services.reviewer.service import REVIEWER
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem
from wakeline.services.workspace.service import workspace_service

logger = logging.getLogger(__name__)

Role = Callable[[Log], AbstractAsyncContextManager[None]]
PLAIN_SERVICES: dict[str, Service[Any, Any]] = {each.name: each for each in (PLANNER, REVIEWER, GUARDIAN)}


class Flags(Section):
    name: str
    port: int | None = None
    host: str = LOOPBACK
    host_names: tuple[str, ...] = ()
    label: Token | None = None
    sandbox: SandboxKind | None = None


def _belongs_to_cluster(claim: Claim) -> bool:
    return claim.worker == CLUSTER


@dataclass(frozen=True)
class Roles:
    flags: Flags
    home: Home
    config: Config
    probes: Sequence[Route]
    telemetry: Telemetry
    metrics: MetricsApp

    def chosen(self) -> Role:
        """The role that the flags name. A set-up that cannot work is refused here, before the bus is awaited."""
        match self.flags.name:
            case "event_store":
                place = os.environ.get(STORE_URL) or self.home.store
                return lambda log: serve_store(log.bus, place, wait=True, metrics=self.metrics.for_store())
            case "gateway":
                if (token := given_token()) is None:
                    raise Refused("setup", "the gateway needs WAKELINE_TOKEN, which its clients must then send")
                return partial(self._gateway, token, bot_token(self.config.telegram, os.environ))
            case "conductor":
                return self._conductor
            case "workspace":
                return partial(self._workspace, self._confinement())
            case "coder":
                return partial(self._serve, coder_service(lambda: self.config.mcp, os.environ))
            case "memory":
                return self._memory
        return partial(self._serve, PLAIN_SERVICES[self.flags.name])

    @asynccontextmanager
    async def _gateway(self, token: str, bot: str | None, log: Log) -> AsyncIterator[None]:
        host, port = self.flags.host, self.flags.port or 0
        names = [name.lower() for name in (host, *self.flags.host_names)]
        gateway = Gateway(log, CLUSTER, self.config.github.with_token(os.environ))
        routes = [*self.probes, self.metrics.guarded_route(token, names)]
        async with (
            serve_audit(log, self.home.cache / "views"),
            serve_gateway(gateway, token, port, host=host, names=names, open_routes=routes) as url,
            serve_telegram(self.config.telegram, bot, log, url, token),
        ):
            logger.info("the API and the dashboard are at %s", url)
            yield

    @asynccontextmanager
    async def _conductor(self, log: Log) -> AsyncIterator[None]:
        commands = SessionCommands(log, CLUSTER, ConfigFiles(self.home))
        async with self._serve(CONDUCTOR, log, calls_models=False), commands.serving():
            yield

    @asynccontextmanager
    async def _workspace(self, confinement: Confinement, log: Log) -> AsyncIterator[None]:
        label = self.flags.label or self.config.label

        def wants(claim: Claim) -> bool:
            return (claim.settings.sandbox, claim.settings.label) == ("remote", label)

        async def answer(_: FindWorkspace) -> Done:
            return Done()

        async with (
            self._serve(workspace_service(self.home.cache, os.environ, confinement), log, wants, calls_models=False),
            serve_history(log, self.home.cache),
            log.bus.serve(FindWorkspace, answer, pool=FindWorkspace.labelled(label).pool),
        ):
            yield

    @asynccontextmanager
    async def _memory(self, log: Log) -> AsyncIterator[None]:
        def wants(claim: Claim) -> bool:
            return _belongs_to_cluster(claim) and claim.settings.memory is not None

        async with (
            memory_store(log, self.home) as store,
            self._serve(memory_service(store), log, wants),
            serve_api(store, CLUSTER),
        ):
            yield

    @asynccontextmanager
    async def _serve(
        self,
        service: Service[Any, Any],
        log: Log,
        wants: Callable[[Claim], bool] = _belongs_to_cluster,
        *,
        calls_models: bool = True,
    ) -> AsyncIterator[None]:
        """Runs the service for each session whose claim it `wants`."""
        parameters = masked_parameters(self.config, log.secrets) if calls_models else None
        seats = Seats(log, new_worker_name(), service, wants, self.telemetry.tracing, parameters=parameters)
        async with serve_replay(log, service.name), seats.serving():
            yield

    def _confinement(self) -> Confinement:
        """A workspace's sandbox comes from its own machine, so that nobody who starts a session can turn it off."""
        if (self.flags.sandbox or self.config.sandbox) == "remote":
            raise Refused(
                "setup", "this config leaves the sandbox to a remote workspace, and this is one: pass --sandbox"
            )
        confinement = self.config.confinement(self.flags.sandbox)
        secrets_of(self.config)  # A fault in `pass_env` stops the service at its start.
        if problem := git_problem() or sandbox_problem(confinement):
            raise Refused("setup", problem)
        return with_secrets(self.home, confinement)
