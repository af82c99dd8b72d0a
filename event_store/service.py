"""The store as a service on the bus. It is the only code that opens the database."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import nats.errors

from wakeline.contracts.base import Done, Refused, Unavailable
from wakeline.contracts.integrity import Forget, Forgetting, Purge, Purged, Verification, Verify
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
    ImportEvents,
    NameBlobs,
    Names,
    PutBlobs,
    PutChunk,
    ReadEvents,
    RequireStream,
    StoreIdentity,
)
from wakeline.event_store import forgetting, integrity
from wakeline.event_store.appends import Result, Writer, append, import_appends, read_appends
from wakeline.event_store.bus import NOT_NOW, Bus, Handlers
from wakeline.event_store.database import Database, Transaction, open_database
from wakeline.event_store.integrity import verify
from wakeline.event_store.relay import Relay
from wakeline.event_store.retry import retry
from wakeline.event_store.tables import digest_of_compressed

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
PRESENCE = "wakeline.store.presence"
PRESENCE_SECONDS = 2.0


@dataclass(frozen=True)
class StoreMetrics:
    """Callbacks for the store's measurements. They run on the event loop, so they must be quick and not raise."""

    append_seconds: Callable[[float], None] = lambda _: None
    """For each append that is stored: the time from its arrival to its commit."""
    relay_lag: Callable[[int], None] = lambda _: None
    """How many committed events JetStream has not taken yet, whenever that may have changed."""


@asynccontextmanager
async def serve_store(
    bus: Bus,
    place: Path | str,
    *,
    wait: bool = False,
    metrics: StoreMetrics | None = None,
    stream_on_demand: bool = False,
) -> AsyncIterator[None]:
    """`place` is a folder for SQLite, or a PostgreSQL URL. With `wait`, wait for ever for PostgreSQL and JetStream.

    `stream_on_demand` is for a NATS on which nobody makes a consumer without asking `RequireStream` first.
    """
    metrics = metrics or StoreMetrics()
    database = await _when_ready(lambda: asyncio.to_thread(open_database, place), wait=wait)
    async with AsyncExitStack() as stack:
        stack.callback(database.close)
        log_id = await _when_ready(lambda: asyncio.to_thread(database.read_log_id), wait=wait)
        identity = _IdentityCheck(bus, database.database_id)
        relay = Relay(database, bus, metrics.relay_lag)
        await _when_ready(lambda: _join(identity, relay, stream_on_demand), wait=wait)
        writer = Writer(database, relay.on_commit)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for work in (writer.run(), relay.run(), relay.deliver_ahead(), identity.watch()):
            stack.callback(tasks.create_task(work).cancel)
        store = _Store(database, log_id, writer, relay, metrics)
        await stack.enter_async_context(bus.serve(Identify, identity.identify))
        await stack.enter_async_context(bus.serve(Append, store.append))
        await stack.enter_async_context(bus.serve(ReadEvents, store.read))
        for sharing in store.blob_handlers():
            await stack.enter_async_context(bus.serve_together(sharing))
        await stack.enter_async_context(bus.serve(ImportEvents, store.import_events))
        await stack.enter_async_context(bus.serve(RequireStream, store.require_stream))
        await stack.enter_async_context(bus.serve(Verify, store.verify))
        await stack.enter_async_context(bus.serve_together({Purge: store.purge, Forget: store.forget}))
        yield


async def _join(identity: "_IdentityCheck", relay: Relay, stream_on_demand: bool) -> None:
    await identity.check()
    try:
        await relay.start(stream_on_demand=stream_on_demand)
    except (nats.errors.Error, TimeoutError) as error:
        raise Refused(NOT_NOW, f"JetStream is not ready: {error}") from error


async def _when_ready(step: Callable[[], Awaitable[Result]], *, wait: bool) -> Result:
    logged = None

    def pause(error: Exception, _: int) -> float:
        nonlocal logged
        if str(error) != logged:
            logger.warning("%s; waiting", logged := str(error))
        return RETRY_SECONDS

    return await retry(step, on=Refused, only_if=lambda error: wait and error.code == NOT_NOW, wait=pause)


class _Store:
    def __init__(self, database: Database, log_id: str, writer: Writer, relay: Relay, metrics: StoreMetrics) -> None:
        self._database = database
        self._log_id = log_id
        self._write = writer.write
        self._relay = relay
        self._metrics = metrics

    async def append(self, request: Append) -> Appended:
        arrived = time.monotonic()
        appended = await self._write(lambda log: append(log, request, log.began))
        if request.is_urgent:
            self._relay.hurry()
        self._metrics.append_seconds(time.monotonic() - arrived)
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
        blobs = await asyncio.to_thread(lambda: {digest_of_compressed(each): each for each in request.compressed})
        await self._write(lambda log: log.blobs.put_compressed(blobs))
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

    async def import_events(self, request: ImportEvents) -> Appended:
        try:
            appends = await self._read(lambda log: read_appends(log.blobs.get(request.envelopes)))
            return await self._write(lambda log: import_appends(log, appends, request.envelopes))
        finally:
            await self._write(lambda log: log.blobs.delete(request.envelopes))

    async def require_stream(self, _: RequireStream) -> Done:
        await self._relay.require_stream()
        return Done()

    async def verify(self, request: Verify) -> Verification:
        return await self._read(lambda log: verify(log, request.anchor))

    async def purge(self, request: Purge) -> Purged:
        holding = await self._read(lambda log: integrity.records_with(log, integrity.spellings(request.secret)))
        purged = await self._write(lambda log: integrity.purge(log, request))
        await self._erase_copies([record.envelope.seq for record in holding], purged.seq or 0)
        return purged

    async def forget(self, request: Forget) -> Forgetting:
        if request.as_of is None:
            return await self._read(lambda log: forgetting.preview(log, request))
        forgotten = await self._write(lambda log: forgetting.forget(log, request))
        for erasure, seqs in await self._read(forgetting.unfinished):
            await self._erase_copies(seqs, erasure.seq)
            await self._write(partial(forgetting.mark_finished, erasure=erasure))
        return forgotten

    async def _erase_copies(self, seqs: Sequence[int], erased_at: int) -> None:
        try:
            await self._relay.erase(seqs, erased_at)
        finally:
            await asyncio.to_thread(self._database.scrub)

    async def _read(self, read: Callable[[Transaction], Result]) -> Result:
        def in_a_transaction() -> Result:
            with self._database.transaction(commit=False) as transaction:
                return read(transaction)

        return await asyncio.to_thread(in_a_transaction)


class _IdentityCheck:
    """Keeps stores with different databases off one bus, where each would get half of the appends."""

    def __init__(self, bus: Bus, database_id: str) -> None:
        self._bus = bus
        self._own = StoreIdentity(database_id=database_id, since=datetime.now(UTC))

    async def identify(self, _: Identify) -> StoreIdentity:
        return self._own

    async def check(self) -> None:
        with suppress(Unavailable):
            if (await self._bus.ask(Identify(), timeout=1)).database_id != self._own.database_id:
                raise _another_log()
        self._own = StoreIdentity(database_id=self._own.database_id, since=datetime.now(UTC))

    async def watch(self) -> None:
        """Two that start at the same moment both pass `check`. The younger one then fails here."""
        must_leave = asyncio.Event()

        def compare(other: StoreIdentity) -> None:
            own = self._own
            if other.database_id != own.database_id and (other.since, other.database_id) < (own.since, own.database_id):
                must_leave.set()

        async with self._bus.subscribe(PRESENCE, StoreIdentity, compare):
            while not must_leave.is_set():
                await self._bus.publish(PRESENCE, self._own)
                with suppress(TimeoutError):
                    async with asyncio.timeout(PRESENCE_SECONDS):
                        await must_leave.wait()
        raise _another_log()


def _another_log() -> Refused:
    return Refused("setup", "this NATS already carries a store with another database; stores can share only PostgreSQL")
