"""The process of one service: it answers health probes, waits for the bus, runs its role, and drains on a signal."""

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.bus import Bus
from wakeline.event_store.bus_options import BusOptions
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.server import serve_app
from wakeline.launcher.cluster.roles import Flags, Role, Roles
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.launcher.stop_signals import stop_requests
from wakeline.launcher.telemetry.logs import logging_as_json
from wakeline.launcher.telemetry.metrics import MetricsApp
from wakeline.launcher.telemetry.tracing import Telemetry

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 2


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


async def serve(given: Mapping[str, Any]) -> None:
    flags = Flags(**given)
    options, secrets = BusOptions.from_environment(os.environ), Secrets.from_environment(os.environ)
    home = Home.from_environment()
    home.prepare()
    with logging_as_json(flags.name, secrets), stop_requests() as stop:
        probes, telemetry = Probes(stop), Telemetry()
        config, metrics = load_config(home), MetricsApp(telemetry)
        role = Roles(flags, home, config, probes.routes(), telemetry, metrics).chosen()
        async with telemetry.exporting(config.otel_enabled):
            running = asyncio.create_task(_run(flags, role, options, secrets, probes, metrics))
            stopped = asyncio.create_task(stop.wait())
            await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
            if probes.bus is None and running.cancel():
                await asyncio.wait([running])
            else:
                await running


async def _run(
    flags: Flags, role: Role, options: BusOptions, secrets: Secrets, probes: Probes, metrics: MetricsApp
) -> None:
    async with AsyncExitStack() as stack:
        probe_server = await stack.enter_async_context(AsyncExitStack())
        if flags.port is not None:
            routes = probes.routes() if flags.name == "gateway" else [*probes.routes(), metrics.route()]
            url = await probe_server.enter_async_context(serve_app(Router(routes), flags.host, flags.port))
            logger.info("%s answers probes at %s", flags.name, url)
        logger.info("%s is connecting to %s", flags.name, options.hosts)
        bus = await stack.enter_async_context(Bus.connect(options, wait=True))
        if flags.name == "gateway":
            await probe_server.aclose()  # The gateway serves the probes itself, on the same port.
        await stack.enter_async_context(role(Log(bus, secrets)))
        probes.bus = metrics.bus = bus
        logger.info("%s is up", flags.name)
        await probes.stop.wait()
        logger.info("%s is draining", flags.name)
