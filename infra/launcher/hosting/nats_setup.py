"""`consumer` makes a durable consumer on the home's NATS. `nats-config` configures a NATS for separate services.

On that NATS only the store can publish stored events. As `nats_server.accounts` explains, permissions on subjects would
not be enough. So the store has an account of its own, the only one with JetStream. The other users share a second one.
Events flow into it, and only store requests lead out.

Inside it, nobody may publish on the events' subjects. One way to them is left: a request to the store that names one as
its reply subject. No reply of the store's is an envelope, and followers drop whatever is not.
"""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import nats.errors
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM, delivered_subject
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.store import Append, GetChunk, ImportEvents, PutChunk, ReadEvents, RequireStream
from wakeline.event_store.bus_options import CLUSTER_SIZE, URL, inbox_of
from wakeline.event_store.client import LONG_SECONDS
from wakeline.event_store.private_files import write_private
from wakeline.event_store.relay import EVERY_EVENT
from wakeline.event_store.retry import retry
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address, ReaderAccess
from wakeline.launcher.hosting.ports import LOOPBACK
from wakeline.launcher.this_machine import open_log

STORE = "event_store"
SERVICES = ("planner", "coder", "reviewer", "guardian", "conductor", "memory", "workspace")
USERS = (STORE, *SERVICES, "gateway", "cli")
ROUTE_USER = "route"
HANDSHAKE_SECONDS = 10
REDELIVERY_SECONDS = 5
LOST_STREAM_SECONDS = 10
"""The store needs a moment to notice that its stream is gone, and to make another."""
_HOST = r"[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\]"

_EVENTS = (EVERY_EVENT, delivered_subject(EVERY_EVENT))
_SERVICE_REQUESTS = (Append.SUBJECT, ReadEvents.SUBJECT, PutChunk.SUBJECT, GetChunk.SUBJECT)
_ADMIN_REQUESTS = (ImportEvents.SUBJECT, Verify.SUBJECT, Purge.SUBJECT)


@dataclass(frozen=True)
class Server:
    host: str
    port: int = 4222
    route_port: int = 6222


@dataclass(frozen=True)
class Tls:
    """The TLS files, by their paths on the NATS servers."""

    cert: Path
    key: Path
    ca: Path | None = None
    verify_clients: bool = False

    def config(self) -> dict[str, Any]:
        authority = {"ca_file": str(self.ca)} if self.ca else {}
        return {"cert_file": str(self.cert), "key_file": str(self.key), "timeout": HANDSHAKE_SECONDS, **authority}


@dataclass(frozen=True)
class Deployment:
    servers: Sequence[Server]
    tls: Tls | None = None
    listen: str | None = None
    """The address to bind, if it is not each server's own name."""
    passwords: Mapping[str, str] = field(
        default_factory=lambda: {user: secrets.token_hex(24) for user in (*USERS, ROUTE_USER)}
    )

    def url(self, user: str) -> str:
        start = f"{'tls' if self.tls else 'nats'}://{user}:{self.passwords[user]}"
        return ",".join(f"{start}@{server.host}:{server.port}" for server in self.servers)

    def config(self, number: int) -> dict[str, Any]:
        """The configuration of one server. They are numbered from 1."""
        server = self.servers[number - 1]
        config = {
            "server_name": f"wakeline-{number}",
            "listen": f"{self.listen or server.host}:{server.port}",
            "jetstream": "enabled",
            "ping_interval": "10s",  # A process that hangs keeps its share of the requests until it is dropped.
            "authorization": {"timeout": HANDSHAKE_SECONDS},
            "accounts": self._accounts(),
        }
        if self.tls:
            config["tls"] = {**self.tls.config(), "verify": self.tls.verify_clients}
        if len(self.servers) > 1:
            config["cluster"] = self._cluster(server)
        return config

    def _cluster(self, server: Server) -> dict[str, Any]:
        password = self.passwords[ROUTE_USER]
        others = (other for other in self.servers if other != server)
        return {
            "name": "wakeline",
            "listen": f"{self.listen or server.host}:{server.route_port}",
            "authorization": {"user": ROUTE_USER, "password": password, "timeout": HANDSHAKE_SECONDS},
            "routes": [f"nats://{ROUTE_USER}:{password}@{other.host}:{other.route_port}" for other in others],
            "no_advertise": True,
            **({"tls": self.tls.config()} if self.tls else {}),
        }

    def _accounts(self) -> dict[str, Any]:
        requests = (*_SERVICE_REQUESTS, *_ADMIN_REQUESTS)
        return {
            "STORE": {
                "jetstream": "enabled",
                "users": [{"user": STORE, "password": self.passwords[STORE]}],
                "exports": [
                    *({"stream": subject} for subject in _EVENTS),
                    *({"service": subject, "response_threshold": f"{LONG_SECONDS}s"} for subject in requests),
                ],
            },
            "SERVICES": {
                "users": [self._user(user) for user in USERS if user != STORE],
                "imports": [
                    *({"stream": {"account": "STORE", "subject": subject}} for subject in _EVENTS),
                    *({"service": {"account": "STORE", "subject": subject}} for subject in requests),
                ],
            },
        }

    def _user(self, user: str) -> dict[str, Any]:
        # Not `allow_responses`: a user could then ask itself, name any reply subject, and be allowed to publish there.
        denied = [*_EVENTS, *(_ADMIN_REQUESTS if user in SERVICES else ())]
        publish = {"allow": ["wakeline.>", "_INBOX.>"], "deny": denied}
        subscribe = {"allow": ["wakeline.>", f"{inbox_of(user)}.>"], "deny": ["wakeline.store.>"]}
        permissions = {"publish": publish, "subscribe": subscribe}
        return {"user": user, "password": self.passwords[user], "permissions": permissions}


async def set_consumer(home: Home, address: Address, name: str, *, delete: bool) -> ReaderAccess:
    """Gives the address and the read-only credentials with which the user's program reads from it."""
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
                await log.ask(RequireStream())
                add = partial(log.bus.jetstream.add_consumer, JETSTREAM, config)
                await retry(add, on=NotFoundError, wait=0.1, seconds=LOST_STREAM_SECONDS)
                access.write(home)
        except nats.errors.Error as error:
            missing = delete and isinstance(error, NotFoundError)
            raise Refused("setup", f"there is no consumer {name}" if missing else f"NATS refused: {error}") from error
    return access


async def has_own_stream(address: Address) -> bool:
    """Whether the home's own NATS has the stream open. Only then does the store's erasure reach its files."""
    if address.external_nats:
        return False
    async with open_log(address, address.secrets()) as log:
        try:
            return bool(await log.bus.jetstream.streams_info())
        except nats.errors.Error as error:
            raise Refused("storage", f"NATS does not answer ({error}), so run this again") from error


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
