"""SQL over REST and the bus. DuckDB starts at the first query, and catches up with the store before each."""

import asyncio
import logging
import signal
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, Self

from wakeline.contracts.audit import Query, QueryResult, RebuildViews, Rebuilt, RunQuery
from wakeline.contracts.base import Message, Refused, Request
from wakeline.contracts.gateway import NoInput
from wakeline.contracts.integrity import ERASING
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import LONG_SECONDS, Log
from wakeline.event_store.downloads import download_message, serve_downloads
from wakeline.event_store.helper_process import HelperEnded, HelperFailed, HelperProcess
from wakeline.gateway.audit import engine
from wakeline.gateway.audit.engine import OUT_OF_TIME, Position
from wakeline.gateway.rest.endpoint import Endpoint, Gateway

logger = logging.getLogger(__name__)

BATCH_BYTES = 8_000_000
BROKEN = "storage"
"""The code of a refusal that a new DuckDB file might cure."""


@asynccontextmanager
async def serve_audit(log: Log, folder: Path) -> AsyncIterator[None]:
    # An empty environment keeps the provider keys away from users' SQL.
    duckdb = HelperProcess("DuckDB", {}, stop_on_cancel=True)
    audit = Audit(log, duckdb, folder)
    try:
        async with serve_downloads(log.bus, [RunQuery], audit.query), log.bus.serve(RebuildViews, audit.rebuild):
            yield
    finally:
        await duckdb.stop()


class Audit:
    def __init__(self, log: Log, duckdb: HelperProcess, folder: Path) -> None:
        self._log = log
        self._duckdb = duckdb
        self._folder = folder
        self._lock = asyncio.Lock()
        self._position: Position | None = None

    async def query(self, request: RunQuery) -> BytesIO:
        async with self._lock:
            try:
                return await self._run(request.query, afresh=False)
            except Refused as refused:
                if refused.code != BROKEN:
                    raise
                logger.info("making the views again: %s", refused.detail)
                return await self._run(request.query, afresh=True)

    async def rebuild(self, _: RebuildViews) -> Rebuilt:
        async with self._lock:
            started = time.monotonic()
            with _as_refusal():
                events = await self._catch_up(afresh=True)
        return Rebuilt(events=events, seconds=round(time.monotonic() - started, 3))

    async def _run(self, query: Query, *, afresh: bool) -> BytesIO:
        with _as_refusal():
            await self._catch_up(afresh=afresh)
            return BytesIO(await self._duckdb.call(engine.run, query))

    async def _catch_up(self, *, afresh: bool) -> int:
        """Bring the projection to the store's head, and give that `seq`."""
        purges = await self._log.page(ReadEvents(types=ERASING, newest_first=True, limit=1))
        purge_seq = max((envelope.seq for envelope in purges.envelopes), default=0)
        if not self._duckdb.is_running:
            self._position = None
            if not afresh and self._folder.exists():
                await self._open()
        held = self._position
        if afresh or held is None or held.purge_seq != purge_seq or not await self._is_of_this_store(held):
            await self._open(purge_seq)
        assert self._position is not None
        await self._add_events(self._position.seq, purges.head)
        return purges.head

    async def _is_of_this_store(self, position: Position) -> bool:
        for seq, event_id in position.ends.items():
            page = await self._log.page(ReadEvents(after=seq - 1, until=seq))
            if [envelope.id for envelope in page.envelopes] != [event_id]:
                return False
        return True

    async def _add_events(self, after: int, head: int) -> None:
        """The store reads each batch while DuckDB loads the one before."""
        batch, after = await self._read_batch(after, head)
        is_long = after < head
        while batch:
            reading = asyncio.create_task(self._read_batch(after, head))
            try:
                self._position = None
                self._position = await self._duckdb.call(engine.add, batch)
                batch, after = await reading
            finally:
                reading.cancel()
        if is_long:
            # DuckDB keeps the memory that it took, which would count against the next query.
            await self._open()

    async def _open(self, purge_seq: int | None = None) -> None:
        self._position = None
        await self._duckdb.stop()
        self._position = await self._duckdb.call(engine.open_file, self._folder, purge_seq)

    async def _read_batch(self, after: int, head: int) -> tuple[list[bytes], int]:
        pages: list[bytes] = []
        while after < head and sum(map(len, pages)) < BATCH_BYTES:
            page = await self._log.ask(ReadRawPage(after=after, until=head))
            pages.append(page.text)
            after = page.envelopes[-1].seq if page.more else head
        return pages, after


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except HelperEnded as ended:
        if ended.status == -signal.SIGALRM:
            raise Refused("limit", OUT_OF_TIME) from ended
        raise Refused(BROKEN, f"{ended} with status {ended.status}") from ended
    except HelperFailed as error:
        raise Refused(BROKEN, f"cannot keep the views: {' '.join(str(error).split())[:500]}") from error


class _Seq(Message):
    seq: int


class RawPage(Message):
    """A page of events as the JSON that the store sent. Building envelopes would cost more than DuckDB's work."""

    envelopes: tuple[_Seq, ...]
    more: bool
    text: bytes = b""

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        return super().model_validate_json(json_data, **options).model_copy(update={"text": json_data})


class ReadRawPage(Request[RawPage]):
    SUBJECT = ReadEvents.SUBJECT

    after: int
    until: int


async def query(gateway: Gateway, body: Query) -> QueryResult:
    """Run one read-only SELECT on every event that is stored."""
    return await download_message(gateway.log.bus, RunQuery(query=body), QueryResult)


async def rebuild(gateway: Gateway, _: NoInput) -> Rebuilt:
    """Make every view again from the store."""
    return await gateway.log.bus.ask(RebuildViews(), timeout=LONG_SECONDS)


ENDPOINTS = (
    Endpoint("POST", "/query", "read", Query, QueryResult, query),
    Endpoint("POST", "/rebuild", "admin", NoInput, Rebuilt, rebuild),
)
