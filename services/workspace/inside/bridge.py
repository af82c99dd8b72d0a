"""The inner ends of streams: ports that lead to the host, and the host's way to the agent's own servers."""

import json
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from threading import Thread

from wakeline.services.workspace.inside.jobs import Jobs
from wakeline.services.workspace.inside.streams import Send, Streams

PORTS = "ports"
"""The purpose of a stream that lists them. Any other that the host opens names a port."""
_LISTENING = "0A"
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Bridge:
    def __init__(self, send: Send, jobs: Jobs) -> None:
        self.streams = Streams(send, self._connect, inside=True)
        self._jobs = jobs

    def listen(self, address: int | str, purpose: str) -> None:
        """Each connection to this port, or to a socket with this path, becomes a stream."""
        if isinstance(address, int):
            server = socket.create_server(("127.0.0.1", address))
        else:
            folder, name = os.path.split(address)
            # A socket's address has room for only 107 bytes.
            place = os.open(folder, os.O_PATH)
            server = socket.create_server(f"/proc/self/fd/{place}/{name}", family=socket.AF_UNIX)
            os.close(place)
        Thread(target=self._accept, args=(server, purpose), daemon=True).start()

    def _accept(self, server: socket.socket, purpose: str) -> None:
        while True:
            with suppress(OSError, RuntimeError):
                self.streams.offer(server.accept()[0], purpose)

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
                    message, port = row[1].split(":")
                    packed = b"".join(
                        struct.pack("=I", int(message[at : at + 8], 16)) for at in range(0, len(message), 8)
                    )
                    address = socket.inet_ntop(family, packed)
                    yield _LOOPBACK.get(address, address), int(port, 16), row[9]
