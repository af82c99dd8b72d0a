"""The store as a service on the bus. It is the only code that opens the database."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from eventsourcing.persistence import PersistenceError

from wakeline.contracts.base import Refused
from wakeline.contracts.store import Append, GetChunk, PutChunk, ReadEvents
from wakeline.event_store.bus import Bus
from wakeline.event_store.relay import Relay
from wakeline.event_store.sqlite import SqliteLog
from wakeline.event_store.writer import Writer


@asynccontextmanager
async def serve_store(bus: Bus, folder: Path) -> AsyncIterator[None]:
    try:
        log = await asyncio.to_thread(SqliteLog, folder)
    except (PersistenceError, sqlite3.Error, OSError) as error:
        raise Refused("storage", f"cannot open the store in {folder}: {error}") from error
    async with AsyncExitStack() as stack:
        stack.callback(log.close)
        relay = Relay(log, bus.jetstream)
        await relay.find_position()
        writer = Writer(log, relay.hear)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for work in (writer.run(), relay.run()):
            stack.callback(tasks.create_task(work).cancel)
        await stack.enter_async_context(bus.serve(Append, writer.write))
        await stack.enter_async_context(bus.serve(PutChunk, writer.write))
        await stack.enter_async_context(bus.serve(GetChunk, lambda request: asyncio.to_thread(log.chunk, request)))
        await stack.enter_async_context(bus.serve(ReadEvents, lambda request: asyncio.to_thread(log.page, request)))
        yield
