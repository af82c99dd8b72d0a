"""Tunnels socket connections between a sandbox and the host, as frames on the runner's stdin and stdout.

So a sandbox needs no network and no shared folder for its proxy, a preview or a person's shell.
Both sides run `Streams`.
"""

import itertools
import json
import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Semaphore, Thread

from wakeline.services.workspace.inside.frames import Fields
from wakeline.services.workspace.inside.jobs import Jobs

CHUNK_BYTES = 64 * 1024
WINDOW = 16
"""How many chunks may be on their way, so that a slow reader holds up only its own stream."""
MAX_STREAMS = 250
PORTS = "ports"
"""The purpose of the stream that lists the open ports. Any other stream that the host opens names a port."""
_LISTENING = "0A"
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}

Send = Callable[[Fields, bytes], None]


class Streams:
    """`connect` gives this side's socket for a stream that the other side opens, from the purpose that it names."""

    def __init__(self, send: Send, connect: Callable[[str], socket.socket], *, inside: bool) -> None:
        self._send = send
        self._connect = connect
        self._numbers = itertools.count(int(inside), 2)
        self._open: dict[int, _Stream] = {}

    def offer(self, own: socket.socket, purpose: str) -> None:
        """Join a socket to one on the other side. It is closed when both have ended."""
        if len(self._open) >= MAX_STREAMS:
            own.close()
            return
        stream = self._add(next(self._numbers))
        stream.send("open", purpose.encode())
        Thread(target=self._relay, args=(stream, lambda: own), daemon=True).start()

    def receive(self, number: int, word: str, payload: bytes) -> None:
        """Handles a frame from the other side, without blocking."""
        if stream := self._open.get(number):
            stream.receive(word, payload)
        elif word == "open" and len(self._open) >= MAX_STREAMS:
            _Stream(number, self._send).decline()
        elif word == "open":
            arguments = self._add(number), lambda: self._connect(payload.decode(errors="replace"))
            Thread(target=self._relay, args=arguments, daemon=True).start()

    def close(self) -> None:
        for stream in list(self._open.values()):
            stream.receive("enough", b"")
            stream.receive("data", b"")

    def _add(self, number: int) -> "_Stream":
        self._open[number] = stream = _Stream(number, self._send)
        return stream

    def _relay(self, stream: "_Stream", connect: Callable[[], socket.socket]) -> None:
        try:
            with connect() as own:
                stream.relay(own)
        except (OSError, RuntimeError):
            stream.decline()
        finally:
            del self._open[stream.number]


class _Stream:
    def __init__(self, number: int, send: Send) -> None:
        self.number = number
        self._send = send
        self._inbox: SimpleQueue[bytes] = SimpleQueue()
        self._room = Semaphore(WINDOW)
        self._wanted = True
        self._own: socket.socket | None = None

    def send(self, word: str, payload: bytes = b"") -> None:
        self._send({"stream": self.number, "word": word}, payload)

    def decline(self) -> None:
        self.send("enough")
        self.send("data")

    def receive(self, word: str, payload: bytes) -> None:
        """`data` is a chunk, or the end if empty. `taken` acknowledges a chunk, and `enough` asks for no more."""
        if word == "data":
            if len(payload) > CHUNK_BYTES or self._inbox.qsize() > 2 * WINDOW:
                raise ValueError("a stream ran past its window")
            self._inbox.put(payload)
            return
        if word == "enough":
            self._wanted = False
            if self._own:
                with suppress(OSError):
                    self._own.shutdown(socket.SHUT_RD)
        self._room.release()

    def relay(self, own: socket.socket) -> None:
        self._own = own
        sending = Thread(target=self._send_all, args=(own,), daemon=True)
        sending.start()
        try:
            while chunk := self._inbox.get():
                own.sendall(chunk)
                self.send("taken")
            own.shutdown(socket.SHUT_WR)
        except OSError:
            self.send("enough")
        sending.join()

    def _send_all(self, own: socket.socket) -> None:
        with suppress(OSError):
            while self._room.acquire() and self._wanted and (chunk := own.recv(CHUNK_BYTES)):
                self.send("data", chunk)
        self.send("data")


class Bridge:
    """The runner's end: ports that lead to the host, and the host's connections to the agent's own servers."""

    def __init__(self, send: Send, jobs: Jobs) -> None:
        self.streams = Streams(send, self._connect, inside=True)
        self._jobs = jobs

    def serve(
        self, listening: socket.SocketType, purpose: str, notice: Callable[[socket.socket], None] = lambda _: None
    ) -> socket.socket:
        """Takes the socket over. Each connection to it is shown to `notice` and becomes a stream."""
        server = socket.socket(fileno=listening.detach())
        Thread(target=self._accept, args=(server, purpose, notice), daemon=True).start()
        return server

    def _accept(self, server: socket.socket, purpose: str, notice: Callable[[socket.socket], None]) -> None:
        while True:
            with suppress(OSError, RuntimeError):
                notice(connection := server.accept()[0])
                self.streams.offer(connection, purpose)

    def _connect(self, purpose: str) -> socket.socket:
        servers = self._servers()
        if purpose == PORTS:
            own, other = socket.socketpair()
            with other:
                other.sendall(json.dumps(sorted(servers)[:1000]).encode())
            return own
        if int(purpose) not in servers:
            raise ConnectionRefusedError
        return socket.create_connection((servers[int(purpose)], int(purpose)))

    def _servers(self) -> dict[int, str]:
        """The address of each port that a command listens on. The runner's and the services' are left out."""
        held = {target for pid in self._jobs.commands() for target in _open_files(pid)}
        return {port: address for address, port, inode in _listeners() if f"socket:[{inode}]" in held}


def holder_of(port: int, pids: set[int]) -> set[int]:
    """Those of the processes that have a connection from this port."""
    sockets = set()
    for name in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), open(f"/proc/net/{name}") as table:
            sockets |= {f"socket:[{row[9]}]" for row in map(str.split, table) if row[1].endswith(f":{port:04X}")}
    return {pid for pid in pids if not sockets.isdisjoint(_open_files(pid))}


def _open_files(pid: int) -> Iterator[str]:
    with suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                yield os.readlink(f"/proc/{pid}/fd/{number}")


def _listeners() -> Iterator[tuple[str, int, str]]:
    for name, family in (("tcp6", socket.AF_INET6), ("tcp", socket.AF_INET)):
        with suppress(FileNotFoundError), open(f"/proc/net/{name}") as table:
            for row in map(str.split, table):
                if row[3] == _LISTENING:
                    digits, port = row[1].split(":")
                    packed = b"".join(
                        struct.pack("=I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8)
                    )
                    address = socket.inet_ntop(family, packed)
                    yield _LOOPBACK.get(address, address), int(port, 16), row[9]
