"""Serves the gateway with uvicorn, inside a process that has other work and handles its own signals."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from wakeline.contracts.base import Refused
from wakeline.contracts.heartbeat import Heartbeat, heartbeat_subject
from wakeline.gateway.app import create_app
from wakeline.gateway.endpoint import Gateway
from wakeline.gateway.hub import Limits

LOOPBACK = "127.0.0.1"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serve_gateway(gateway: Gateway, token: str, port: int = 0, feed: Limits | None = None) -> AsyncIterator[str]:
    """Gives the gateway's URL. Port 0 takes a free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise Refused("setup", f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
    config = uvicorn.Config(
        create_app(gateway, token, feed or Limits()),
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=4096,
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
            async with gateway.log.bus.overhear(heartbeat_subject(), Heartbeat, gateway.pulse.hear):
                yield f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
