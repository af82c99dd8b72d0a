"""An outside agent's running process, in the sandbox that was started for it."""

import asyncio
import itertools
import json
import re
import socket
from contextlib import suppress

from wakeline.contracts.agent_process import CHUNK_BYTES, GONE, STDIO, LaunchAgent
from wakeline.contracts.base import Refused
from wakeline.services.workspace.outside.conversation import Conversation
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.defaults import MAX_FILE_BYTES
from wakeline.services.workspace.sandboxes.sandbox import Declined
from wakeline.services.workspace.workspace import Workspace

JOB = "agent"
EXIT_SECONDS = 1
"""How long after its stdout has closed its exit is waited for."""
LAST_WORDS_CHARS = 2000
_LACKS_A_LIBRARY = re.compile(r"(?:loading shared librar(?:ies:|y) |version `)([^\s:']+)")
_LACKS_A_FILE = re.compile(r"No such file or directory|No module named|Cannot find (module|package)", re.IGNORECASE)


class Streams:
    """The agent's stdio and its connections, by number. The coder service reads and writes them over the bus."""

    def __init__(self) -> None:
        self._numbers = itertools.count(STDIO + 1)
        self._open: dict[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}
        self._waiting: asyncio.Queue[socket.socket | None] = asyncio.Queue()
        self.stdio: asyncio.Future[socket.socket] = asyncio.get_running_loop().create_future()

    def on_connection(self, connection: socket.socket) -> None:
        self._waiting.put_nowait(connection)

    async def open_stdio(self) -> None:
        self._open[STDIO] = await asyncio.open_connection(sock=await self.stdio, limit=CHUNK_BYTES)

    async def accept(self) -> int:
        if (connection := await self._waiting.get()) is None:
            self._waiting.put_nowait(None)
            raise Refused(GONE, "the agent's process has ended")
        self._open[number := next(self._numbers)] = await asyncio.open_connection(sock=connection, limit=CHUNK_BYTES)
        return number

    async def read(self, number: int) -> bytes:
        with suppress(KeyError, OSError):
            return await self._open[number][0].read(CHUNK_BYTES)
        return b""

    async def write(self, number: int, content: bytes) -> None:
        """What nobody reads any more is dropped. The stream's reader learns of the end."""
        with suppress(KeyError, OSError):
            writer = self._open[number][1] if content else self._open.pop(number)[1]
            if not content:
                writer.close()
            elif not writer.is_closing():
                writer.write(content)
                await writer.drain()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].transport.abort()
        while not self._waiting.empty():
            if connection := self._waiting.get_nowait():
                connection.close()
        self._waiting.put_nowait(None)


class Process:
    """Callers hold the workspace's lock for every method except `close`."""

    def __init__(self, launch: LaunchAgent, workspace: Workspace, conversation: Conversation, coder: int) -> None:
        self.id, self.agent_id, self.workspace_id = launch.process_id, launch.agent_id, launch.workspace_id
        self.workspace = workspace
        self.sandbox = workspace.sandbox
        self.conversation = conversation
        self.coder = coder
        """Which of the session's coder services started it."""
        self.streams = Streams()
        self.has_handed_in = False
        """What it changes from now on is not recorded, unless it calls `finish` again."""
        self.silent_ticks = 0
        self._unwritten: dict[str, bytes] = {}

    async def rest(self) -> None:
        await self.sandbox.ask("rest_agent")
        if self.has_handed_in:
            await self.workspace.roll_back()

    async def wake(self) -> None:
        if not json.loads(await self.sandbox.ask("wake_agent")):
            raise Refused(GONE, "the agent has exited")
        self.has_handed_in = False

    async def last_words(self) -> str:
        status = await self.sandbox.wait(JOB, EXIT_SECONDS)
        ending = "it is still running" if status.exit_code is None else f"exit code {status.exit_code}"
        errors = output.text_of(status.output, self.workspace.log.secrets).strip()
        errors = output.last_bytes(errors, LAST_WORDS_CHARS)
        return "\n".join(filter(None, [ending + _remedy(errors), errors]))

    async def read_file(self, path: str, offset: int) -> bytes:
        return (await self._use_file("read", path))[offset : offset + CHUNK_BYTES]

    async def write_file(self, path: str, write_id: str, content: bytes, *, is_last: bool) -> None:
        content = self._unwritten.pop(write_id, b"") + content
        if len(content) > MAX_FILE_BYTES:
            raise Refused("invalid", f"{path}: The file is over {MAX_FILE_BYTES:,} bytes")
        if is_last:
            await self._use_file("write", path, content)
        else:
            self._unwritten[write_id] = content

    async def _use_file(self, do: str, path: str, content: bytes = b"") -> bytes:
        try:
            return await self.sandbox.ask(do, content, path=path)
        except Declined as declined:
            raise Refused("not_found" if declined.missing else "invalid", f"{path[:500]}: {declined}") from declined

    async def close(self) -> None:
        """The sandbox ends with it, so the workspace's next one starts from the recorded tree."""
        self.streams.close()
        if self.workspace.sandbox is self.sandbox and self.workspace.is_live:
            await self.workspace.stop()


def _remedy(errors: str) -> str:
    if found := _LACKS_A_LIBRARY.search(errors):
        return f" (its sandbox lacks {found[1]}: install that, or in a container use an image that has it)"
    if _LACKS_A_FILE.search(errors):
        return " (if it needs a file of yours that its sandbox lacks, name that in `reads`)"
    return ""
