"""Typed request and reply, and ordered delivery of stored events, over one NATS connection."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar, cast

import nats.errors
from faststream import AckPolicy
from faststream.nats import JStream, NatsBroker, NatsMessage
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import DeliverPolicy
from pydantic import ValidationError

from wakeline.contracts.base import Message, Refusal, Refused, Reply, Request
from wakeline.contracts.envelope import JETSTREAM

logger = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1_000_000
REFUSED_HEADER = "Wakeline-Refused"
Asked = TypeVar("Asked", bound=Request[Any])
Heard = TypeVar("Heard", bound=Message)
Handler = Callable[[Asked], Awaitable[Message | bytes]]
"""Gives the reply, or its JSON."""


class Unavailable(Exception):
    """Nobody answered a request."""


class Bus:
    def __init__(self, broker: NatsBroker) -> None:
        self._broker = broker

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str) -> AsyncIterator["Bus"]:
        """Connect, with any credentials in the URL, and reconnect for as long as the bus is open."""
        broker = NatsBroker(
            url,
            logger=None,
            apply_types=False,
            error_cb=_note_connection_error,
            max_reconnect_attempts=-1,
            reconnect_time_wait=cast(int, 0.1),
            drain_timeout=1,
            graceful_timeout=1,
        )
        try:
            async with asyncio.timeout(10):
                await broker.start()
        except (TimeoutError, OSError, nats.errors.Error) as error:
            raise Unavailable(f"NATS does not answer at {url.rpartition('@')[2]}") from error
        connection = broker.connection
        try:
            yield cls(broker)
        finally:
            with suppress(nats.errors.Error, OSError):
                await broker.stop()
            with suppress(nats.errors.Error, OSError):
                await connection.close()

    @property
    def jetstream(self) -> JetStreamContext:
        return self._broker.connection.jetstream(timeout=2)

    async def ask(self, request: Request[Reply], *, timeout: float = 60, patience: float = 0) -> Reply:
        """Send a request, and again while nobody answers for `patience` seconds. Raises `Refused` or `Unavailable`."""
        payload = _encode(request)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        while True:
            try:
                with cancellable():
                    reply = await self._broker.connection.request(request.subject, payload, timeout=timeout)
                break
            except nats.errors.Error as error:
                if loop.time() >= deadline:
                    raise Unavailable(f"nothing answers at {request.subject}") from error
                await asyncio.sleep(0.05)
        if reply.headers and REFUSED_HEADER in reply.headers:
            refusal = Refusal.model_validate_json(reply.data)
            raise Refused(refusal.code, refusal.detail)
        return cast(Reply, request.REPLY.model_validate_json(reply.data))

    @asynccontextmanager
    async def serve(self, kind: type[Asked], handler: Handler[Asked], **address: str) -> AsyncIterator[None]:
        """Answer requests of one kind, concurrently. `address` fills the `{field}` parts of its subject."""
        answering: set[asyncio.Task[None]] = set()

        async def start_answer(message: Msg) -> None:
            task = asyncio.create_task(self._answer(kind, handler, message))
            answering.add(task)
            task.add_done_callback(answering.discard)

        connection = self._broker.connection
        subscription = await connection.subscribe(kind.SUBJECT.format(**address), queue="wakeline", cb=start_answer)
        try:
            with cancellable():
                await connection.flush()
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
            for task in answering:
                task.cancel()
            await asyncio.gather(*answering, return_exceptions=True)

    async def _answer(self, kind: type[Asked], handler: Handler[Asked], message: Msg) -> None:
        headers: dict[str, str] | None = {REFUSED_HEADER: "1"}
        try:
            payload, headers = _encode(await handler(kind.model_validate_json(message.data))), None
        except Refused as refused:
            payload = _encode(Refusal(code=refused.code, detail=refused.detail))
        except ValidationError as error:
            payload = _encode(Refusal(code="invalid", detail=str(error)[:2000]))
        except Exception as error:
            logger.exception("failed to answer %s", message.subject)
            payload = _encode(Refusal(code="internal", detail=f"{type(error).__name__}: {error}"[:2000]))
        with suppress(nats.errors.Error):
            await self._broker.connection.publish(message.reply, payload, headers=headers)

    async def announce(self, subject: str, message: Message) -> None:
        """Publish to whoever hears it now. Nothing is stored, and nothing is sent again."""
        with suppress(nats.errors.Error):
            await self._broker.connection.publish(subject, _encode(message))

    @asynccontextmanager
    async def overhear(self, subject: str, kind: type[Heard], deliver: Callable[[Heard], None]) -> AsyncIterator[None]:
        async def hear(message: Msg) -> None:
            deliver(kind.model_validate_json(message.data))

        subscription = await self._broker.connection.subscribe(subject, cb=hear)
        try:
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    @asynccontextmanager
    async def listen(self, subject: str, deliver: Callable[[bytes, dict[str, str]], None]) -> AsyncIterator[None]:
        """Pass on the stored events that JetStream gets from now on. `feed.follow` repairs what this misses."""
        subscriber = self._broker.subscriber(
            subject,
            stream=JStream(JETSTREAM, declare=False),
            ordered_consumer=True,
            deliver_policy=DeliverPolicy.NEW,
            ack_policy=AckPolicy.MANUAL,
            no_reply=True,
            decoder=_undecoded,
            persistent=False,
        )

        @subscriber
        async def hear(message: NatsMessage) -> None:
            deliver(message.body, message.headers)

        try:
            with cancellable():
                await subscriber.start()
            yield
        finally:
            with cancellable(), suppress(nats.errors.Error):
                await subscriber.stop()


@contextmanager
def cancellable() -> Iterator[None]:
    """nats-py waits with `wait_for`, which on Python 3.11 swallows a cancellation that comes with the reply."""
    task = asyncio.current_task()
    assert task is not None
    cancellations = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError


def _encode(message: Message | bytes) -> bytes:
    payload = message if isinstance(message, bytes) else message.model_dump_json().encode()
    if len(payload) > MAX_MESSAGE_BYTES:
        raise Refused("too_large", f"a message of {len(payload):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}")
    return payload


async def _undecoded(message: Any) -> Any:
    return message


async def _note_connection_error(error: Exception) -> None:
    logger.debug("NATS connection: %r", error)
