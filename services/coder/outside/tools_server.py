"""Serves Wakeline's tools to an outside agent, as MCP over HTTP. Importing the SDK is slow, so only a turn does."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.base import Refused
from wakeline.contracts.outside import TOOLS_SERVER
from wakeline.services.kit.background import stop

Call = Callable[[str, dict[str, Any]], Awaitable[ToolCompleted]]


@asynccontextmanager
async def tools_app(schemas: Sequence[dict[str, Any]], call: Call) -> AsyncIterator[ASGIApp]:
    """`schemas` are as our own coder's model is shown them. `call` checks the name and the arguments."""
    tools = [_tool(**schema["function"]) for schema in schemas]

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await call(params.name, params.arguments or {})
        except Refused as refused:
            return _result(refused.detail, is_error=True)
        return _result(result.output, is_error=result.is_error)

    server = Server(TOOLS_SERVER, version=version("wakeline"), on_list_tools=list_tools, on_call_tool=call_tool)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with _running(manager):
        yield _AlwaysJson(manager.handle_request)


@dataclass(frozen=True)
class _AlwaysJson:
    """The SDK refuses a request with no `Accept` header, which a small hand-written client may well send."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        MutableHeaders(scope=scope)["Accept"] = "application/json, text/event-stream"
        await self.app(scope, receive, send)


@asynccontextmanager
async def _running(manager: StreamableHTTPSessionManager) -> AsyncIterator[None]:
    """The SDK's task group must be left by the task that entered it, and an agent's process outlasts a turn's task."""
    started = asyncio.Event()

    async def run() -> None:
        async with manager.run():
            started.set()
            await asyncio.Event().wait()

    running = asyncio.create_task(run())
    try:
        await started.wait()
        yield
    finally:
        await stop(running)


def _tool(name: str, parameters: dict[str, Any], description: str = "") -> types.Tool:
    return types.Tool(name=name, description=description, input_schema=parameters)


def _result(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)
