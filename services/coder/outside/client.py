"""The client's end of ACP for one agent process. Importing the SDK takes a second, so only a turn imports this."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import StringIO
from typing import Any, Protocol, TypeVar

from acp import AGENT_METHODS, CLIENT_METHODS, PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from wakeline.contracts.base import Refused
from wakeline.contracts.cuts import error_line
from wakeline.contracts.outside import TOOLS_SERVER, OutsideAgent
from wakeline.services.coder.outside.process import AgentProcess

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
NO_SIGN_IN = "Wakeline signs no agent in. Give it a `provider` in the config, and the proxy adds your API key"

Reply = TypeVar("Reply", bound=BaseModel)


class AgentError(Exception):
    """The agent answered a request with an error, or with something that is not ACP."""


class Listener(Protocol):
    """Hears what the agent does during a turn."""

    def on_update(self, update: Mapping[str, Any]) -> None: ...

    async def permits(self) -> bool:
        """Whether the agent may make a call or write a file now."""

    async def on_write(self, path: str, text: str) -> None: ...


class AcpClient:
    """Its requests raise `AgentError`, or `ConnectionError` once the process is gone."""

    def __init__(self, process: AgentProcess, agent: OutsideAgent) -> None:
        self.listener: Listener | None = None
        """Between turns there is none, so the updates that replay a loaded conversation are dropped."""
        self.capabilities = schema.AgentCapabilities()
        self._process, self._agent = process, agent
        self._conversation_id = ""
        self._connection = Connection(self._handle, _Lines(process.reader, process.writer))

    @property
    def sees(self) -> bool:
        return bool(self.capabilities.prompt_capabilities and self.capabilities.prompt_capabilities.image)

    async def initialize(self) -> None:
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        # Only with `terminal_output` does Claude's agent report exit codes.
        offer = schema.ClientCapabilities(fs=files, terminal=False, field_meta={"terminal_output": True})
        request = schema.InitializeRequest(protocol_version=PROTOCOL_VERSION, client_capabilities=offer)
        reply = await self._ask("initialize", request, schema.InitializeResponse)
        if reply.protocol_version != PROTOCOL_VERSION:
            raise AgentError(f"it speaks version {reply.protocol_version} of ACP, and not {PROTOCOL_VERSION}")
        self.capabilities = reply.agent_capabilities or self.capabilities

    async def new_conversation(self) -> str:
        reply = await self._ask("session_new", schema.NewSessionRequest(**self._setting()), schema.NewSessionResponse)
        self._conversation_id = reply.session_id
        return reply.session_id

    async def load_conversation(self, conversation_id: str) -> None:
        request = schema.LoadSessionRequest(session_id=conversation_id, **self._setting())
        await self._ask("session_load", request, schema.LoadSessionResponse)
        self._conversation_id = conversation_id

    async def prompt(self, text: str, images: Sequence[tuple[str, str]]) -> str:
        """Runs a turn, and gives the reason why it stopped. An image is its media type, and its bytes as base64."""
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=text)]
        blocks += [schema.ImageContentBlock(type="image", mime_type=kind, data=data) for kind, data in images]
        request = schema.PromptRequest(session_id=self._conversation_id, prompt=blocks)
        return (await self._ask("session_prompt", request, schema.PromptResponse)).stop_reason

    async def cancel(self) -> None:
        with suppress(ConnectionError):
            notice = _wire(schema.CancelNotification(session_id=self._conversation_id))
            await self._connection.send_notification(AGENT_METHODS["session_cancel"], notice)

    async def aclose(self) -> None:
        await self._connection.close()

    def _setting(self) -> dict[str, Any]:
        server: BaseModel
        if self.capabilities.mcp_capabilities and self.capabilities.mcp_capabilities.http:
            server = schema.HttpMcpServer(type="http", name=TOOLS_SERVER, url=self._process.tools_url, headers=[])
        else:
            program, *arguments = self._process.tools_command
            server = schema.McpServerStdio(name=TOOLS_SERVER, command=program, args=arguments, env=[])
        servers = [server] if self._agent.offer_tools else []
        return {"cwd": self._process.folder, "mcp_servers": servers, "field_meta": self._agent.session_meta or None}

    async def _ask(self, method: str, request: BaseModel, kind: type[Reply]) -> Reply:
        name = AGENT_METHODS[method]
        try:
            return kind.model_validate(await self._connection.send_request(name, _wire(request)) or {})
        except RequestError as error:
            said = error_line(f"it answered {name} with: {error} {error.data or ''}", 2000)
            wants_sign_in = error.code == RequestError.auth_required().code
            raise AgentError(f"{said.rstrip('.')}. {NO_SIGN_IN}" if wants_sign_in else said) from error
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "result"
            raise AgentError(f"its answer to {name} is not valid ACP ({place}: {fault['msg']})") from error

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        if is_notification:
            if method == CLIENT_METHODS["session_update"] and isinstance(params, dict):
                self._hear(params.get("update"))
            return None
        try:
            if method == CLIENT_METHODS["session_request_permission"]:
                return await self._permit(params)
            if method == CLIENT_METHODS["fs_read_text_file"]:
                return await self._read(schema.ReadTextFileRequest.model_validate(params))
            if method == CLIENT_METHODS["fs_write_text_file"]:
                return await self._write(schema.WriteTextFileRequest.model_validate(params))
        except Refused as refused:
            missing = refused.code == "not_found"
            code = (RequestError.resource_not_found() if missing else RequestError.invalid_params()).code
            raise RequestError(code, refused.detail) from refused
        raise RequestError.method_not_found(method)

    def _hear(self, update: object) -> None:
        if self.listener and isinstance(update, dict):
            self.listener.on_update(update)

    async def _permit(self, params: Any) -> dict[str, Any]:
        """The sandbox confines the agent, so it may make any call while its turn lasts."""
        options = schema.RequestPermissionRequest.model_validate(params).options
        self._hear({**params["toolCall"], "sessionUpdate": "tool_call_update"})
        allowing = [each for kind in ("allow_once", "allow_always") for each in options if each.kind == kind]
        if allowing and self.listener and await self.listener.permits():
            return {"outcome": {"outcome": "selected", "optionId": allowing[0].option_id}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _read(self, request: schema.ReadTextFileRequest) -> schema.ReadTextFileResponse:
        lines = StringIO(await self._process.read_file(request.path), newline="\n").readlines()
        return schema.ReadTextFileResponse(content="".join(lines[max(request.line or 1, 1) - 1 :][: request.limit]))

    async def _write(self, request: schema.WriteTextFileRequest) -> schema.WriteTextFileResponse:
        if not ((listener := self.listener) and await listener.permits()):
            raise Refused("invalid", "The turn is over, so nothing was written.")
        await self._process.write_file(request.path, request.content)
        await listener.on_write(request.path, request.content)
        return schema.WriteTextFileResponse()


def _wire(message: BaseModel) -> dict[str, Any]:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)


class _Lines:
    """The SDK's own transport would keep a line of any length, and send an error for each line of an agent's log."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._line():
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line.decode(errors="replace")), dict):
                    return message
        return None

    async def _line(self) -> bytearray | None:
        line = bytearray()
        with suppress(asyncio.IncompleteReadError, OSError):
            while len(line) <= MAX_MESSAGE_BYTES:
                try:
                    return line + await self._reader.readuntil(b"\n")
                except asyncio.LimitOverrunError as long:
                    line += await self._reader.readexactly(long.consumed)
        return None

    async def close(self) -> None:
        """The streams belong to the process."""
