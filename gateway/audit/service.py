"""The projection as a service on the bus. It does nothing until it is asked, and then catches up with the store."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic_core import from_json, to_json

from wakeline.contracts.audit import ReadResult, RebuildViews, Rebuilt, ResultStart, RunQuery
from wakeline.contracts.base import Refused
from wakeline.contracts.store import CHUNK_BYTES, Chunk, ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.audit.engine_process import EngineProcess
from wakeline.gateway.audit.orders import BROKEN, Order, Position
from wakeline.gateway.audit.pages import ReadRawPage

logger = logging.getLogger(__name__)

PURGED = "SECRET_PURGED"
BATCH_BYTES = 8_000_000
RESULT_SECONDS = 60


@asynccontextmanager
async def serve_audit(log: Log, folder: Path) -> AsyncIterator[None]:
    engine = EngineProcess(folder)
    audit = Audit(log, engine)
    try:
        async with (
            log.bus.serve(RunQuery, audit.query),
            log.bus.serve(ReadResult, audit.read_result),
            log.bus.serve(RebuildViews, audit.rebuild),
        ):
            yield
    finally:
        await engine.stop()


class Audit:
    def __init__(self, log: Log, engine: EngineProcess) -> None:
        self._log = log
        self._engine = engine
        self._turn = asyncio.Lock()
        self._position: Position | None = None
        self._results: dict[str, bytes] = {}

    async def query(self, request: RunQuery) -> ResultStart:
        async with self._turn:
            try:
                await self._catch_up()
                result = await self._engine.ask("query", to_json(request.query))
            except Refused as refused:
                if refused.code != BROKEN:
                    raise
                logger.info("making the views again: %s", refused.detail)
                await self._catch_up(afresh=True)
                result = await self._engine.ask("query", to_json(request.query))
        result_id = uuid.uuid4().hex
        if len(result) > CHUNK_BYTES:
            self._results[result_id] = result
            asyncio.get_running_loop().call_later(RESULT_SECONDS, self._results.pop, result_id, None)
        return ResultStart(result_id=result_id, chunk=_chunk(result, 0))

    async def read_result(self, request: ReadResult) -> Chunk:
        if request.result_id not in self._results:
            raise Refused("unavailable", "the result is gone; run the query again")
        chunk = _chunk(self._results[request.result_id], request.index)
        if request.index == chunk.count - 1:
            del self._results[request.result_id]
        return chunk

    async def rebuild(self, _: RebuildViews) -> Rebuilt:
        async with self._turn:
            started = time.monotonic()
            events = await self._catch_up(afresh=True)
        return Rebuilt(events=events, seconds=round(time.monotonic() - started, 3))

    async def _catch_up(self, *, afresh: bool = False) -> int:
        """Bring the projection to the store's head, and give that `seq`."""
        purges = await self._log.page(ReadEvents(types=(PURGED,), newest_first=True, limit=1))
        purge_seq = max((envelope.seq for envelope in purges.envelopes), default=0)
        if not afresh and not self._engine.running:
            await self._reopen()
        held = self._position
        if afresh or held is None or held.purge_seq != purge_seq or not await self._is_of_this_store(held):
            await self._engine.stop()
            await self._order("create", to_json(purge_seq))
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
        """The store reads each batch while DuckDB takes in the one before."""
        batch, after = await self._read_batch(after, head)
        is_long = after < head
        while batch:
            reading = asyncio.create_task(self._read_batch(after, head))
            try:
                await self._order("add", batch)
                batch, after = await reading
            finally:
                reading.cancel()
        if is_long:
            # DuckDB keeps the memory that it took, which would count against the next query.
            await self._reopen()

    async def _reopen(self) -> None:
        await self._engine.stop()
        await self._order("open")

    async def _read_batch(self, after: int, head: int) -> tuple[bytes, int]:
        pages: list[bytes] = []
        while after < head and sum(map(len, pages)) < BATCH_BYTES:
            page = await self._log.ask(ReadRawPage(after=after, until=head))
            pages.append(page.text)
            after = page.envelopes[-1].seq if page.more else head
        return b"\t".join(pages), after

    async def _order(self, order: Order, body: bytes = b"") -> None:
        self._position = None
        position = from_json(await self._engine.ask(order, body))
        self._position = position and Position.model_validate(position)


def _chunk(result: bytes, index: int) -> Chunk:
    start = index * CHUNK_BYTES
    return Chunk(content=result[start : start + CHUNK_BYTES], count=len(range(0, len(result), CHUNK_BYTES)))
