"""Where a home's host listens, and its credentials. An address outlives its host for as long as a command uses it."""

import asyncio
import os
import secrets
from contextlib import ExitStack
from typing import ClassVar, Self

from pydantic import ValidationError

from wakeline.contracts.base import Message
from wakeline.event_store.bus_options import URL, BusOptions
from wakeline.event_store.private_files import write_private
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.ports import LOOPBACK, is_free, reserve_port

STORE_URL = "WAKELINE_STORE_URL"
NATS_USER = "wakeline"
READER_USER = "reader"
HOST_VERSION = 2
"""Raise it when commands come to need a route or a request that earlier hosts do not serve."""


class _HostFile(Message):
    """A value that is kept as a private JSON file in the host's folder."""

    NAME: ClassVar[str]

    @classmethod
    def read(cls, home: Home) -> Self | None:
        try:
            return cls.model_validate_json((home.host / cls.NAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, home: Home) -> None:
        write_private(home.host / self.NAME, self.model_dump_json())


class ReaderAccess(_HostFile):
    """The port and the password that `wakeline consumer` printed. Each later host uses the same ones."""

    NAME = "readers.json"

    port: int
    password: str

    @property
    def url(self) -> str:
        return f"nats://{READER_USER}:{self.password}@{LOOPBACK}:{self.port}"

    @property
    def variables(self) -> dict[str, str]:
        """The URL, and its parts for clients such as nats.js, which take no credentials in a URL."""
        return {
            "URL": self.url,
            "SERVER": f"nats://{LOOPBACK}:{self.port}",
            "USER": READER_USER,
            "PASSWORD": self.password,
        }


class Backends(Message):
    """An external NATS or PostgreSQL, from the environment. All the commands that share a host must agree on them."""

    nats_url: str | None = None
    store_url: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        return cls(nats_url=os.environ.get(URL) or None, store_url=os.environ.get(STORE_URL) or None)


class Address(_HostFile):
    NAME = "address.json"

    gateway_port: int
    token: str
    nats_port: int
    nats_password: str
    reader_password: str
    backends: Backends
    host_version: int = 1

    @classmethod
    def fresh(cls, home: Home, backends: Backends, ports: ExitStack) -> Self:
        """Its new ports are reserved until `ports` closes."""
        kept = ReaderAccess.read(home)
        return cls(
            gateway_port=reserve_port(ports),
            token=secrets.token_hex(24),
            nats_port=kept.port if kept and is_free(kept.port) else reserve_port(ports),
            nats_password=secrets.token_hex(24),
            reader_password=kept.password if kept else secrets.token_hex(24),
            backends=backends,
            host_version=HOST_VERSION,
        )

    def mismatch(self, backends: Backends) -> str | None:
        """Why a command that wants these backends cannot share this host."""
        if self.host_version < HOST_VERSION:
            return "an older Wakeline; end that command first"
        if self.backends != backends:
            return f"a different {URL if self.backends.nats_url != backends.nats_url else STORE_URL}"
        return None

    @property
    def gateway_url(self) -> str:
        return f"http://{LOOPBACK}:{self.gateway_port}"

    @property
    def external_nats(self) -> str | None:
        return self.backends.nats_url

    @property
    def bus(self) -> BusOptions:
        if self.external_nats:
            return BusOptions.from_environment({**os.environ, URL: self.external_nats})
        return BusOptions((self.nats_url,))

    @property
    def nats_url(self) -> str:
        return self.external_nats or f"nats://{NATS_USER}:{self.nats_password}@{LOOPBACK}:{self.nats_port}"

    def secrets(self, *others: str) -> Secrets:
        return Secrets.from_environment(os.environ, self.token, self.nats_password, self.reader_password, *others)


async def is_listening(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
