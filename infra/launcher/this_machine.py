"""The command line's one way to what cannot go through a gateway: this machine's checkouts, sandboxes and workers.

Each function imports what it needs when it is called, so that a command that only talks to a gateway loads no service.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from wakeline.contracts.base import Unavailable
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Unreachable
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address

if TYPE_CHECKING:
    from wakeline.event_store.client import Log as Log
    from wakeline.launcher.worker import Worker as Worker


def free_leftovers(home: Home) -> None:
    from wakeline.services.workspace import folders

    folders.free_leftovers(home.cache)


@asynccontextmanager
async def open_log(address: Address, secrets: Secrets) -> AsyncIterator["Log"]:
    from wakeline.event_store.bus import Bus
    from wakeline.event_store.client import Log

    try:
        async with Bus.connect(address.bus) as bus:
            yield Log(bus, secrets)
    except Unavailable as error:
        raise Unreachable(str(error)) from error


@asynccontextmanager
async def run_worker(home: Home, address: Address, secrets: Secrets) -> AsyncIterator["Worker"]:
    from wakeline.launcher.worker import Worker

    async with open_log(address, secrets) as log, Worker(log, home).serving() as worker:
        yield worker
