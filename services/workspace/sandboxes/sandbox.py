"""A live sandbox. Whatever its kind, it runs `inside.runner`, which talks over stdin and stdout."""

import asyncio
import json
import os
import re
import signal
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from errno import ENOENT
from io import BytesIO
from typing import Any, Protocol

from wakeline.contracts.cuts import error_line
from wakeline.services.kit import failures
from wakeline.services.workspace.inside.frames import LENGTHS, frame
from wakeline.services.workspace.inside.streams import Streams
from wakeline.services.workspace.sandboxes.output import Output

EXIT_SECONDS = 10
ANSWER_SECONDS = 300
HEAD_BYTES = 64 * 1024
MAX_REPLY_BYTES = 300_000_000
_SIGNS = json.dumps({"hints": failures.HINTS, "patterns": failures.SIGNS}).encode()


class RunnerTransport(Protocol):
    output: asyncio.StreamReader

    def send(self, content: bytes) -> None:
        """Does nothing once the runner has ended."""

    async def close(self) -> None:
        """End the runner, and all that it started. This may be called again."""

    async def stderr_text(self) -> str:
        """What a runner that has ended wrote to stderr."""


class ProcessTransport:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._input, self.output, self._errors = process.stdin, process.stdout, process.stderr

    @classmethod
    async def start(cls, argv: Sequence[str], environ: Mapping[str, str]) -> "ProcessTransport":
        # Started on the event loop's thread, because --die-with-parent follows the thread and not the process.
        pipe = asyncio.subprocess.PIPE
        starting = asyncio.create_task(
            asyncio.create_subprocess_exec(
                *argv, env=environ, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        )
        try:
            return cls(await asyncio.shield(starting))
        except asyncio.CancelledError:
            # asyncio would kill only bubblewrap, and a child that it had just made would wait for it for ever.
            with suppress(OSError):
                transport = cls(await starting)
                transport._kill()
                await transport.close()
            raise

    def send(self, content: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(content)

    async def close(self) -> None:
        self._input.close()
        try:
            await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
        except TimeoutError:
            self._kill()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def stderr_text(self) -> str:
        with suppress(TimeoutError):
            return (await asyncio.wait_for(self._errors.read(4096), 1)).decode(errors="replace")
        return ""


class SandboxLost(Exception):
    """The runner did not start, has ended, or makes no sense."""


class Declined(Exception):
    """The runner could not carry out a request, but is still alive."""

    def __init__(self, reason: str, errno: int | None) -> None:
        super().__init__(reason)
        self.errno = errno
        self.missing = errno == ENOENT


@dataclass(frozen=True)
class JobStatus:
    exit_code: int | None
    """None while it runs."""
    killed: bool
    matched: bool
    seconds: float
    output: Output
    folder: str | None
    """Where it ended, if it was run with `follow`."""


class Sandbox:
    def __init__(self, transport: RunnerTransport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._streams = Streams(self._send_from_thread, self._connect, inside=False)
        self._listeners: dict[str, Callable[[socket.socket], None]] = {}
        self._replies: asyncio.Queue[tuple[dict[str, Any], bytes] | None] = asyncio.Queue(2)
        self.unmask: Callable[[str], str] = str
        """Puts the config's secrets back into a command that was recorded without them."""
        self.has_its_files: Callable[[], bool] = lambda: True
        """Once they are deleted from outside, no answer counts: it would take them for the agent's deletions."""
        self._stopped = False
        self.was_frozen = False
        self.lacked_room = False
        """The job that was last waited for was stopped, since the disk could spare no more."""
        self._receiving = asyncio.create_task(self._receive())

    @classmethod
    async def open(cls, transport: RunnerTransport) -> "Sandbox":
        sandbox = cls(transport)
        await sandbox._exchange(b"", ANSWER_SECONDS)
        return sandbox

    @property
    def alive(self) -> bool:
        return not self._stopped and not self._receiving.done() and self.has_its_files()

    def dial(self, purpose: str) -> socket.socket:
        """Opens a stream to the runner, which works even during a request. `purpose` is a port, or `PORTS`."""
        own, other = socket.socketpair()
        if self.alive:
            self._streams.offer(other, purpose)
        else:
            other.close()
        return own

    async def listen(self, address: int | str, accept: Callable[[socket.socket], None]) -> None:
        """`accept` gets each connection that is made inside to this port, or to the socket at this path."""
        self.accept(str(address), accept)
        await self.ask("listen", address=address, purpose=str(address))

    def accept(self, purpose: str, accept: Callable[[socket.socket], None]) -> None:
        """`accept` gets each stream that the runner opens for this purpose."""
        self._listeners[purpose] = accept

    async def ask(self, do: str, payload: bytes = b"", **arguments: object) -> bytes:
        """Call a method of `Runner`. One call at a time: a call that is cancelled ends the sandbox."""
        return (await self._exchange(frame({"do": do, **arguments}, payload), ANSWER_SECONDS))[1]

    async def start(
        self,
        job: str,
        command: str,
        environ: Mapping[str, str],
        head_bytes: int = HEAD_BYTES,
        *,
        lasting: bool = False,
        folder: str | None = None,
    ) -> None:
        """Starts a command in the background. A lasting job is a service, which `stop_all` spares."""
        options = {"environ": dict(environ), "head_bytes": head_bytes, "lasting": lasting, "folder": folder}
        await self.ask("start", _SIGNS, job=job, command=self.unmask(command), follow=False, **options)

    async def wait(self, job: str, seconds: float, *, pattern: str | None = None, then_kill: bool = False) -> JobStatus:
        request = {"do": "wait", "job": job, "seconds": seconds, "pattern": pattern, "then_kill": then_kill}
        return await self._status(frame(request, b""), seconds)

    async def _status(self, request: bytes, seconds: float) -> JobStatus:
        reply, printed = await self._exchange(request, seconds + ANSWER_SECONDS)
        self.was_frozen, self.lacked_room = reply["frozen"], reply["lacked_room"]
        output = _unpacked(reply, printed)
        return JobStatus(
            reply["exit_code"], reply["killed"], reply["matched"], reply["seconds"], output, reply["folder"]
        )

    async def more_output(self, job: str, known: Output) -> Output:
        """All that was kept of a job's output, of which `wait` gave `known`."""
        if not known.omitted:
            return known
        return _unpacked(*await self._exchange(frame({"do": "more_output", "job": job}, b""), ANSWER_SECONDS))

    async def run(
        self,
        job: str,
        command: str,
        environ: Mapping[str, str],
        seconds: float,
        *,
        folder: str | None = None,
        follow: bool = False,
    ) -> JobStatus:
        """Runs a command to its end, and kills it after `seconds`."""
        request = {"do": "run", "job": job, "command": self.unmask(command), "environ": dict(environ)}
        options = {"seconds": seconds, "head_bytes": HEAD_BYTES, "lasting": False, "folder": folder, "follow": follow}
        return await self._status(frame(request | options, _SIGNS), seconds)

    async def close(self) -> None:
        """Returns once every process in the sandbox has ended."""
        self._stopped = True
        try:
            await self._transport.close()
        finally:
            self._receiving.cancel()

    async def _exchange(self, request: bytes, seconds: float) -> tuple[dict[str, Any], bytes]:
        if self._stopped:
            raise SandboxLost("it was stopped")
        try:
            async with asyncio.timeout(seconds):
                self._transport.send(request)
                answer = await self._replies.get()
        except TimeoutError:
            answer = None
        except asyncio.CancelledError:
            await self.close()
            raise
        if answer is None:
            await self.close()
            # A traceback has its cause at the end.
            stderr = re.sub(r"(?ms)^Traceback .*?^(?=\S)", "", await self._transport.stderr_text())
            raise SandboxLost(error_line(stderr, 500) or "it stopped answering")
        if not self.has_its_files():
            await self.close()
            raise SandboxLost("its files were deleted from Wakeline's cache")
        reply, payload = answer
        if "error" in reply:
            raise Declined(reply["error"], reply.get("errno"))
        return reply, payload

    async def _receive(self) -> None:
        read = self._transport.output.readexactly
        try:
            with suppress(EOFError, OSError, ValueError, LookupError, TypeError, asyncio.QueueFull):
                while sum(sizes := LENGTHS.unpack(await read(LENGTHS.size))) <= MAX_REPLY_BYTES:
                    header, payload = json.loads(await read(sizes[0])), await read(sizes[1])
                    if "stream" in header:
                        self._streams.receive(header["stream"], header["word"], payload)
                    else:
                        self._replies.put_nowait((header, payload))
        finally:
            self._streams.close()
            if self._replies.full():
                self._replies.get_nowait()
            self._replies.put_nowait(None)

    def _send_from_thread(self, header: dict[str, Any], payload: bytes) -> None:
        # A stream's thread can outlast the event loop.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._transport.send, frame(header, payload))

    def _connect(self, purpose: str) -> socket.socket:
        if purpose not in self._listeners:
            raise ConnectionRefusedError
        own, other = socket.socketpair()
        self._loop.call_soon_threadsafe(self._listeners[purpose], other)
        return own


def _unpacked(reply: Mapping[str, Any], printed: bytes) -> Output:
    read = BytesIO(printed).read
    (_, head), *excerpts, (tail_offset, tail) = [(offset, read(size)) for offset, size in reply["pieces"]]
    return Output(head, tail_offset - len(head), tail, excerpts)
