"""Writes the configuration of a NATS for separate services, and each service's URL."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.event_store.bus_options import CLUSTER_SIZE, URL
from wakeline.launcher.home import write_private
from wakeline.launcher.hosting.address import LOOPBACK
from wakeline.launcher.hosting.cluster_nats import USERS, Deployment, Server, Tls

_HOST = r"[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\]"


async def write(
    folder: Path,
    servers: Sequence[str],
    *,
    listen: str | None,
    cert: Path | None,
    key: Path | None,
    ca: Path | None,
    verify_clients: bool,
) -> None:
    if listen is not None and not re.fullmatch(_HOST, listen):
        raise Refused("invalid", "--listen takes an address with no port, such as 0.0.0.0")
    deployment = Deployment.fresh(_servers(servers or [LOOPBACK]), _tls(cert, key, ca, verify_clients), listen)
    configs = {
        f"nats-{number}.conf": json.dumps(deployment.config(number), indent=2, ensure_ascii=False)
        for number in range(1, len(deployment.servers) + 1)
    }
    files = configs | {f"{user}.env": f"{URL}={deployment.url(user)}" for user in USERS}
    try:
        if taken := next((name for name in files if (folder / name).exists()), None):
            raise Refused("conflict", f"{folder / taken} already exists, and its passwords may be in use")
        for name, text in files.items():
            write_private(folder / name, f"{text}\n")
    except OSError as error:
        raise Refused("storage", f"{folder} cannot be written: {error.strerror}") from error
    screen = Screen()
    for name in files:
        screen.result(str(folder / name))
    screen.note("Start each server with `nats-server -c FILE -sd DATA_FOLDER`. Give each service only its own .env.")


def _servers(named: Sequence[str]) -> list[Server]:
    servers = []
    for text in named:
        found = re.fullmatch(rf"({_HOST})((?::[0-9]{{1,5}}){{0,2}})", text)
        ports = [int(port) for port in found[2].split(":")[1:]] if found else []
        if not found or not all(0 < port < 2**16 for port in ports):
            raise Refused("invalid", f"{text[:100]!r} is not HOST, HOST:PORT or HOST:PORT:ROUTE_PORT")
        servers.append(Server(found[1], *ports))
    if 1 < len(servers) < CLUSTER_SIZE:
        raise Refused("invalid", "name one server, or at least three: two would stop when either does")
    sockets = {(server.host, port) for server in servers for port in (server.port, server.route_port)}
    if len(servers) > 1 and len(sockets) < 2 * len(servers):
        raise Refused("invalid", "servers on one host need ports of their own: HOST:PORT:ROUTE_PORT")
    return servers


def _tls(cert: Path | None, key: Path | None, ca: Path | None, verify_clients: bool) -> Tls | None:
    if not (cert or key or ca or verify_clients):
        return None
    if not (cert and key):
        raise Refused("invalid", "TLS needs both --tls-cert and --tls-key")
    if verify_clients and not ca:
        raise Refused("invalid", "--verify-clients needs --tls-ca")
    return Tls(cert.absolute(), key.absolute(), ca and ca.absolute(), verify_clients)
