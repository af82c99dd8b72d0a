import asyncio
from contextlib import asynccontextmanager

from wakeline.contracts.session import MessageSent
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.event_store.service import serve_store


def note(text):
    return MessageSent(text=text, by="test")


@asynccontextmanager
async def store_on(nats, place, **options):
    async with Bus.connect(nats, wait=True) as bus, serve_store(bus, place, **options):
        yield bus


@asynccontextmanager
async def client_of(nats):
    async with Bus.connect(nats, wait=True) as bus:
        yield Log(bus, Secrets())


async def take(feed, count):
    async with asyncio.timeout(60):
        return [await anext(feed) for _ in range(count)]
