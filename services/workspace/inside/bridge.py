"""Ports inside the sandbox that lead to the proxy's socket, since programs cannot use a proxy on a socket."""

import socket
from contextlib import suppress
from threading import Thread

_ANSWER_BYTES = len(b"HTTP/1.1 200 Connected\r\n\r\n")


def listen(port: int, proxy: str, tunnel_to: str | None) -> None:
    """With `tunnel_to`, the port stands for that host itself, and not for the proxy."""
    server = socket.create_server(("127.0.0.1", port))
    Thread(target=_accept, args=(server, proxy, tunnel_to), daemon=True).start()


def _accept(server: socket.socket, proxy: str, tunnel_to: str | None) -> None:
    while True:
        with suppress(OSError, RuntimeError):
            Thread(target=_serve, args=(server.accept()[0], proxy, tunnel_to), daemon=True).start()


def _serve(client: socket.socket, proxy: str, tunnel_to: str | None) -> None:
    with suppress(OSError, RuntimeError), client, socket.socket(socket.AF_UNIX) as outside:
        outside.connect(proxy)
        if tunnel_to:
            outside.sendall(f"CONNECT {tunnel_to} HTTP/1.1\r\n\r\n".encode())
            answer = outside.recv(_ANSWER_BYTES, socket.MSG_WAITALL)
            if not answer.startswith(b"HTTP/1.1 200"):
                client.sendall(answer)
        sending = Thread(target=_relay, args=(client, outside), daemon=True)
        sending.start()
        _relay(outside, client)
        sending.join()


def _relay(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
