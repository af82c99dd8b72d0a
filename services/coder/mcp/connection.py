"""One session's connection to one server. It is made when first needed, and again after it is lost."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, TypeVar

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from wakeline.contracts.base import Refused
from wakeline.contracts.mcp import McpServer
from wakeline.services.coder.mcp import reaper

STDERR_TAIL_BYTES = 64_000

T = TypeVar("T")


@dataclass(frozen=True)
class McpOutput:
    text: str
    images: tuple[str, ...]
    """As base64."""
    is_error: bool


class McpConnection:
    """Every failure raises `Refused`, in words that may hold a secret."""

    def __init__(self, server: McpServer, environ: Mapping[str, str]) -> None:
        self._server = server
        self._environ = environ
        self._opening: asyncio.Future[Client | str] | None = None
        self._holders: list[asyncio.Task[None]] = []
        self._release = asyncio.Event()

    async def tools(self) -> list[types.Tool]:
        return await self._ask(self._list, self._server.start_seconds)

    async def call(self, tool: str, arguments: dict[str, Any]) -> McpOutput:
        result = await self._ask(lambda client: client.call_tool(tool, arguments), self._server.call_seconds)
        images = tuple(block.data for block in result.content if isinstance(block, types.ImageContent))
        text = "\n".join(_as_text(block) for block in result.content if not isinstance(block, types.ImageContent))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return McpOutput(text, images, result.is_error)

    async def close(self) -> None:
        self._release.set()
        if self._opening and not self._opening.done():
            self._holders[-1].cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _list(self, client: Client) -> list[types.Tool]:
        allowed: dict[str, types.Tool] = {}
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            allowed |= {tool.name: tool for tool in page.tools if tool.name in self._server.tools}
            if not (cursor := page.next_cursor):
                return list(allowed.values())

    async def _ask(self, request: Callable[[Client], Awaitable[T]], seconds: float) -> T:
        if self._opening is None or self._release.is_set():
            self._opening, self._release = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._holders.append(asyncio.create_task(self._hold(self._opening, self._release)))
        release = self._release
        if isinstance(client := await asyncio.shield(self._opening), str):
            raise Refused("unavailable", f"could not be reached: {client}")
        try:
            async with asyncio.timeout(seconds):
                return await request(client)
        except TimeoutError:
            raise Refused("timeout", f"gave no answer in {seconds:g} s, and may still have acted") from None
        except Exception as error:
            if not isinstance(error, MCPError) or error.code in (types.CONNECTION_CLOSED, types.INVALID_REQUEST):
                release.set()
            raise Refused("failed", f"failed, and may still have acted: {_cause(error)}") from error

    async def _hold(self, opening: "asyncio.Future[Client | str]", release: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, and they cancel that task on a fault."""
        seconds, cause = self._server.start_seconds, "the connection closed"
        with tempfile.TemporaryFile("w+") as stderr:
            try:
                async with asyncio.timeout(seconds) as starting, self._connect(stderr) as client:
                    starting.reschedule(None)
                    opening.set_result(client)
                    await release.wait()
            except Exception as error:  # noqa: BLE001 - no fault of a server may reach the session.
                cause = f"it did not start in {seconds:g} s" if isinstance(error, TimeoutError) else _cause(error)
            finally:
                release.set()
                if not opening.done():
                    opening.set_result(cause + _last_stderr_line(stderr))

    @asynccontextmanager
    async def _connect(self, stderr: TextIO) -> AsyncIterator[Client]:
        server = self._server
        if unset := [name for name in server.secret_variables if not self._environ.get(name)]:
            raise Refused("setup", f"the variable {unset[0]} is not set")
        async with AsyncExitStack() as stack:
            if server.url:
                token = self._environ[server.token_env].strip() if server.token_env else None
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None))
                transport = streamable_http_client(server.url, http_client=http)
            else:
                program = StdioServerParameters(
                    command=sys.executable,
                    args=["-I", "-S", reaper.__file__, str(os.getpid()), *server.command],
                    env=server.env | {name: self._environ[name] for name in server.secret_env},
                    # Not the current folder: `npx` or `python -m` would load an untrusted repository's code from it.
                    cwd=Path.home(),
                )
                transport = stdio_client(program, errlog=stderr)
            yield await stack.enter_async_context(Client(transport))


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[A link to {uri}]"
    return f"[Content of type {block.type} is left out.]"


def _cause(error: BaseException) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error) or type(error).__name__


def _last_stderr_line(stderr: TextIO) -> str:
    start = max(os.fstat(stderr.fileno()).st_size - STDERR_TAIL_BYTES, 0)
    lines = os.pread(stderr.fileno(), STDERR_TAIL_BYTES, start).decode(errors="replace").strip().splitlines()
    return f" ({lines[-1]})" if lines else ""
