"""Requests from inside a sandbox to its proxy, and the answer to the gate that they open."""

import shlex
from collections import Counter

from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.network import HostsContacted
from wakeline.services.workspace.network.proxy import PORT


def send(request, port=PORT):
    return f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf {shlex.quote(request)} >&3; cat <&3"


def fetch(host):
    return send(rf"GET http://{host}/page HTTP/1.1\r\n\r\n")


def answer(gate, approved):
    return GateAnswered(gate_id=gate.gate_id, approved=approved, by="me")


async def contacts(bench):
    """How many connections the log has, by use, host and result."""
    counts = Counter()
    for event in await bench.events(HostsContacted):
        for each in event.hosts:
            counts[event.use, each.host and f"{each.host}:{each.port}", each.result] += each.connections
    return counts
