"""The store as a service on the bus. It is the only code that opens the database."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from eventsourcing.persistence import PersistenceError

from wakeline.contracts.base import Done, Refused
from wakeline.contracts.integrity import Purge, Purged, Verification, Verify
from wakeline.contracts.store import (
    Append,
    Appended,
    Chunk,
    GetChunk,
    Imported,
    ImportEvents,
    PutChunk,
    ReadEvents,
)
from wakeline.event_store import ledger, purging
from wakeline.event_store.bus import Bus
from wakeline.event_store.importing import import_events
from wakeline.event_store.relay import Relay
from wakeline.event_store.sqlite import SqliteLog, Transaction
from wakeline.event_store.verifying import verify
from wakeline.event_store.writer import Result, Writer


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
        store = _Store(log, writer, relay)
        await stack.enter_async_context(bus.serve(Append, store.append))
        await stack.enter_async_context(bus.serve(ReadEvents, store.read))
        await stack.enter_async_context(bus.serve(PutChunk, store.put))
        await stack.enter_async_context(bus.serve(GetChunk, store.get))
        await stack.enter_async_context(bus.serve(ImportEvents, store.import_events))
        await stack.enter_async_context(bus.serve(Verify, store.verify))
        await stack.enter_async_context(bus.serve(Purge, store.purge))
        yield


class _Store:
    def __init__(self, log: SqliteLog, writer: Writer, relay: Relay) -> None:
        self._log = log
        self._write = writer.write
        self._relay = relay

    async def append(self, request: Append) -> Appended:
        return await self._write(lambda log: ledger.append(log, request, log.began))

    async def read(self, request: ReadEvents) -> bytes:
        return await asyncio.to_thread(self._log.page, request)

    async def put(self, request: PutChunk) -> Done:
        await self._write(lambda log: log.blobs.put_chunk(request.digest, request.index, request.chunk))
        return Done()

    async def get(self, request: GetChunk) -> Chunk:
        return await self._read(lambda log: log.blobs.chunk(request.digest, request.index))

    async def import_events(self, request: ImportEvents) -> Imported:
        try:
            return await self._write(lambda log: import_events(log, log.blobs.get(request.envelopes)))
        finally:
            await self._write(lambda log: log.blobs.delete(request.envelopes))

    async def verify(self, request: Verify) -> Verification:
        return await self._read(lambda log: verify(log, request.anchor))

    async def purge(self, request: Purge) -> Purged:
        holders = await self._read(lambda log: purging.holders(log, purging.spellings(request.secret)))
        purged = await self._write(lambda log: purging.purge(log, request))
        await self._relay.erase(record.envelope.seq for record in holders)
        await asyncio.to_thread(self._log.forget_old_pages)
        return purged

    async def _read(self, read: Callable[[Transaction], Result]) -> Result:
        def in_a_transaction() -> Result:
            with self._log.transaction(commit=False) as transaction:
                return read(transaction)

        return await asyncio.to_thread(in_a_transaction)
