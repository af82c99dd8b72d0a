"""The configuration of a NATS for separate services, on which only the store can publish stored events.

As `nats_server.accounts` explains, permissions on subjects would not be enough. So the store has an account of its own,
the only one with JetStream. The other users share a second one. Events flow into it, and only store requests lead out.

Inside it, nobody may publish on the events' subjects. One way to them is left: a request to the store that names one as
its reply subject. No reply of the store's is an envelope, and followers drop whatever is not.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wakeline.contracts.envelope import delivered_subject
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.store import Append, GetChunk, ImportEvents, PutChunk, ReadEvents
from wakeline.event_store.bus_options import inbox_of
from wakeline.event_store.client import LONG_SECONDS
from wakeline.event_store.relay import EVERY_EVENT

STORE = "event_store"
SERVICES = ("planner", "coder", "reviewer", "guardian", "conductor", "memory", "workspace")
USERS = (STORE, *SERVICES, "gateway", "cli")
ROUTE_USER = "route"
HANDSHAKE_SECONDS = 10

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
            config["tls"] = {**_tls(self.tls), "verify": self.tls.verify_clients}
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
            **({"tls": _tls(self.tls)} if self.tls else {}),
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


def _tls(tls: Tls) -> dict[str, Any]:
    authority = {"ca_file": str(tls.ca)} if tls.ca else {}
    return {"cert_file": str(tls.cert), "key_file": str(tls.key), "timeout": HANDSHAKE_SECONDS, **authority}
