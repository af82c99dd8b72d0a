"""An outside agent's process as the coder service sees it. The workspace service runs it, in the task's sandbox."""

import asyncio
import uuid
from contextlib import suppress
from typing import Any

from starlette.types import ASGIApp

from wakeline.contracts import agent_process as requests
from wakeline.contracts.agent import AgentStarted, ToolCompleted, ToolUse
from wakeline.contracts.base import Refused, Reply, Unavailable
from wakeline.services.coder.outside.tunnel import Tunnel, ask
from wakeline.services.kit.service import Context

CLOSE_SECONDS = 10


async def start_process(
    context: Context[Any], start: AgentStarted, app: ASGIApp, *, conversation_of: str | None
) -> "AgentProcess":
    """Starts the agent on the recorded tree, with the conversation that was last stored for `conversation_of`.

    It reaches `app` at one loopback port. Raises `Refused("setup", why)` if it cannot be started.
    """
    process = AgentProcess(context, app)
    try:
        await process._launch(start, conversation_of)
    except BaseException:
        await process.aclose()
        raise
    return process


async def record_step(
    context: Context[Any],
    use: ToolUse,
    result: ToolCompleted,
    *,
    only_if_changed: bool = False,
    share: requests.Share = requests.EVERY_FILE,
) -> None:
    """Has the workspace record a call's result with a snapshot, and returns once that is in `context.state()`.

    With `only_if_changed`, `use` is not in the log yet, and nothing is recorded unless files have changed.
    """
    step = requests.RecordAgentStep(
        session_id=context.session_id, use=use, result=result, only_if_changed=only_if_changed, share=share
    )
    await _until_folded(context, await ask(context, step))


class AgentProcess:
    """Once the process is gone, `read_file` and `write_file` are refused, and the other methods do nothing."""

    reader: asyncio.StreamReader
    """Its stdout. It ends when the agent exits, or its sandbox is lost."""
    writer: asyncio.StreamWriter
    folder: str
    tools_url: str
    tools_command: tuple[str, ...]
    """Starts an MCP server on stdio that passes everything on to `tools_url`."""
    has_conversation: bool

    def __init__(self, context: Context[Any], app: ASGIApp) -> None:
        self._context = context
        self._address: dict[str, Any] = {"session_id": context.session_id, "process_id": uuid.uuid4().hex}
        self._prefix = uuid.uuid4().hex[:16]
        self._tunnel = Tunnel(context, self._address, app, self._prefix)

    async def _launch(self, start: AgentStarted, conversation_of: str | None) -> None:
        launch = requests.LaunchAgent(
            **self._address,
            name=start.outside or "",
            agent_id=start.agent_id,
            workspace_id=start.workspace_id,
            url_prefix=self._prefix,
            conversation_of=conversation_of,
        )
        launched = await ask(self._context, launch)
        self._context.log.secrets.hide(launched.masks)
        self.folder, self.has_conversation = launched.folder, launched.has_conversation
        self.tools_url, self.tools_command = launched.tools_url, launched.tools_command
        self.reader, self.writer = await self._tunnel.open()

    async def mark_own(self) -> None:
        """The processes alive now are the agent itself. Later ones are its commands, unless they connect to `app`."""
        await self._tell(requests.MarkOwnProcesses(**self._address))

    async def read_file(self, path: str) -> str:
        content = b""
        while True:
            read = await ask(self._context, requests.ReadAgentFile(**self._address, path=path, offset=len(content)))
            content += read.content
            if len(read.content) < requests.CHUNK_BYTES:
                break
        try:
            return content.decode()
        except UnicodeDecodeError as error:
            raise Refused("invalid", f"{path}: It is not UTF-8 text") from error

    async def write_file(self, path: str, text: str) -> None:
        content, write_id = text.encode(errors="replace"), uuid.uuid4().hex
        for start in range(0, len(content) or 1, requests.CHUNK_BYTES):
            end = start + requests.CHUNK_BYTES
            part = requests.WriteAgentFile(
                **self._address, path=path, write_id=write_id, content=content[start:end], is_last=end >= len(content)
            )
            await ask(self._context, part)

    async def store_conversation(self) -> None:
        """Records what is new in it. This also works after the agent has exited."""
        if recorded := await self._tell(requests.StoreConversation(**self._address)):
            await _until_folded(self._context, recorded)

    async def rest(self) -> None:
        """Kills its commands, freezes it, and undoes what it has changed since a `finish`."""
        await self._tell(requests.RestAgent(**self._address))

    async def wake(self) -> bool:
        """False if it is gone, or its workspace no longer holds the recorded tree."""
        return await self._tell(requests.WakeAgent(**self._address)) is not None

    async def last_words(self) -> str | None:
        """How it ended, and the end of its stderr. None if its sandbox was lost."""
        words = await self._tell(requests.ReadLastWords(**self._address))
        return words.text if words else None

    async def aclose(self) -> None:
        """Ends it with all that it started. Changes that no step has recorded are undone."""
        if hasattr(self, "writer"):
            self.writer.close()
        await self._tunnel.aclose()
        # If this does not arrive, the workspace notices that the tunnel is gone.
        with suppress(Refused, Unavailable):
            close = requests.CloseAgent(**self._address, request_id=uuid.uuid4().hex)
            await self._context.log.bus.ask(close, timeout=CLOSE_SECONDS)

    async def _tell(self, request: requests.ProcessRequest[Reply]) -> Reply | None:
        """None if the process is gone."""
        try:
            return await ask(self._context, request)
        except Refused as refused:
            if refused.code != requests.GONE:
                raise
        return None


async def _until_folded(context: Context[Any], recorded: requests.Recorded) -> None:
    while context.state().session.seq < recorded.seq:
        await context.next_event()
