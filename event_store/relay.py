"""Copies committed events to JetStream, in order. The stream is only a copy: when it is lost, it is filled again."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

import nats.errors
from nats.js import JetStreamContext
from nats.js.api import StreamConfig
from nats.js.errors import APIError, NotFoundError

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM, PREVIOUS_HEADER, Envelope, event_subject
from wakeline.event_store.bus import cancellable
from wakeline.event_store.record import Record
from wakeline.event_store.sqlite import SqliteLog

logger = logging.getLogger(__name__)

BATCH = 256
IDLE_SECONDS = 2.0


class Relay:
    """Message N of the stream is event N. JetStream refuses one that is out of turn, so a batch can be pipelined."""

    def __init__(self, log: SqliteLog, jetstream: JetStreamContext) -> None:
        self._log = log
        self._jetstream = jetstream
        self._fresh: deque[Record] = deque(maxlen=BATCH)
        self._committed = asyncio.Event()
        self._position = 0

    def hear(self, records: Sequence[Record]) -> None:
        self._fresh.extend(records)
        self._committed.set()

    async def find_position(self) -> None:
        """Learn how far the stream goes. One that is not a copy of this store's start is replaced."""
        try:
            self._position = (await self._jetstream.stream_info(JETSTREAM)).state.last_seq
            if not self._position or await self._ends_with_our_event():
                return
            await self._jetstream.delete_stream(JETSTREAM)
        except NotFoundError:
            pass
        await self._jetstream.add_stream(StreamConfig(name=JETSTREAM, subjects=[event_subject()]))
        self._position = 0

    async def run(self) -> None:
        in_step = True
        while True:
            try:
                if not in_step:
                    with cancellable():
                        await self.find_position()
                await self._publish_backlog()
                in_step = await self._publish_as_committed()
            except (nats.errors.Error, TimeoutError, Refused) as error:
                logger.info("JetStream did not take the events (%r); trying again", error)
                in_step = False
                await asyncio.sleep(0.2)

    async def erase(self, seqs: Iterable[int]) -> None:
        """Overwrite the stream's copies of events. The stream stays, and with it people's durable consumers."""
        self._fresh.clear()
        for seq in seqs:
            with suppress(APIError):  # It was not relayed yet, or is gone already.
                await self._jetstream.delete_msg(JETSTREAM, seq)

    async def _ends_with_our_event(self) -> bool:
        try:
            ours = await asyncio.to_thread(self._log.records_after, self._position - 1, 1)
            theirs = await self._jetstream.get_msg(JETSTREAM, self._position)
        except (NotFoundError, Refused):
            return False
        return bool(ours) and Envelope.model_validate_json(theirs.data or b"").id == ours[0].envelope.id

    async def _publish_backlog(self) -> None:
        while records := await asyncio.to_thread(self._log.records_after, self._position, BATCH):
            await self._publish(records)

    async def _publish_as_committed(self) -> bool:
        """Returns when there is a backlog again, or False when the stream is not where it was left."""
        while True:
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    await self._committed.wait()
            except TimeoutError:
                with cancellable():
                    stream = await self._jetstream.stream_info(JETSTREAM)
                if stream.state.last_seq != self._position:
                    return False
            self._committed.clear()
            records = [record for record in self._fresh if record.envelope.seq > self._position]
            self._fresh.clear()
            if records and records[0].envelope.seq > self._position + 1:
                return True
            await self._publish(records)

    async def _publish(self, records: Sequence[Record]) -> None:
        for result in await asyncio.gather(*map(self._publish_one, records), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            self._position += 1

    async def _publish_one(self, record: Record) -> None:
        envelope = record.envelope
        await self._jetstream.publish(
            event_subject(envelope.session_id, record.worker, envelope.type),
            record.body,
            headers={
                "content-type": "application/json",
                "Nats-Expected-Last-Sequence": str(envelope.seq - 1),
                PREVIOUS_HEADER: str(record.previous),
            },
        )
