"""The life of a service's process: it waits for the bus, plays its role, and drains when it is told to stop."""

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from starlette.routing import Router

from wakeline.event_store.bus import Bus
from wakeline.event_store.bus_options import BusOptions
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.server import serve_app
from wakeline.launcher.cluster.probes import Probes
from wakeline.launcher.cluster.roles import Flags, Role, role_of
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.launcher.stop_signals import stop_requests
from wakeline.launcher.telemetry.logs import logging_as_json
from wakeline.launcher.telemetry.metrics import Metrics
from wakeline.launcher.telemetry.watching import Telemetry

logger = logging.getLogger(__name__)


async def serve(given: Mapping[str, Any]) -> None:
    flags = Flags(**given)
    options, secrets = BusOptions.from_environment(os.environ), Secrets.from_environment(os.environ)
    home = Home.from_environment()
    home.prepare()
    with logging_as_json(flags.name, secrets), stop_requests() as stop:
        probes, telemetry = Probes(stop), Telemetry()
        metrics = Metrics(telemetry)
        role = role_of(flags, home, probes, telemetry, metrics)
        async with telemetry.exporting(load_config(home).otel_enabled):
            living = asyncio.create_task(_live(flags, role, options, secrets, probes, metrics))
            stopped = asyncio.create_task(stop.wait())
            await asyncio.wait([living, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
            if probes.bus is None and living.cancel():
                await asyncio.wait([living])
            else:
                await living


async def _live(
    flags: Flags, role: Role, options: BusOptions, secrets: Secrets, probes: Probes, metrics: Metrics
) -> None:
    async with AsyncExitStack() as stack:
        probing = await stack.enter_async_context(AsyncExitStack())
        if flags.port is not None:
            routes = probes.routes() if flags.name == "gateway" else [*probes.routes(), metrics.route()]
            url = await probing.enter_async_context(serve_app(Router(routes), flags.host, flags.port))
            logger.info("%s answers probes at %s", flags.name, url)
        logger.info("%s is connecting to %s", flags.name, options.hosts)
        bus = await stack.enter_async_context(Bus.connect(options, wait=True))
        if flags.name == "gateway":
            await probing.aclose()  # It takes the port over, probes and all.
        await stack.enter_async_context(role(Log(bus, secrets)))
        probes.bus = metrics.bus = bus
        logger.info("%s is up", flags.name)
        await probes.stop.wait()
        logger.info("%s is draining", flags.name)
