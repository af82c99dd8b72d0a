"""Follows the log with no gap and no repeat. JetStream makes it prompt, and the store makes it whole."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope, event_subject
from wakeline.contracts.store import STALE_CURSOR, Page, ReadEvents
from wakeline.event_store.bus import Bus

QUIET_SECONDS = 1.0
"""After this long with nothing from the bus, ask the store whether that is true."""
BACKLOG = 1000
"""Messages held for a slow follower. It reads the ones that did not fit from the store."""


async def follow(
    bus: Bus, read: Callable[[ReadEvents], Awaitable[Page]], session_id: str | None, after: int
) -> AsyncGenerator[Envelope]:
    heard: asyncio.Queue[tuple[Envelope, int]] = asyncio.Queue(BACKLOG)

    def deliver(envelope: Envelope, previous_in_session: int) -> None:
        with suppress(asyncio.QueueFull):
            heard.put_nowait((envelope, previous_in_session if session_id else envelope.seq - 1))

    async def read_on(limit: int) -> Page:
        page = await read(ReadEvents(session_id=session_id, after=after, limit=limit))
        if page.head < after:
            raise Refused(STALE_CURSOR, f"the log has gone back from event {after} to {page.head}")
        return page

    async with bus.subscribe_to_events(event_subject(session_id or "*"), deliver):
        behind = True
        while True:
            while behind:
                page = await read_on(BACKLOG)
                for envelope in page.envelopes:
                    after = envelope.seq
                    yield envelope
                behind = page.more
            try:
                async with asyncio.timeout(QUIET_SECONDS):
                    envelope, previous = await heard.get()
            except TimeoutError:
                behind = bool((await read_on(1)).envelopes)
                continue
            if previous > after:
                behind = True
            elif envelope.seq > after:
                after = envelope.seq
                yield envelope
