"""Copies committed events to JetStream, in order. The stream is only a copy: when it is lost, it is filled again.

JetStream republishes each event under `wakeline.delivered.`, where services and gateways subscribe. They read whatever
they miss from the store. So only users' consumers read the stream. NATS takes longer to start the longer a stream is,
so a home's own NATS has none until there is a consumer, and the relay publishes under `wakeline.delivered.` itself.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import nats.errors
from nats.js.api import RePublish, StreamConfig, StreamInfo
from nats.js.errors import APIError, NotFoundError

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM, PREVIOUS_HEADER, Envelope, delivered_subject, event_subject
from wakeline.event_store.bus import Bus, cancellable
from wakeline.event_store.database import Database
from wakeline.event_store.record import Record
from wakeline.event_store.retry import retry

logger = logging.getLogger(__name__)

BATCH = 256
FAR_BEHIND = 1000
LINGER_SECONDS = 0.025
"""The longest that events wait to be published together with later ones."""
IDLE_SECONDS = 2.0
SHARED_IDLE_SECONDS = 0.25
"""How soon a store finds the events that another one committed and did not live to relay."""
ERASE_SECONDS = 60
MAX_OVERWRITTEN = 500
"""JetStream takes some milliseconds to overwrite a message. For more than these, a refill is quicker."""
WRONG_LAST_SEQUENCE = 10071
EVERY_EVENT = "wakeline.events.>"
_FAILURES = (nats.errors.Error, TimeoutError, Refused)


class Relay:
    """Message N of the stream is event N: each names the sequence that it must follow, or JetStream refuses it.

    So a batch can be pipelined, and several stores can relay one log without coordinating.
    """

    def __init__(self, database: Database, bus: Bus, on_lag: Callable[[int], None]) -> None:
        self._database = database
        self._connection = bus.connection  # Not FastStream: this is a part of each append's cost.
        self._jetstream = bus.jetstream
        self._config = StreamConfig(
            name=JETSTREAM,
            subjects=[event_subject()],
            num_replicas=bus.options.replicas,
            republish=RePublish(src=EVERY_EVENT, dest=delivered_subject(EVERY_EVENT)),
        )
        self._on_lag = on_lag
        self._unpublished: deque[Record] = deque(maxlen=BATCH)
        self._ahead: asyncio.Queue[Sequence[Record]] = asyncio.Queue()
        self._committed = asyncio.Event()
        self._lingering: asyncio.TimerHandle | None = None
        self._needs_stream = False
        self._has_stream = asyncio.Event()
        self._position = 0
        self._head = 0

    def on_commit(self, records: Sequence[Record]) -> None:
        if records:
            self._unpublished.extend(records)
            self._head = max(self._head, records[-1].envelope.seq)
            self._report_lag()
            self._lingering = self._lingering or asyncio.get_running_loop().call_later(LINGER_SECONDS, self.hurry)
            if records[0].envelope.seq > self._position + FAR_BEHIND:
                self._ahead.put_nowait(records)

    def hurry(self) -> None:
        """Publish what is committed now, and do not wait for more."""
        if self._lingering:
            self._lingering.cancel()
            self._lingering = None
            self._committed.set()

    async def start(self, *, stream_on_demand: bool) -> None:
        """With `stream_on_demand`, a stream that has no consumer is deleted, and only `require_stream` makes one."""
        self._needs_stream = not stream_on_demand
        if stream_on_demand:
            self._position = await asyncio.to_thread(self._read_head)
            with cancellable(), suppress(NotFoundError):
                self._needs_stream = await self._has_consumers()
                if not self._needs_stream:
                    await self._delete_stream()
        await self._find_position()

    async def require_stream(self) -> None:
        """Returns once the stream exists. It is then filled from the first event."""
        self._needs_stream = True
        self._committed.set()
        await self._has_stream.wait()

    async def run(self) -> None:
        while True:
            try:
                await self._publish_backlog()
                await self._publish_as_committed()
            except _FAILURES as error:
                await asyncio.sleep(self._pause_after(error))
            await retry(self._find_position, on=_FAILURES, wait=lambda error, _: self._pause_after(error))

    async def deliver_ahead(self) -> None:
        """Tell followers of new events directly while the stream is far behind, so no session waits for a refill."""
        while True:
            records = await self._ahead.get()
            with suppress(nats.errors.Error), cancellable():
                await self._deliver(records)

    async def erase(self, seqs: Sequence[int], erased_at: int) -> None:
        """Remove the stream's copies of events. A stream with consumers always stays, since they would go with it."""
        self._unpublished.clear()
        try:
            async with asyncio.timeout(ERASE_SECONDS):
                # Until the stream has passed them, another store could still relay them as they were.
                while self._position < erased_at:
                    await asyncio.sleep(0.01)
            if not self._has_stream.is_set():
                return None
            if len(seqs) > MAX_OVERWRITTEN and not await self._has_consumers():
                await self._delete_stream()
                return await self._find_position()
            for seq in seqs:
                with suppress(APIError):  # An earlier purge has removed it.
                    await self._jetstream.delete_msg(JETSTREAM, seq)
        except (nats.errors.Error, TimeoutError) as error:
            advice = f"delete the stream {JETSTREAM}, which is then filled again"
            raise Refused("storage", f"it is erased from the log, but JetStream does not answer: {advice}") from error

    def _pause_after(self, error: Exception) -> float:
        if self._database.is_shared and isinstance(error, APIError) and error.err_code == WRONG_LAST_SEQUENCE:
            return 0.01  # Another store was first.
        logger.info("the events were not relayed (%r); trying again", error)
        return 0.2

    async def _has_consumers(self) -> bool:
        return bool((await self._jetstream.stream_info(JETSTREAM)).state.consumer_count)

    async def _delete_stream(self) -> None:
        """NATS answers only once the files are gone, which for gigabytes takes longer than other requests may."""
        await self._connection.jetstream(timeout=ERASE_SECONDS).delete_stream(JETSTREAM)

    async def _find_position(self) -> None:
        if self._needs_stream:
            self._position = await self._open_stream()
            self._has_stream.set()
        else:  # A database that is restored under a running store goes back.
            self._position = min(self._position, await asyncio.to_thread(self._read_head))

    async def _open_stream(self) -> int:
        """Gives how far the stream goes. One that is not a copy of this store's start is replaced."""
        with cancellable():
            with suppress(NotFoundError):
                stream = await self._jetstream.stream_info(JETSTREAM)
                if await self._matches_log(stream):
                    if (stream.config.num_replicas or 1) < (self._config.num_replicas or 1):
                        await self._jetstream.update_stream(stream.config, num_replicas=self._config.num_replicas)
                    return stream.state.last_seq
                await self._jetstream.delete_stream(JETSTREAM)
            await self._jetstream.add_stream(self._config)
            return 0

    async def _matches_log(self, stream: StreamInfo) -> bool:
        if stream.config.republish is None:
            return False
        if not (last := stream.state.last_seq):
            return True
        try:
            ours = await asyncio.to_thread(self._database.records_after, last - 1, 1)
        except Refused as refused:
            if refused.code == "damaged":
                return False
            raise
        try:
            theirs = await self._jetstream.get_msg(JETSTREAM, last)
            return bool(ours) and Envelope.model_validate_json(theirs.data or b"").id == ours[0].envelope.id
        except (NotFoundError, ValueError):
            return False

    async def _publish_backlog(self) -> None:
        self._head = await asyncio.to_thread(self._read_head)
        self._report_lag()
        while records := await asyncio.to_thread(self._database.records_after, self._position, BATCH):
            await self._publish(records)

    async def _publish_as_committed(self) -> None:
        """Returns when the stream or the log is not where this relay left it, or when a stream is first needed."""
        while self._has_stream.is_set() or not self._needs_stream:
            try:
                async with asyncio.timeout(SHARED_IDLE_SECONDS if self._database.is_shared else IDLE_SECONDS):
                    await self._committed.wait()
            except TimeoutError:
                if await self._has_moved():
                    return
            self._committed.clear()
            records = [record for record in self._unpublished if record.envelope.seq > self._position]
            self._unpublished.clear()
            if self._position + len(records) < self._head:
                return
            await self._publish(records)

    async def _has_moved(self) -> bool:
        if self._position < self._head:
            return True
        if self._database.is_shared and await asyncio.to_thread(self._read_head) != self._position:
            return True
        if not self._has_stream.is_set():
            return False
        with cancellable():
            return (await self._jetstream.stream_info(JETSTREAM)).state.last_seq != self._position

    async def _publish(self, records: Sequence[Record]) -> None:
        if records:
            with cancellable():
                await (self._add_to_stream if self._has_stream.is_set() else self._deliver)(records)
            self._position = records[-1].envelope.seq
            self._report_lag()

    async def _add_to_stream(self, records: Sequence[Record]) -> None:
        """Only the last is acknowledged, since JetStream takes it only if it has all before it."""
        for record in records[:-1]:
            await self._connection.publish(_subject(record), record.body, headers=_headers(record))
        await self._jetstream.publish(_subject(last := records[-1]), last.body, headers=_headers(last))

    async def _deliver(self, records: Sequence[Record]) -> None:
        for record in records:
            await self._connection.publish(delivered_subject(_subject(record)), record.body, headers=_headers(record))

    def _read_head(self) -> int:
        with self._database.transaction(commit=False) as transaction:
            return transaction.head()

    def _report_lag(self) -> None:
        self._on_lag(max(self._head - self._position, 0))


def _subject(record: Record) -> str:
    return event_subject(record.envelope.session_id, record.worker, record.envelope.type)


def _headers(record: Record) -> dict[str, str]:
    return {
        "content-type": "application/json",
        "Nats-Expected-Last-Sequence": str(record.envelope.seq - 1),
        PREVIOUS_HEADER: str(record.previous),
    }
