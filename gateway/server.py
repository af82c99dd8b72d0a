"""Serves the gateway with uvicorn, inside a process that has other work and handles its own signals."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.routing import BaseRoute, Router
from starlette.types import ASGIApp

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Heartbeat, heartbeat_subject
from wakeline.contracts.tokens import is_named_token
from wakeline.gateway.app import create_app
from wakeline.gateway.feed import FeedLimits
from wakeline.gateway.rest.endpoint import Gateway

LOOPBACK = "127.0.0.1"
MAX_CLIENT_FRAME_BYTES = 4096


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serve_gateway(
    gateway: Gateway,
    token: str,
    port: int = 0,
    feed: FeedLimits | None = None,
    *,
    host: str = LOOPBACK,
    names: Collection[str] = (),
    open_routes: Sequence[BaseRoute] = (),
) -> AsyncIterator[str]:
    """Gives the gateway's URL. `names` are allowed in the Host header, and `open_routes` need no token."""
    if is_named_token(token):
        raise Refused("setup", "WAKELINE_TOKEN holds a named token, which cannot be a gateway's own; unset it")
    app = Router(open_routes, redirect_slashes=False, default=create_app(gateway, token, feed or FeedLimits(), names))
    async with (
        serve_app(app, host, port) as url,
        gateway.log.bus.subscribe(heartbeat_subject(), Heartbeat, gateway.heartbeats.add),
    ):
        yield url


@asynccontextmanager
async def serve_app(app: ASGIApp, host: str, port: int) -> AsyncIterator[str]:
    """Gives its URL. Port 0 takes a free one."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "that is no address of this machine"
        raise Refused("setup", f"cannot listen on port {port} of {host}: {cause}") from error
    # Connections inherit it. Without it, a body waits 40 ms for its headers to be acknowledged, and so does a frame.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=MAX_CLIENT_FRAME_BYTES,
        ws_per_message_deflate=False,  # It would compress each event again for each client.
        ws_ping_timeout=None,  # A pong is late whenever a client is working through a long history.
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    with listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
