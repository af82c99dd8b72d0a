"""The WebSocket feed of stored events.

One task follows the log for all clients, and keeps the latest events, serialised once. It never waits for a client:
each goes through them at its own pace, and reads older events from the store. A client that asks for live frames gets
them while no event is waiting for it.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass

from starlette.websockets import WebSocket, WebSocketDisconnect

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.gateway import FEED_PROTOCOL, LOG_ID_HEADER, TOO_SLOW, Cursor, Dropped, FeedQuery, Heartbeat
from wakeline.contracts.integrity import ERASING
from wakeline.contracts.live import LiveFrame, live_subject
from wakeline.contracts.store import STALE_CURSOR, Page, ReadEvents
from wakeline.event_store.client import Log

logger = logging.getLogger(__name__)

POLICY_VIOLATION = 1008
TRY_AGAIN_LATER = 1013
Wait = Callable[[], Coroutine[None, None, None]]
Send = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class FeedLimits:
    events: int = 2000
    characters: int = 8_000_000
    stall_seconds: float = 2
    live_frames: int = 100
    """How many live frames may wait for one client. Each is the latest of its agent."""


@dataclass(frozen=True)
class SerialisedEvent:
    session_id: str
    type: str
    text: str


class Hub:
    """Serves the feed's clients. It follows the log only while there are any."""

    def __init__(self, log: Log, limits: FeedLimits) -> None:
        self._log = log
        self._limits = limits
        self._window: RecentEvents | None = None

    async def serve(self, query: FeedQuery, send: Send) -> int:
        """Send events until cancelled. Returns only for a client that is too slow, with its position."""
        async with self._subscribed() as window:
            reader = Subscriber(self._log, window, query, send, self._limits)
            subject = live_subject(query.session_id or "*")
            async with (
                self._log.bus.subscribe(subject, LiveFrame, reader.offer) if query.live else nullcontext(),
                asyncio.TaskGroup() as tasks,
            ):
                reading = tasks.create_task(reader.run())
                await reader.until_too_slow()
                reading.cancel()
        return reader.position

    @asynccontextmanager
    async def _subscribed(self) -> AsyncIterator["RecentEvents"]:
        if self._window is None or not self._window.readers or self._window.filling.done():
            self._window = RecentEvents(self._log, self._limits)
        window = self._window
        window.readers += 1
        try:
            yield window
        finally:
            window.readers -= 1
            if not window.readers:
                window.filling.cancel()
                await asyncio.wait([window.filling])


class RecentEvents:
    def __init__(self, log: Log, limits: FeedLimits) -> None:
        self.head = 0
        self.frames: OrderedDict[int, SerialisedEvent] = OrderedDict()
        self.readers = 0
        self._limits = limits
        self._characters = 0
        self._moved = asyncio.Event()
        self.filling = asyncio.create_task(self._fill(log))
        self.filling.add_done_callback(lambda _: self.wake())

    async def moved(self) -> None:
        """Raises what stopped the follower, so that no client waits on a dead one."""
        if not self.filling.done():
            await self._moved.wait()
        if self.filling.done():
            self.filling.result()

    def wake(self) -> None:
        self._moved.set()
        self._moved.clear()

    async def _fill(self, log: Log) -> None:
        self._move_to(await log.head())
        async with aclosing(log.follow(after=self.head)) as envelopes:
            async for envelope in envelopes:
                if envelope.type in ERASING:
                    self.frames.clear()
                    self._characters = 0
                frame = SerialisedEvent(envelope.session_id, envelope.type, envelope.model_dump_json())
                self.frames[envelope.seq] = frame
                self._characters += len(frame.text)
                while len(self.frames) > self._limits.events or self._characters > self._limits.characters:
                    self._characters -= len(self.frames.popitem(last=False)[1].text)
                self._move_to(envelope.seq)

    def _move_to(self, head: int) -> None:
        self.head = head
        self.wake()


class Subscriber:
    def __init__(self, log: Log, window: RecentEvents, query: FeedQuery, send: Send, limits: FeedLimits) -> None:
        self.position = query.after
        """The client has been sent all that it asked for, up to here."""
        self._log = log
        self._window = window
        self._query = query
        self._send = send
        self._limits = limits
        self._live: dict[tuple[str, str], LiveFrame] = {}
        self._has_caught_up = False
        self._sending: str | None = None
        self._last_sent = asyncio.get_running_loop().time()

    async def run(self) -> None:
        while True:
            if frame := self._window.frames.get(self.position + 1):
                self._has_caught_up = True
                await self._deliver(self.position + 1, frame.text if self._wants(frame) else None)
            elif self.position < self._window.head:
                await self._read_store()
            elif self._is_heartbeat_due():
                await self._deliver(self.position, Heartbeat(seq=self.position).model_dump_json())
            elif self._live:
                await self._write(self._take_live().model_dump_json())
                await asyncio.sleep(0)
            else:
                await self._wait()

    def offer(self, frame: LiveFrame) -> None:
        """Queues a live frame in place of its agent's unsent one, so that nothing piles up for a slow client."""
        self._live[frame.session_id, frame.agent_id] = frame
        if len(self._live) > self._limits.live_frames:
            self._take_live()
        self._window.wake()

    async def until_too_slow(self) -> None:
        """Returns once a client that had caught up has stopped reading, and its next event has left the window."""
        while True:
            sending = self._sending
            await asyncio.sleep(self._limits.stall_seconds)
            stalled = sending is not None and sending is self._sending
            left_behind = self.position < self._window.head and self.position + 1 not in self._window.frames
            if self._has_caught_up and stalled and left_behind:
                return

    def _wants(self, frame: SerialisedEvent) -> bool:
        types = self._query.event_types
        return self._query.session_id in (None, frame.session_id) and (not types or frame.type in types)

    def _take_live(self) -> LiveFrame:
        return self._live.pop(next(iter(self._live)))

    def _is_heartbeat_due(self) -> bool:
        beat = self._query.heartbeat
        return beat is not None and asyncio.get_running_loop().time() >= self._last_sent + beat

    async def _read_store(self) -> None:
        query = self._query
        page = await self._log.page(
            ReadEvents(after=self.position, session_id=query.session_id, types=query.event_types)
        )
        for envelope in page.envelopes:
            await self._deliver(envelope.seq, envelope.model_dump_json())
        if not page.more:
            self.position = max(self.position, page.head)

    async def _wait(self) -> None:
        beat = self._query.heartbeat
        try:
            async with asyncio.timeout_at(None if beat is None else self._last_sent + beat) as quiet:
                await self._window.moved()
        except TimeoutError:
            if not quiet.expired():
                raise

    async def _deliver(self, seq: int, text: str | None) -> None:
        if text is None:
            self.position = seq
            return
        await self._write(text)
        self.position, self._last_sent = seq, asyncio.get_running_loop().time()
        # A send that does not block never yields, and the store may share this event loop.
        await asyncio.sleep(0)

    async def _write(self, text: str) -> None:
        self._sending = text
        await self._send(text)
        self._sending = None


async def check_cursor(log: Log, cursor: Cursor, page: Page | None = None) -> Page:
    """Refuses a position from before the log was restored. Gives a page that has the log's head and identity.

    With a `page` that was just read, the store is asked again only for the event that `after_id` names.
    """
    if page is None or cursor.after_id:
        after = cursor.after or 0
        page = await log.page(ReadEvents(after=max(after - 1, 0), until=after, limit=1 if cursor.after_id else 0))
    if fault := _cursor_fault(cursor, page):
        raise Refused(STALE_CURSOR, f"{fault}; if the store was restored from a backup, read it again from the start")
    return page


def _cursor_fault(cursor: Cursor, page: Page) -> str | None:
    """`page` holds the event at the cursor, if the cursor names one."""
    if cursor.log_id not in (None, page.log_id):
        return f"this log's id is now {page.log_id}"
    if (cursor.after or 0) > page.head:
        return f"the log ends at event {page.head}, before {cursor.after}"
    if cursor.after_id and [each.id for each in page.envelopes] != [cursor.after_id]:
        return f"event {cursor.after or 0} is not the one that after_id names"
    return None


async def serve_feed(hub: Hub, query: FeedQuery, log_id: str, socket: WebSocket, until_revoked: Wait) -> None:
    protocol = FEED_PROTOCOL if FEED_PROTOCOL in socket.scope["subprotocols"] else None
    await socket.accept(protocol, [(LOG_ID_HEADER.encode(), log_id.encode())])
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send(hub, query, socket, until_revoked))
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


async def _send(hub: Hub, query: FeedQuery, socket: WebSocket, until_revoked: Wait) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            serving, revoked = tasks.create_task(hub.serve(query, socket.send_text)), tasks.create_task(until_revoked())
            await asyncio.wait((serving, revoked), return_when=asyncio.FIRST_COMPLETED)
            serving.cancel()
            revoked.cancel()
        if serving.cancelled():
            await socket.close(POLICY_VIOLATION, "the token was revoked")
        else:
            await socket.close(TOO_SLOW, Dropped(after=serving.result()).model_dump_json())
    except* WebSocketDisconnect:
        pass
    except* (Unavailable, Refused) as lost:
        logger.warning("the feed lost the store: %s", lost.exceptions[0])
        with suppress(WebSocketDisconnect):
            await socket.close(TRY_AGAIN_LATER, "the store cannot be read")
