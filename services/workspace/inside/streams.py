"""Connections that cross a sandbox's wall as frames between the runner's own. Both sides use this.

So a sandbox needs no network and no shared folder for its proxy, a preview or a person's shell.
"""

import itertools
import socket
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any

CHUNK_BYTES = 64 * 1024
WINDOW = 16
"""How many chunks may be on their way, so that a slow reader holds up only its own stream."""
MAX_STREAMS = 250

Send = Callable[[dict[str, Any], bytes], None]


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
        """Never blocks."""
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
        """Empty data is the end of it."""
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
