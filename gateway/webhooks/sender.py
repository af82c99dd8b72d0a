"""Sends each receiver its messages, one at a time and in the log's order.

Every process that runs sessions does this. Each try is recorded first, at the version of the receiver's stream that it
was decided on, so only one of them makes it.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from itertools import count

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.webhooks import WebhookAbandoned, WebhookCaughtUp, WebhookEvent, WebhookFailed, WebhookTried
from wakeline.event_store.client import Log
from wakeline.gateway.webhooks import news, schedule
from wakeline.gateway.webhooks.messages import Body
from wakeline.gateway.webhooks.posting import post
from wakeline.gateway.webhooks.schedule import Failure
from wakeline.gateway.webhooks.settings import Webhook

logger = logging.getLogger(__name__)

SOURCE = "gateway"
POLL_SECONDS = 1.0
"""News is sent as it comes. This is how often it looks for a try that has become due, or for news that it missed."""
OPENING_SECONDS = CLOSING_SECONDS = 5
"""The most that webhooks may hold up a process at each end."""
RECORDING_SECONDS = 1
PAGE = 50


@asynccontextmanager
async def serve_webhooks(log: Log, webhooks: Sequence[Webhook]) -> AsyncIterator[None]:
    senders = [Sender(log, webhook) for webhook in webhooks]
    # Before this process starts any session. A gateway must also start while the store is away.
    with suppress(TimeoutError, Refused, Unavailable):
        async with asyncio.timeout(OPENING_SECONDS):
            for sender in senders:
                await sender.latest()
    tasks = [asyncio.create_task(sender.run()) for sender in senders]
    try:
        yield
    finally:
        for sender in senders:
            sender.close()
        try:
            await asyncio.wait(tasks, timeout=CLOSING_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


class Sender:
    def __init__(self, log: Log, webhook: Webhook) -> None:
        self._log = log
        self._webhook = webhook
        self._wake = asyncio.Event()
        self._is_closing = False

    def close(self) -> None:
        self._is_closing = True
        self._wake.set()

    async def latest(self) -> Envelope:
        """The receiver's latest event. A new receiver starts at the log's end."""
        request = ReadEvents(session_id=self._webhook.id, newest_first=True, limit=1)
        while not (page := await self._log.page(request)).envelopes:
            await self._record(WebhookCaughtUp(position=page.head), 0)
        return page.envelopes[0]

    async def run(self) -> None:
        async with self._log.signalling(self._wake, news.TYPES):
            await self._send_until_closed()

    async def _send_until_closed(self) -> None:
        """Whatever the backoff, it tries as the process starts and as it ends."""
        for turn in count():
            self._wake.clear()
            is_last_chance = self._is_closing
            try:
                latest = await self._send_what_is_due(skips_backoff=is_last_chance or turn == 0)
            except Exception:  # Nothing here may stop a session, or silence the receiver for good.
                logger.exception("%s goes on after an error", self._webhook.id)
                latest = None
            if not is_last_chance:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), POLL_SECONDS)
            elif isinstance(latest, WebhookTried):  # The other process may end before it comes to our messages.
                await asyncio.sleep(POLL_SECONDS / 10)
            else:
                return

    async def _send_what_is_due(self, *, skips_backoff: bool) -> WebhookEvent | None:
        """Gives the receiver's latest event, once there is nothing to do but wait."""
        while isinstance(latest := (recorded := await self.latest()).event, WebhookEvent):
            due = schedule.next_try(latest, recorded.time, skips_backoff=skips_backoff)
            if schedule.is_gone(latest) or (due and due > datetime.now(UTC)):
                return latest
            page = await self._log.page(ReadEvents(after=latest.position, types=news.TYPES, limit=PAGE))
            if not page.envelopes:
                return None
            done = await self._take_next(page.envelopes, latest, recorded.stream_version)
            if isinstance(done, WebhookFailed):
                return done
        return None

    async def _take_next(self, unread: Sequence[Envelope], latest: WebhookEvent, version: int) -> WebhookEvent | None:
        """Deals with the first of these that is news. None if another process was first."""
        for envelope in unread:
            try:
                body = await news.message_about(self._log, envelope)
            except (Refused, ValueError, LookupError) as error:
                if isinstance(error, Refused) and error.code == "storage":
                    raise  # That may pass.
                cause = error.detail if isinstance(error, Refused) else type(error).__name__
                unreadable = WebhookAbandoned(position=envelope.seq, error=f"its event cannot be read: {cause}")
                return await self._record(unreadable, version)
            if body and body.type in self._webhook.events:
                attempt = schedule.attempt(latest, envelope.seq, datetime.now(UTC) - envelope.time)
                if isinstance(recorded := await self._record(attempt, version), WebhookTried):
                    return await self._send(f"msg_{envelope.id}", body, recorded, version + 1)
                return recorded
        return await self._record(WebhookCaughtUp(position=unread[-1].seq), version)

    async def _send(self, message_id: str, body: Body, tried: WebhookTried, version: int) -> WebhookEvent | None:
        try:
            failure = await post(self._webhook, message_id, body.model_dump_json().encode())
        except asyncio.CancelledError:
            # Otherwise the next process would have to wait until this try is overdue.
            cut_short = schedule.result(tried, Failure("no answer before the command ended"))
            with suppress(TimeoutError, Refused, Unavailable):
                await asyncio.wait_for(self._record(cut_short, version), RECORDING_SECONDS)
            raise
        return await self._record(schedule.result(tried, failure), version)

    async def _record(self, event: WebhookEvent, version: int) -> WebhookEvent | None:
        """None if another process has recorded something since `version`."""
        name = self._webhook.id
        if not await self._log.try_append(name, SOURCE, [event], expected={f"{name}/{event.stream}": version}):
            return None
        if isinstance(event, WebhookFailed | WebhookAbandoned):
            logger.warning("%s: %s: %s", name, event.WIRE, event.error)
        return event
