"""Loopback ports that stay free until a server binds them, and while one server replaces another."""

import random
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from wakeline.contracts.base import Refused

LOOPBACK = "127.0.0.1"
PORTS = range(20_000, 30_000)
"""Below those that Linux and macOS give, by default, to any program that connects or binds port 0."""
EPHEMERAL_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")


def reserve_port(held: ExitStack) -> int:
    """Until `held` closes, it keeps the UDP port of the same number, so that no other Wakeline chooses this one."""
    for port in _candidates():
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim:
            claim.bind((LOOPBACK, port))
            if is_free(port):
                held.enter_context(claim.dup())
                return port
    raise Refused("setup", f"cannot listen on any port of {LOOPBACK} from {PORTS[0]} to {PORTS[-1]}")


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _candidates() -> list[int]:
    """From a random one on, with those last that this machine's kernel is set to give out."""
    try:
        low, high = map(int, EPHEMERAL_RANGE.read_text().split())
    except OSError:
        low = high = 0
    start = random.randrange(len(PORTS))
    return sorted([*PORTS[start:], *PORTS[:start]], key=lambda port: low <= port <= high)
