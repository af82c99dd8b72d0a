"""Keeps a second home off an external NATS, even if the two homes have the same PostgreSQL.

Each host also answers SQL queries, and all the pages of one query must come from the same host.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import nats.errors
from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.bus import Bus
from wakeline.launcher.home import Home

BUCKET = "wakeline-host"
KEY = "home"
CLAIM_SECONDS = 10
"""How long the claim of a host that was killed keeps other homes out."""


@asynccontextmanager
async def claim_bus(bus: Bus, home: Home) -> AsyncIterator[None]:
    """Keep other homes' hosts off this NATS. It settles a tie between two that start at the same moment."""
    name = f"{socket.gethostname()}:{home.path}"
    try:
        claims = await bus.jetstream.create_key_value(bucket=BUCKET, ttl=CLAIM_SECONDS)
        holder = await _claim(claims, name)
    except (nats.errors.Error, TimeoutError) as error:
        raise Refused("setup", f"the server at WAKELINE_NATS_URL must have JetStream enabled: {error}") from error
    if holder != name:
        raise _in_use(f"the store of {holder}")
    renewing = asyncio.create_task(_renew(claims, name))
    try:
        with suppress(Unavailable):
            await bus.ask(ReadEvents(limit=0), timeout=2)
            raise _in_use("another store")
        yield
    finally:
        renewing.cancel()
        with suppress(nats.errors.Error, TimeoutError):
            await claims.delete(KEY)


async def _claim(claims: KeyValue, name: str) -> str:
    while True:
        with suppress(KeyWrongLastSequenceError):
            await claims.create(KEY, name.encode())
        with suppress(KeyNotFoundError):
            return ((await claims.get(KEY)).value or b"").decode(errors="replace")


async def _renew(claims: KeyValue, name: str) -> None:
    while True:
        with suppress(nats.errors.Error, TimeoutError):
            await claims.put(KEY, name.encode())
        await asyncio.sleep(CLAIM_SECONDS / 5)


def _in_use(by: str) -> Refused:
    return Refused("setup", f"WAKELINE_NATS_URL already carries {by}; use that home, or its gateway with WAKELINE_URL")
