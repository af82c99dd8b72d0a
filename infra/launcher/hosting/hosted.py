"""What a host serves on its bus: the store, the views and a gateway."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log
from wakeline.event_store.service import serve_store
from wakeline.gateway.audit.service import serve_audit
from wakeline.gateway.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.hosting.shared_nats import claim_bus


@asynccontextmanager
async def serve_home(home: Home, address: Address) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        bus = await stack.enter_async_context(Bus.connect(address.bus))
        if address.external_nats:
            await stack.enter_async_context(claim_bus(bus, home))
        await stack.enter_async_context(serve_store(bus, address.backends.store_url or home.store))
        log = Log(bus, address.secrets())
        await stack.enter_async_context(serve_audit(log, home.cache / "views"))
        await stack.enter_async_context(serve_gateway(Gateway(log), address.token, address.gateway_port))
        yield
