"""The store as a service on the bus. It is the only code that opens the database."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import nats.errors

from wakeline.contracts.base import Done, Refused
from wakeline.contracts.integrity import Purge, Purged, Verification, Verify
from wakeline.contracts.store import (
    Append,
    Appended,
    Chunk,
    Chunks,
    Digests,
    FindMissing,
    FindNames,
    GetChunk,
    GetFirstChunks,
    Identify,
    Imported,
    ImportEvents,
    NameBlobs,
    Names,
    PutBlobs,
    PutChunk,
    ReadEvents,
)
from wakeline.event_store import importing, ledger, purging
from wakeline.event_store.bus import NOT_NOW, Bus, Handlers
from wakeline.event_store.database import Database, open_database
from wakeline.event_store.observer import Observer
from wakeline.event_store.peers import Peers
from wakeline.event_store.relay import Relay
from wakeline.event_store.retry import retry
from wakeline.event_store.transaction import Transaction
from wakeline.event_store.verifying import verify
from wakeline.event_store.writer import Result, Writer

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.5


@asynccontextmanager
async def serve_store(
    bus: Bus, place: Path | str, *, wait: bool = False, observer: Observer | None = None
) -> AsyncIterator[None]:
    """`place` is a folder for SQLite, or a PostgreSQL URL. With `wait`, wait for ever for PostgreSQL and JetStream."""
    observer = observer or Observer()
    log = await _once_it_works(lambda: asyncio.to_thread(open_database, place), wait=wait)
    async with AsyncExitStack() as stack:
        stack.callback(log.close)
        log_id = await _once_it_works(lambda: asyncio.to_thread(log.read_log_id), wait=wait)
        peers = Peers(bus, log.database_id)
        relay = Relay(log, bus, observer.relay_lag)
        await _once_it_works(lambda: _join(peers, relay), wait=wait)
        writer = Writer(log, relay.hear)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for work in (writer.run(), relay.run(), relay.overtake(), peers.watch()):
            stack.callback(tasks.create_task(work).cancel)
        store = _Store(log, log_id, writer, relay, observer)
        await stack.enter_async_context(bus.serve(Identify, peers.identify))
        await stack.enter_async_context(bus.serve(Append, store.append))
        await stack.enter_async_context(bus.serve(ReadEvents, store.read))
        for sharing in store.blob_handlers():
            await stack.enter_async_context(bus.serve_together(sharing))
        await stack.enter_async_context(bus.serve(ImportEvents, store.import_events))
        await stack.enter_async_context(bus.serve(Verify, store.verify))
        await stack.enter_async_context(bus.serve(Purge, store.purge))
        yield


async def _join(peers: Peers, relay: Relay) -> None:
    await peers.check()
    try:
        await relay.find_position()
    except (nats.errors.Error, TimeoutError) as error:
        raise Refused(NOT_NOW, f"JetStream is not ready: {error}") from error


async def _once_it_works(step: Callable[[], Awaitable[Result]], *, wait: bool) -> Result:
    told = None

    def pause(error: Exception, _: int) -> float:
        nonlocal told
        if str(error) != told:
            logger.warning("%s; waiting", told := str(error))
        return RETRY_SECONDS

    return await retry(step, on=Refused, only_if=lambda error: wait and error.code == NOT_NOW, wait=pause)


class _Store:
    def __init__(self, log: Database, log_id: str, writer: Writer, relay: Relay, observer: Observer) -> None:
        self._log = log
        self._log_id = log_id
        self._write = writer.write
        self._relay = relay
        self._observer = observer

    async def append(self, request: Append) -> Appended:
        arrived = time.monotonic()
        appended = await self._write(lambda log: ledger.append(log, request, log.began))
        self._observer.append_seconds(time.monotonic() - arrived)
        return appended

    async def read(self, request: ReadEvents) -> bytes:
        return await self._read(lambda log: log.page(request, self._log_id))

    def blob_handlers(self) -> Iterator[Handlers]:
        yield {PutChunk: self.put, PutBlobs: self.put_many, NameBlobs: self.give_names}
        yield {GetChunk: self.get, GetFirstChunks: self.get_many, FindMissing: self.missing, FindNames: self.names}

    async def put(self, request: PutChunk) -> Done:
        await self._write(lambda log: log.blobs.put_chunk(request.digest, request.index, request.chunk))
        return Done()

    async def get(self, request: GetChunk) -> Chunk:
        return await self._read(lambda log: log.blobs.chunk(request.digest, request.index))

    async def put_many(self, request: PutBlobs) -> Done:
        await self._write(lambda log: [log.blobs.put(content) for content in request.contents])
        return Done()

    async def get_many(self, request: GetFirstChunks) -> Chunks:
        return Chunks(chunks=tuple(await self._read(lambda log: log.blobs.first_chunks(request.digests))))

    async def missing(self, request: FindMissing) -> Digests:
        return Digests(digests=tuple(await self._read(lambda log: log.blobs.missing(request.among))))

    async def give_names(self, request: NameBlobs) -> Done:
        await self._write(lambda log: log.blobs.give_names(request.names))
        return Done()

    async def names(self, request: FindNames) -> Names:
        return Names(names=await self._read(lambda log: log.blobs.named(request.names)))

    async def import_events(self, request: ImportEvents) -> Imported:
        try:
            appends = await self._read(lambda log: importing.read_appends(log.blobs.get(request.envelopes)))
            return await self._write(lambda log: importing.import_appends(log, appends, request.envelopes))
        finally:
            await self._write(lambda log: log.blobs.delete(request.envelopes))

    async def verify(self, request: Verify) -> Verification:
        return await self._read(lambda log: verify(log, request.anchor))

    async def purge(self, request: Purge) -> Purged:
        holders = await self._read(lambda log: purging.holders(log, purging.spellings(request.secret)))
        purged = await self._write(lambda log: purging.purge(log, request))
        try:
            await self._relay.erase((record.envelope.seq for record in holders), purged.seq or 0)
        finally:
            await asyncio.to_thread(self._log.forget_erased)
        return purged

    async def _read(self, read: Callable[[Transaction], Result]) -> Result:
        def in_a_transaction() -> Result:
            with self._log.transaction(commit=False) as transaction:
                return read(transaction)

        return await asyncio.to_thread(in_a_transaction)
