"""An outside agent's process: its stdio, and which of the sandbox's processes are the agent and not its commands."""

import errno
import json
import os
import select
import shutil
import socket
from contextlib import suppress
from threading import Thread
from typing import Any

from wakeline.services.workspace.inside import agent_home, files
from wakeline.services.workspace.inside.capture import Capture
from wakeline.services.workspace.inside.jobs import Job, Jobs
from wakeline.services.workspace.inside.listening import listening_socket
from wakeline.services.workspace.inside.streams import CHUNK_BYTES, Bridge, holder_of

POLL_SECONDS = 0.1
ERROR_BYTES = 64 * 1024
_LAST_READS = 64
"""Enough to empty a pipe. A child that it left behind may go on writing for ever."""
Reply = tuple[dict[str, object], bytes]


class AgentRequests:
    """The runner's requests about an outside agent. `named` and `places` are the runner's jobs and open folders."""

    def __init__(self, jobs: Jobs, bridge: Bridge, named: dict[str, Job], places: list[str]) -> None:
        self._jobs = jobs
        self._bridge = bridge
        self._named = named
        self._places = places
        self._helpers: list[str] = []

    def find_programs(self, _: bytes, names: list[str], path: str) -> Reply:
        found = {name: shutil.which(name, path=path) for name in names}
        return {}, json.dumps({name: place for name, place in found.items() if place}).encode()

    def listen_for_agent(self, _: bytes, purpose: str) -> Reply:
        return {}, b"%d" % self._bridge.serve(listening_socket(0), purpose, self._adopt).getsockname()[1]

    def _adopt(self, connection: socket.socket) -> None:
        """A process that connects to Wakeline is part of the agent, however late it was started."""
        with suppress(OSError):
            if others := self._jobs.commands() - self._jobs.spared:
                self._jobs.spare(holder_of(connection.getpeername()[1], others))

    def empty_folder(self, _: bytes, path: str) -> None:
        os.makedirs(path, exist_ok=True)
        for name in os.listdir(path):
            files.remove(f"{path}/{name}")

    def create(self, content: bytes, path: str) -> None:
        files.write(path, content)

    def load_database(self, content: bytes, path: str) -> None:
        _databases().load(path, content)

    def link_home(self, _: bytes, home: str, own: list[str], usual: str, only: list[str] | None) -> None:
        for folder in own:
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(f"{home}/{folder}")
        agent_home.link(home, usual, only)

    def start_agent(
        self, _: bytes, job: str, argv: list[str], environ: dict[str, str], purpose: str, helpers: list[str]
    ) -> None:
        self._helpers = helpers
        own, other = socket.socketpair()
        self._named[job] = self._job = Agent(self._jobs, argv, environ, own).job
        self._places.append(environ["HOME"])
        self._bridge.streams.offer(other, purpose)

    def spare_agent(self, _: bytes) -> None:
        self._jobs.spare(self._jobs.commands())

    def rest_agent(self, _: bytes) -> None:
        self._jobs.spare({pid for pid in self._jobs.commands() if _program_of(pid) in self._helpers})
        self._jobs.freeze()

    def wake_agent(self, _: bytes) -> Reply:
        """Whether it is still running."""
        self._jobs.thaw()
        return {}, json.dumps(self._job.ended is None).encode()

    def conversation(self, _: bytes, home: str, patterns: list[str]) -> Reply:
        return {}, json.dumps(agent_home.stamps(home, patterns)).encode()

    def conversation_file(self, _: bytes, path: str, max_bytes: int) -> Reply:
        """Its content, after a byte that says whether that is the dump of a database."""
        agent_home.require_plain(path)
        if not (content := files.read(path, max_bytes)).startswith(agent_home.SQLITE):
            return {}, b"\0" + content
        return {}, b"\1" + _databases().dump(path, max_bytes)


class Agent:
    def __init__(self, jobs: Jobs, argv: list[str], environ: dict[str, str], stdio: socket.socket) -> None:
        if (program := shutil.which(argv[0], path=environ["PATH"])) is None:
            raise OSError(errno.ENOENT, f"the sandbox has no program {argv[0]}")
        self._stdio = stdio
        # Pipes, and not the socket itself, which a program could not open as /dev/stdin.
        (stdin, self._input), (self._output, stdout) = os.pipe(), os.pipe()
        try:
            self.job = jobs.start([program, *argv[1:]], environ, Capture(ERROR_BYTES), stdio=(stdin, stdout))
        finally:
            os.close(stdin)
            os.close(stdout)
        jobs.spare({self.job.pid})
        for work in (self._feed, self._drain):
            Thread(target=work, daemon=True).start()

    def _feed(self) -> None:
        with suppress(OSError), open(self._input, "wb") as pipe:
            while chunk := self._stdio.recv(CHUNK_BYTES):
                pipe.write(chunk)
                pipe.flush()
        with suppress(OSError):
            while self._stdio.recv(CHUNK_BYTES):
                pass

    def _drain(self) -> None:
        reads_left = _LAST_READS
        with suppress(OSError), open(self._output, "rb", buffering=0) as pipe:
            while reads_left:
                is_over = self.job.ended is not None
                reads_left -= is_over
                if select.select([pipe], [], [], 0 if is_over else POLL_SECONDS)[0]:
                    if not (chunk := pipe.read(CHUNK_BYTES)):
                        break
                    self._stdio.sendall(chunk)
        with suppress(OSError):
            self._stdio.shutdown(socket.SHUT_WR)


def _program_of(pid: int) -> str | None:
    with suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    return None


def _databases() -> Any:
    try:
        from wakeline.services.workspace.inside import databases
    except ImportError as error:
        raise OSError(errno.ENOSYS, "the sandbox's Python has no sqlite3") from error
    return databases
