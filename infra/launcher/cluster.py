"""`wakeline service NAME`: one service as a process of its own, which shares nothing with the others but the bus."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from wakeline.contracts.base import Done, Refused, Token, Unavailable
from wakeline.contracts.session import Claim
from wakeline.contracts.settings import SandboxKind, Section
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import CLUSTER, FindWorkspace
from wakeline.event_store.bus import Bus
from wakeline.event_store.bus_options import BusOptions
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.event_store.service import serve_store
from wakeline.gateway.audit.service import serve_audit
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import LOOPBACK, serve_app, serve_gateway
from wakeline.gateway.telegram.service import bot_token, serve_telegram
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.hosting.address import STORE_URL
from wakeline.launcher.hosting.hosted import serve_history, serve_replay
from wakeline.launcher.stop_signals import stop_requests
from wakeline.launcher.telemetry.logs import logging_as_json
from wakeline.launcher.telemetry.metrics import MetricsApp
from wakeline.launcher.telemetry.tracing import Telemetry
from wakeline.launcher.wiring import (
    ConfigFiles,
    batch_runners,
    download_repository,
    masked_parameters,
    memory_store,
    new_worker_name,
    secrets_of,
    sending_webhooks,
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

ANSWER_SECONDS = 2
Role = Callable[[Log], AbstractAsyncContextManager[None]]
PLAIN_SERVICES: dict[str, Service[Any, Any]] = {each.name: each for each in (PLANNER, REVIEWER, GUARDIAN)}


class Flags(Section):
    name: str
    port: int | None = None
    host: str = LOOPBACK
    host_names: tuple[str, ...] = ()
    label: Token | None = None
    sandbox: SandboxKind | None = None


@dataclass
class Probes:
    """Tells an orchestrator whether the process is alive, and whether it can work."""

    stop: asyncio.Event
    bus: Bus | None = None
    """None until the service has started."""

    def routes(self) -> list[Route]:
        return [Route("/healthz", self._alive), Route("/readyz", self._ready)]

    async def _alive(self, _: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def _ready(self, _: Request) -> Response:
        status = await self._status()
        return JSONResponse({"status": status}, 200 if status == "ready" else 503)

    async def _status(self) -> str:
        if self.stop.is_set():
            return "draining"
        if self.bus is None:
            return "starting"
        try:
            await self.bus.ask(ReadEvents(limit=0), timeout=ANSWER_SECONDS)
        except (Unavailable, Refused):
            return "the store does not answer"
        return "ready"


def _belongs_to_cluster(claim: Claim) -> bool:
    return claim.worker == CLUSTER


async def serve(flags: Mapping[str, Any]) -> None:
    given, options = Flags(**flags), BusOptions.from_environment(os.environ)
    home, secrets = Home.from_environment(), Secrets.from_environment(os.environ)
    home.prepare()
    with logging_as_json(given.name, secrets), stop_requests() as stop:
        await ServiceProcess(given, home, stop).run(options, secrets)


class ServiceProcess:
    def __init__(self, flags: Flags, home: Home, stop: asyncio.Event) -> None:
        self.flags = flags
        self.home = home
        self.config = load_config(home)
        self.probes = Probes(stop)
        self.telemetry = Telemetry()
        self.metrics = MetricsApp(self.telemetry)

    async def run(self, options: BusOptions, secrets: Secrets) -> None:
        """Until a signal. A process that has started drains first, and one that is still starting does not."""
        role = self._role()
        async with self.telemetry.exporting(self.config.otel_enabled):
            running = asyncio.create_task(self._connect_and_serve(role, options, secrets))
            stopped = asyncio.create_task(self.probes.stop.wait())
            await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
            if self.probes.bus is None and running.cancel():
                await asyncio.wait([running])
            else:
                await running

    async def _connect_and_serve(self, role: Role, options: BusOptions, secrets: Secrets) -> None:
        name, port = self.flags.name, self.flags.port
        async with AsyncExitStack() as stack:
            probe_server = await stack.enter_async_context(AsyncExitStack())
            if port is not None:
                routes = self.probes.routes() + ([] if name == "gateway" else [self.metrics.route()])
                url = await probe_server.enter_async_context(serve_app(Router(routes), self.flags.host, port))
                logger.info("%s answers probes at %s", name, url)
            logger.info("%s is connecting to %s", name, options.hosts)
            bus = await stack.enter_async_context(Bus.connect(options, wait=True))
            if name == "gateway":
                await probe_server.aclose()  # The gateway serves the probes itself, on the same port.
            await stack.enter_async_context(role(Log(bus, secrets)))
            self.probes.bus = self.metrics.bus = bus
            logger.info("%s is up", name)
            await self.probes.stop.wait()
            logger.info("%s is draining", name)

    def _role(self) -> Role:
        """What the named service does on the bus. A set-up that cannot work is refused here, before connecting."""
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
                coder = coder_service(lambda: self.config.mcp, os.environ, self.config.outside_agents)
                return partial(self._serve, coder)
            case "memory":
                return self._memory
        return partial(self._serve, PLAIN_SERVICES[self.flags.name])

    @asynccontextmanager
    async def _gateway(self, token: str, bot: str | None, log: Log) -> AsyncIterator[None]:
        host, port = self.flags.host, self.flags.port or 0
        names = [name.lower() for name in (host, *self.flags.host_names)]
        github = self.config.github.with_token(os.environ)
        gateway = Gateway(log, CLUSTER, github, partial(download_repository, log, self.home, github))
        routes = [*self.probes.routes(), self.metrics.guarded_route(token, gateway.tokens, names)]
        async with (
            sending_webhooks(log, self.config),
            serve_audit(log, self.home.cache / "views"),
            serve_gateway(gateway, token, port, host=host, names=names, open_routes=routes) as url,
            serve_telegram(self.config.telegram, bot, log, url, token),
        ):
            logger.info("the API and the dashboard are at %s", url)
            yield

    @asynccontextmanager
    async def _conductor(self, log: Log) -> AsyncIterator[None]:
        commands = SessionCommands(log, CLUSTER, ConfigFiles(self.home))
        batches = batch_runners(log, self.home, CLUSTER).serving(takes_the_queue=True)
        async with self._serve(CONDUCTOR, log, calls_models=False), commands.serving(), batches:
            yield

    @asynccontextmanager
    async def _workspace(self, confinement: Confinement, log: Log) -> AsyncIterator[None]:
        label = self.flags.label or self.config.label

        def wants(claim: Claim) -> bool:
            return (claim.settings.sandbox, claim.settings.label) == ("remote", label)

        async def answer(_: FindWorkspace) -> Done:
            return Done()

        service = workspace_service(self.home.cache, os.environ, confinement, self.config.outside_agents)
        async with (
            self._serve(service, log, wants, calls_models=False),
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
