"""Opens a port without the `socket` module, which with its threads takes most of a megabyte in each sandbox."""

import _socket
import os


def listening_socket(address: int | str) -> _socket.socket:
    """`address` is a port on the loopback interface, or a path."""
    server = _socket.socket(_socket.AF_INET if isinstance(address, int) else _socket.AF_UNIX)
    if isinstance(address, int):
        server.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        server.bind(("127.0.0.1", address))
    else:
        folder, name = os.path.split(address)
        # A socket's address has room for only 107 bytes.
        place = os.open(folder, os.O_PATH)
        server.bind(f"/proc/self/fd/{place}/{name}")
        os.close(place)
    server.listen()
    return server
