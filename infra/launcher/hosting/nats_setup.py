"""`consumer` makes a durable consumer on the home's NATS. `nats-config` configures a NATS for separate services."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import nats.errors
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM
from wakeline.event_store.bus_options import CLUSTER_SIZE, URL
from wakeline.launcher.home import Home, write_private
from wakeline.launcher.hosting.address import LOOPBACK, Address, ReaderAccess
from wakeline.launcher.hosting.cluster_nats import USERS, Deployment, Server, Tls
from wakeline.launcher.this_machine import open_log

REDELIVERY_SECONDS = 5
_HOST = r"[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\]"


async def set_consumer(home: Home, address: Address, name: str, *, delete: bool) -> str:
    """Gives the URL, with read-only credentials, at which the user's program reads from it."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise Refused("invalid", "a consumer's name is 1 to 64 letters, digits, `-` or `_`")
    if address.external_nats:
        raise Refused("setup", "WAKELINE_NATS_URL names a server of your own: make users and consumers there")
    # One event at a time keeps them in order through redeliveries, so the last `seq` is enough to skip a repeat.
    config = ConsumerConfig(
        durable_name=name, ack_policy=AckPolicy.EXPLICIT, ack_wait=REDELIVERY_SECONDS, max_ack_pending=1
    )
    access = ReaderAccess(port=address.nats_port, password=address.reader_password)
    async with open_log(address, address.secrets()) as log:
        try:
            if delete:
                await log.bus.jetstream.delete_consumer(JETSTREAM, name)
            else:
                await log.bus.jetstream.add_consumer(JETSTREAM, config)
                access.write(home)
        except nats.errors.Error as error:
            missing = delete and isinstance(error, NotFoundError)
            raise Refused("setup", f"there is no consumer {name}" if missing else f"NATS refused: {error}") from error
    return access.url


def write_nats_config(
    folder: Path,
    servers: Sequence[str],
    *,
    listen: str | None,
    cert: Path | None,
    key: Path | None,
    ca: Path | None,
    verify_clients: bool,
) -> list[Path]:
    if listen is not None and not re.fullmatch(_HOST, listen):
        raise Refused("invalid", "--listen takes an address with no port, such as 0.0.0.0")
    deployment = Deployment(_servers(servers or [LOOPBACK]), _tls(cert, key, ca, verify_clients), listen)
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
    return [folder / name for name in files]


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
