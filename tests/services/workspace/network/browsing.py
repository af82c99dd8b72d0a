"""Requests from inside a sandbox to its proxy, and the answer to the gate that they open."""

import shlex

from wakeline.contracts.conductor import GateAnswered
from wakeline.services.workspace.network.proxy import PORT


def send(request, port=PORT):
    return f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf {shlex.quote(request)} >&3; cat <&3"


def fetch(host):
    return send(rf"GET http://{host}/page HTTP/1.1\r\n\r\n")


def answer(gate, approved):
    return GateAnswered(gate_id=gate.gate_id, approved=approved, by="me")
