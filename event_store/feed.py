"""Follows the log with no gap and no repeat. JetStream makes it prompt, and the store makes it whole."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress

import nats.errors

from wakeline.contracts.envelope import PREVIOUS_HEADER, Envelope, event_subject
from wakeline.contracts.store import Page, ReadEvents
from wakeline.event_store.bus import Bus

logger = logging.getLogger(__name__)

QUIET_SECONDS = 1.0
"""After this long with nothing from the bus, ask the store whether that is true."""
BACKLOG = 1000
"""Messages held for a slow follower. It reads the ones that did not fit from the store."""


async def follow(
    bus: Bus, read: Callable[[ReadEvents], Awaitable[Page]], session_id: str | None, after: int
) -> AsyncGenerator[Envelope]:
    heard: asyncio.Queue[tuple[bytes, dict[str, str]]] = asyncio.Queue(BACKLOG)

    def deliver(body: bytes, headers: dict[str, str]) -> None:
        with suppress(asyncio.QueueFull):
            heard.put_nowait((body, headers))

    async with AsyncExitStack() as listening:

        async def listen_afresh() -> None:
            await listening.aclose()
            try:
                await listening.enter_async_context(bus.listen(event_subject(session_id or "*"), deliver))
            except nats.errors.Error as error:
                logger.info("JetStream is not delivering (%r); reading from the store", error)

        await listen_afresh()
        behind = True
        while True:
            while behind:
                page = await read(ReadEvents(session_id=session_id, after=after))
                for envelope in page.envelopes:
                    after = envelope.seq
                    yield envelope
                behind = page.more
            try:
                async with asyncio.timeout(QUIET_SECONDS):
                    body, headers = await heard.get()
            except TimeoutError:
                behind = bool((await read(ReadEvents(session_id=session_id, after=after, limit=1))).envelopes)
                if behind and heard.empty():
                    await listen_afresh()  # A restart of NATS loses the consumer without a word.
                continue
            envelope = Envelope.model_validate_json(body)
            previous = int(headers[PREVIOUS_HEADER]) if session_id else envelope.seq - 1
            if previous > after:
                behind = True
            elif envelope.seq > after:
                after = envelope.seq
                yield envelope
