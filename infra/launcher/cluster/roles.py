"""What each of the nine processes does once it has the bus. A set-up that cannot work is refused before that."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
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
from wakeline.gateway.telegram.settings import Telegram
from wakeline.launcher.config import Config, load_config
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.hosting.address import STORE_URL
from wakeline.launcher.hosting.hosted import serve_history, serve_replay
from wakeline.launcher.telemetry.metrics import Metrics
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
from wakeline.services.kit.agents.state import CallMcpServer, CallModel
from wakeline.services.kit.seats import Seats
from wakeline.services.kit.service import Service
from wakeline.services.memory.api import serve_api
from wakeline.services.memory.service import memory_service
from wakeline.services.planner.service import PLANNER
from wakeline.services.reviewer.service import REVIEWER
from wakeline.services.workspace.effects import Call
from wakeline.services.workspace.git.checkout import git_problem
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


def role_of(flags: Flags, home: Home, probes: Sequence[Route], telemetry: Telemetry, metrics: Metrics) -> Role:
    match flags.name:
        case "event_store":
            place = os.environ.get(STORE_URL) or home.store
            return lambda log: serve_store(log.bus, place, wait=True, metrics=metrics.for_store())
        case "gateway":
            if (token := given_token()) is None:
                raise Refused("setup", "the gateway needs WAKELINE_TOKEN, which its clients must then send")
            telegram = load_config(home).telegram
            return partial(_gateway, flags, home, probes, metrics, token, telegram, bot_token(telegram, os.environ))
        case "conductor":
            return partial(_conductor, telemetry, home)
        case "workspace":
            own = _own_sandbox(flags, home)
            return partial(_workspace, telemetry, home, own, flags.label or load_config(home).label)
        case "coder":
            config = load_config(home)
            coder = coder_service(lambda: config.mcp, os.environ)
            return partial(_seated, telemetry, service=coder, wants=_is_the_clusters, models=config)
        case "memory":
            return partial(_memory, telemetry, home)
    return partial(
        _seated, telemetry, service=PLAIN_SERVICES[flags.name], wants=_is_the_clusters, models=load_config(home)
    )


@asynccontextmanager
async def _gateway(
    flags: Flags,
    home: Home,
    probes: Sequence[Route],
    metrics: Metrics,
    token: str,
    telegram: Telegram,
    bot: str | None,
    log: Log,
) -> AsyncIterator[None]:
    names = [name.lower() for name in (flags.host, *flags.host_names)]
    gateway = Gateway(log, CLUSTER, load_config(home).github.with_token(os.environ))
    routes = [*probes, metrics.guarded_route(token, names)]
    async with (
        serve_audit(log, home.cache / "views"),
        serve_gateway(gateway, token, flags.port or 0, host=flags.host, names=names, open_routes=routes) as url,
        serve_telegram(telegram, bot, log, url, token),
    ):
        logger.info("the API and the dashboard are at %s", url)
        yield


@asynccontextmanager
async def _conductor(telemetry: Telemetry, home: Home, log: Log) -> AsyncIterator[None]:
    commands = SessionCommands(log, CLUSTER, ConfigFiles(home))
    async with _seated(telemetry, log, CONDUCTOR, _is_the_clusters), commands.serving():
        yield


@asynccontextmanager
async def _workspace(
    telemetry: Telemetry, home: Home, own: Confinement, label: str | None, log: Log
) -> AsyncIterator[None]:
    def wants(claim: Claim) -> bool:
        return (claim.settings.sandbox, claim.settings.label) == ("remote", label)

    async def answer(_: FindWorkspace) -> Done:
        return Done()

    async with (
        _seated(telemetry, log, workspace_service(home.cache, os.environ, with_secrets(home, own)), wants),
        serve_history(log, home.cache),
        log.bus.serve(FindWorkspace, answer, pool=FindWorkspace.labelled(label).pool),
    ):
        yield


@asynccontextmanager
async def _memory(telemetry: Telemetry, home: Home, log: Log) -> AsyncIterator[None]:
    def wants(claim: Claim) -> bool:
        return _is_the_clusters(claim) and claim.settings.memory is not None

    async with (
        memory_store(log, home) as memory,
        _seated(telemetry, log, memory_service(memory), wants, models=load_config(home)),
        serve_api(memory, CLUSTER),
    ):
        yield


@asynccontextmanager
async def _seated(
    telemetry: Telemetry,
    log: Log,
    service: Service[Any, Any],
    wants: Callable[[Claim], bool],
    *,
    models: Config | None = None,
) -> AsyncIterator[None]:
    """`models` is for a service that calls them."""
    parameters = masked_parameters(models, log.secrets) if models else None
    name, watch = new_worker_name(), telemetry.tracing
    seats = Seats(log, name, service, wants, watch, is_costly=_is_costly, parameters=parameters)
    async with serve_replay(log, service.name), seats.serving():
        yield


def _is_the_clusters(claim: Claim) -> bool:
    return claim.worker == CLUSTER


def _own_sandbox(flags: Flags, home: Home) -> Confinement:
    """It comes from this machine alone, so that nobody who starts a session can turn it off."""
    config = load_config(home)
    if (flags.sandbox or config.sandbox) == "remote":
        raise Refused("setup", "this config leaves the sandbox to a remote workspace, and this is one: pass --sandbox")
    own = config.confinement(flags.sandbox)
    secrets_of(config)  # A fault in `pass_env` stops the service at its start.
    if problem := git_problem() or sandbox_problem(own):
        raise Refused("setup", problem)
    return own


def _is_costly(effect: Hashable) -> bool:
    """A model's reply would be paid for twice, and a command would be rolled back."""
    return isinstance(effect, CallModel | Call | CallMcpServer)
