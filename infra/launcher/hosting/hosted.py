"""What a host serves on its bus: the store, the views, memory's API and a gateway."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, get_args

from wakeline.contracts.base import Message
from wakeline.contracts.history import HistoryRequest, RebuildRequest, ReplayDecisions
from wakeline.contracts.memory_requests import API_REQUESTS, HOST_WORKERS, ApiRequest
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log
from wakeline.event_store.downloads import Answer, serve_downloads
from wakeline.event_store.service import serve_store
from wakeline.gateway.audit.service import serve_audit
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.hosting.shared_nats import claim_bus
from wakeline.services.kit.background import stop
from wakeline.services.workspace.history.old_bases import catch_up, serve_old_bases

if TYPE_CHECKING:
    from wakeline.services.memory.knowledge.store import MemoryStore

CATCH_UP_SECONDS = 3
"""How long a host that nobody needs stays to store old bases. The next one goes on with them."""


@asynccontextmanager
async def serve_home(home: Home, address: Address) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        bus = await stack.enter_async_context(Bus.connect(address.bus))
        if address.external_nats:
            await stack.enter_async_context(claim_bus(bus, home))
        place = address.backends.store_url or home.store
        await stack.enter_async_context(serve_store(bus, place, stream_on_demand=not address.external_nats))
        log = Log(bus, address.secrets())
        await stack.enter_async_context(serve_audit(log, home.cache / "views"))
        for embedder, worker in HOST_WORKERS.items():
            await stack.enter_async_context(_serve_memory(log, home, embedder, worker))
        await stack.enter_async_context(serve_replay(log))
        await stack.enter_async_context(serve_history(log, home.cache))
        gateway = Gateway(log, checkpoints=home.checkpoints)
        await stack.enter_async_context(serve_gateway(gateway, address.token, address.gateway_port))
        catching_up = asyncio.create_task(catch_up(log, home.cache))
        stack.push_async_callback(stop, catching_up)
        await stack.enter_async_context(serve_old_bases(log, home.cache, catching_up))
        yield
        await asyncio.wait([catching_up], timeout=CATCH_UP_SECONDS)


@asynccontextmanager
async def _serve_memory(log: Log, home: Home, embedder: str, worker: str) -> AsyncIterator[None]:
    """The service is imported at the first request, so that the host starts without it."""
    store: MemoryStore | None = None

    async def answer(request: ApiRequest[Any]) -> Message:
        nonlocal store
        await asyncio.to_thread(import_module, "wakeline.services.memory.api")
        from wakeline.services.memory import api
        from wakeline.services.memory.knowledge.store import MemoryStore

        store = store or await stack.enter_async_context(
            MemoryStore(log, home.memory_cache, embedder, checkpoints=home.checkpoints)
        )
        return await api.answer(store, request)

    async with AsyncExitStack() as stack, log.bus.serve_together(dict.fromkeys(API_REQUESTS, answer), worker=worker):
        yield


def serve_history(log: Log, cache: Path) -> AbstractAsyncContextManager[None]:
    """Answer for the workspace service about recorded sessions' files."""

    def load(_: HistoryRequest) -> Answer:
        from wakeline.services.workspace.history.service import answer

        return partial(answer, log, cache)

    return serve_downloads(log.bus, get_args(HistoryRequest), _lazily(load))


def serve_replay(log: Log, service: str = "*") -> AbstractAsyncContextManager[None]:
    """Answer for one service's recorded decisions, or for every service's."""

    def load(request: RebuildRequest | ReplayDecisions) -> Answer:
        from wakeline.services.kit.replay import answer
        from wakeline.services.reviewer.judging import first_misjudgement

        decider = import_module(f"wakeline.services.{request.service}.decisions").DECIDER
        return partial(answer, log, decider, first_misjudgement if request.service == "reviewer" else None)

    return serve_downloads(log.bus, (RebuildRequest, ReplayDecisions), _lazily(load), service=service)


def _lazily(load: Callable[[Any], Answer]) -> Answer:
    """Services are imported at the first request, and off the event loop, so that the host starts without them."""
    importing = asyncio.Lock()

    async def answer(request: Any) -> Message | IO[bytes]:
        async with importing:
            loaded = await asyncio.to_thread(load, request)
        return await loaded(request)

    return answer
