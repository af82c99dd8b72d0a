"""How to reach NATS: its servers, the credentials in their URLs, and TLS."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from wakeline.contracts.base import Refused

URL = "WAKELINE_NATS_URL"
CA = "WAKELINE_NATS_CA"
CERT = "WAKELINE_NATS_CERT"
KEY = "WAKELINE_NATS_KEY"
REPLICAS = "WAKELINE_NATS_REPLICAS"
CLUSTER_SIZE = 3


@dataclass(frozen=True)
class BusOptions:
    servers: tuple[str, ...] = field(repr=False)
    tls: ssl.SSLContext | None = None
    replicas: int = 1
    """How many servers keep the stream."""

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> "BusOptions":
        if not (urls := environ.get(URL, "").strip()):
            raise Refused("setup", f"{URL} is not set; it names the NATS servers, as in nats://HOST:4222")
        servers = tuple(_server(url.strip()) for url in re.split(r",(?=\s*\w+://)", urls))
        replicas = environ.get(REPLICAS, "").strip() or str(CLUSTER_SIZE if len(servers) >= CLUSTER_SIZE else 1)
        if not re.fullmatch("[1-5]", replicas):
            raise Refused("setup", f"{REPLICAS} must be a number from 1 to 5")
        return cls(servers, _tls(environ), int(replicas))

    @property
    def hosts(self) -> str:
        """The servers, without their credentials."""
        return ", ".join(urlsplit(server).netloc.rpartition("@")[2] for server in self.servers)

    @property
    def inbox(self) -> str:
        user = urlsplit(self.servers[0])
        # A name with no password is a token.
        return inbox_of(user.username if user.username and user.password else "")


def inbox_of(user: str) -> str:
    """Each user gets replies under its own name, so that a server can keep the others from reading them."""
    return f"_INBOX.{user}" if re.fullmatch(r"\w+", user, re.ASCII) else "_INBOX"


def _server(url: str) -> str:
    url = url if "://" in url else f"nats://{url}"
    try:
        parts = urlsplit(url)
        is_whole = not (parts.path.strip("/") or parts.query or parts.fragment)
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0 and is_whole:
            return url
    except ValueError:
        pass  # Its message could quote a password.
    raise Refused("setup", f"{URL} must look like nats://USER:PASSWORD@HOST:4222, or tls://…, with commas between")


def _tls(environ: Mapping[str, str]) -> ssl.SSLContext | None:
    authority, certificate, key = (environ.get(name) or None for name in (CA, CERT, KEY))
    if key and not certificate:
        raise Refused("setup", f"{KEY} is set, so {CERT} must name its certificate")
    if not (authority or certificate):
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise Refused("setup", f"{CA} is not a readable PEM file: {error.strerror}") from error
    try:
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise Refused("setup", f"{CERT} and {KEY} are not a PEM certificate and its key: {error.strerror}") from error
    return context
