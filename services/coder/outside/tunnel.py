"""The coder's end of the streams that lead over the bus into an outside agent's sandbox."""

import asyncio
import socket
import time
import uuid
from contextlib import closing, suppress
from typing import Any

import uvicorn
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from wakeline.contracts import agent_process as requests
from wakeline.contracts.base import Refused, Reply, Unavailable
from wakeline.services.kit.service import Context

OUTAGE_SECONDS = 120
"""How long the workspace may give no answer at all."""
RETRY_SECONDS = 0.1
MAX_LINE_BYTES = 32 * 2**20
IDLE_SECONDS = 24 * 3600
"""A frozen agent would not see a connection close, and would send its next request into it."""


async def ask(context: Context[Any], request: requests.AgentRequest[Reply]) -> Reply:
    """Waits for as long as the workspace says that it is at work on the request."""
    request = request.model_copy(update={"request_id": uuid.uuid4().hex, "seq": context.state().session.seq})
    heard = time.monotonic()
    while True:
        try:
            return await context.log.bus.ask(request, timeout=2 * requests.WAIT_SECONDS)
        except Refused as refused:
            if refused.code != requests.PENDING:
                raise
            heard = time.monotonic()
        except Unavailable as error:
            if time.monotonic() - heard > OUTAGE_SECONDS:
                raise Refused(requests.GONE, "the workspace service does not answer") from error
            await asyncio.sleep(RETRY_SECONDS)


class Tunnel:
    """Carries one process's stdio, and serves `app` on the connections that it makes.

    Only paths under `prefix` are served, since with `--sandbox none` the agent's port is the machine's.
    """

    def __init__(self, context: Context[Any], address: dict[str, Any], app: ASGIApp, prefix: str) -> None:
        self._context = context
        self._address = address
        self._app = app
        self._prefix = f"/{prefix}"
        self._server = ServerState()
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Gives the agent's stdout and stdin."""
        self._keep(asyncio.create_task(self._accept()))
        return await asyncio.open_connection(sock=await self._join(requests.STDIO), limit=MAX_LINE_BYTES)

    async def aclose(self) -> None:
        for task in (tasks := [*self._tasks, *self._server.tasks]):
            task.cancel()
        for connection in list(self._server.connections):
            connection.transport.abort()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self) -> None:
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            http=H11Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=IDLE_SECONDS,
        )
        with suppress(Refused):
            while True:
                accepted = await ask(self._context, requests.AcceptAgentStream(**self._address))
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: H11Protocol(config, self._server, {}), await self._join(accepted.stream)
                )

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith(f"{self._prefix}/"):
            await Response(status_code=404)(scope, receive, send)
            return
        paths = {name: scope[name][len(self._prefix) :] for name in ("path", "raw_path")}
        # uvicorn would log the cancellation by `aclose` as a failure of the app.
        with suppress(asyncio.CancelledError):
            await self._app({**scope, **paths}, receive, send)

    async def _join(self, stream: int) -> socket.socket:
        """A socket whose other end is that stream."""
        own, other = socket.socketpair()
        relay = asyncio.create_task(self._relay(stream, *(ends := await asyncio.open_connection(sock=own))))
        relay.add_done_callback(lambda _: ends[1].close())
        self._keep(relay)
        return other

    async def _relay(self, stream: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            async with asyncio.TaskGroup() as tasks:
                receiving = tasks.create_task(self._receive(stream, writer))
                await self._send(stream, reader)
                receiving.cancel()

    async def _receive(self, stream: int, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            with suppress(Refused):
                while True:
                    read = await ask(self._context, requests.ReadAgentStream(**self._address, stream=stream))
                    if not read.content:
                        break
                    writer.write(read.content)
                    await writer.drain()
            writer.write_eof()

    async def _send(self, stream: int, reader: asyncio.StreamReader) -> None:
        with suppress(Refused):
            with suppress(OSError):
                while chunk := await reader.read(requests.CHUNK_BYTES):
                    await ask(self._context, requests.WriteAgentStream(**self._address, stream=stream, content=chunk))
            await ask(self._context, requests.WriteAgentStream(**self._address, stream=stream, content=b""))
