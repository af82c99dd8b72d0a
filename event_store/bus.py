"""Typed requests, replies and broadcasts over one NATS connection, carried by FastStream."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from wakeline.contracts.base import Message, Refusal, Refused, Reply, Request, Unavailable
from wakeline.contracts.cuts import first_words
from wakeline.contracts.envelope import PREVIOUS_HEADER, Envelope, delivered_subject
from wakeline.contracts.store import Append
from wakeline.event_store.bus_options import BusOptions
from wakeline.event_store.imports import without_module
from wakeline.event_store.retry import retry

with without_module("aiohttp"):  # It is slow to import, and nats-py needs it only for ws:// URLs, which we refuse.
    import nats.errors
    from faststream.message import StreamMessage
    from faststream.nats import NatsBroker
    from faststream.security import BaseSecurity
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.js import JetStreamContext

logger = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1_000_000
CONNECT_SECONDS = 10
FLUSH_SECONDS = 2
RETRY_SECONDS = 0.05
QUEUE_GROUP = "wakeline"
REFUSED_HEADER = "Wakeline-Refused"
NOT_NOW = "not_now"
"""The code of a refusal that counts as no answer, so that the request is sent again."""
BARE_SUBJECTS = frozenset({Append.SUBJECT})
"""Requests that go straight through nats-py. FastStream would lower the store's throughput: see docs/performance.md."""

Asked = TypeVar("Asked", bound=Request[Any])
Body = TypeVar("Body", bound=Message)
Handler = Callable[[Asked], Awaitable[Message | bytes]]
"""Gives the reply, or its JSON."""
Handlers = Mapping[type[Request[Any]], Handler[Any]]
_JSON = {"content-type": "application/json"}


class Bus:
    def __init__(self, broker: NatsBroker, options: BusOptions) -> None:
        self._broker = broker
        self.options = options

    @classmethod
    @asynccontextmanager
    async def connect(cls, to: BusOptions | str, *, wait: bool = False) -> AsyncIterator["Bus"]:
        """Connect, and reconnect for as long as the bus is open. With `wait`, never give up on the first connection."""
        options = BusOptions((to,)) if isinstance(to, str) else to
        errors = _ConnectionErrors(options)
        broker = NatsBroker(
            options.servers,
            security=BaseSecurity(ssl_context=options.tls) if options.tls else None,
            inbox_prefix=options.inbox,
            logger=None,
            # Each subscriber's decoder validates straight from JSON, with no dict in between.
            apply_types=False,
            serializer=None,
            error_cb=errors.record,
            max_reconnect_attempts=-1,
            reconnect_time_wait=cast(int, 0.1),
            ping_interval=10,
            max_outstanding_pings=3,
            drain_timeout=1,
            graceful_timeout=None,
        )
        warning = asyncio.create_task(errors.warn_regularly())
        try:
            async with asyncio.timeout(None if wait else CONNECT_SECONDS):
                await broker.start()
        except (TimeoutError, OSError, nats.errors.Error) as error:
            raise Unavailable(str(errors)) from error
        finally:
            warning.cancel()
        connection = broker.connection
        try:
            yield cls(broker, options)
        finally:
            with suppress(nats.errors.Error, OSError):
                await broker.stop()
            with suppress(nats.errors.Error, OSError):
                await connection.close()

    @property
    def connection(self) -> Client:
        return self._broker.connection

    @property
    def jetstream(self) -> JetStreamContext:
        return self.connection.jetstream(timeout=2)

    async def ask(self, request: Request[Reply], *, timeout: float = 60, retry_seconds: float = 0) -> Reply:
        """Send a request, and again for `retry_seconds` while nobody answers. Raises `Refused` or `Unavailable`."""
        send = partial(self._send, request.subject, _encode(request), timeout)
        body = await retry(send, on=Unavailable, wait=RETRY_SECONDS, seconds=retry_seconds)
        return cast(Reply, _decode(request.REPLY, body))

    async def _send(self, subject: str, payload: bytes, timeout: float) -> bytes:
        try:
            with cancellable():
                if subject in BARE_SUBJECTS:
                    reply = await self.connection.request(subject, payload, timeout=timeout)
                else:
                    reply = (await self._broker.request(payload, subject, _JSON, timeout=timeout)).raw_message
        except nats.errors.Error as error:
            raise Unavailable(f"nothing answers at {subject}") from error
        if reply.headers and REFUSED_HEADER in reply.headers:
            refusal = _decode(Refusal, reply.data)
            raise Unavailable(refusal.detail) if refusal.code == NOT_NOW else Refused(refusal.code, refusal.detail)
        return reply.data

    def serve(self, kind: type[Asked], handler: Handler[Asked], **address: str) -> AbstractAsyncContextManager[None]:
        """Answer requests of one kind, concurrently. `address` fills the `{field}` parts of its subject."""
        return self.serve_together({kind: handler}, **address)

    @asynccontextmanager
    async def serve_together(self, handlers: Handlers, **address: str) -> AsyncIterator[None]:
        """For kinds that share a subject. A request is of the first kind that it is valid as."""
        (subject,) = {kind.SUBJECT.format(**address) for kind in handlers}
        answering: set[asyncio.Task[None]] = set()

        # Not FastStream's `max_workers`: it neither waits for cancelled handlers nor lets their clean-up await.
        def start_answer(request: Request[Any] | Refusal, message: Msg) -> None:
            task = asyncio.create_task(self._answer(handlers, request, message))
            answering.add(task)
            task.add_done_callback(answering.discard)

        subscribe = self._bare_subscriber if subject in BARE_SUBJECTS else self._subscriber
        try:
            async with subscribe(subject, partial(_decode_request, handlers), start_answer, QUEUE_GROUP):
                # If NATS restarts now, its answer is lost, but the client subscribes again by itself.
                with cancellable(), suppress(nats.errors.FlushTimeoutError):
                    await self.connection.flush(FLUSH_SECONDS)
                yield
        finally:
            for task in answering:
                task.cancel()
            await asyncio.gather(*answering, return_exceptions=True)

    async def _answer(self, handlers: Handlers, request: Request[Any] | Refusal, message: Msg) -> None:
        reply: Message | bytes = request
        try:
            if not isinstance(request, Refusal):
                reply = _encode(await handlers[type(request)](request))
        except Exception as error:
            if not isinstance(error, Refused | ValidationError):
                logger.exception("failed to answer %s", message.subject)
            reply = _refusal(error)
        headers = {REFUSED_HEADER: "1"} if isinstance(reply, Refusal) else {}
        with suppress(nats.errors.Error):
            if message.subject in BARE_SUBJECTS:
                await self.connection.publish(message.reply, _encode(reply), headers=headers or None)
            else:
                await self._broker.publish(_encode(reply), message.reply, _JSON | headers)

    async def publish(self, subject: str, message: Message) -> None:
        """Send to those who subscribe now. Nothing is stored, and nothing is sent again."""
        with cancellable(), suppress(nats.errors.Error):
            await self._broker.publish(_encode(message), subject, _JSON)

    def subscribe(
        self, subject: str, kind: type[Body], deliver: Callable[[Body], None]
    ) -> AbstractAsyncContextManager[None]:
        """Deliver the messages at `subject` in order. One that is not a valid `kind` is dropped."""
        return self._subscriber(subject, partial(_decode, kind), lambda body, _: deliver(body))

    def subscribe_to_events(
        self, subject: str, deliver: Callable[[Envelope, int], None]
    ) -> AbstractAsyncContextManager[None]:
        """Deliver each event that is relayed, with its `PREVIOUS_HEADER`. `Log.follow` repairs what is missed."""
        return self._subscriber(
            delivered_subject(subject),
            partial(_decode, Envelope),
            lambda envelope, message: deliver(envelope, int((message.headers or {})[PREVIOUS_HEADER])),
        )

    @asynccontextmanager
    async def _subscriber(
        self, subject: str, decode: Callable[[bytes], Body], handle: Callable[[Body, Msg], None], queue: str = ""
    ) -> AsyncIterator[None]:
        """FastStream drops a message whose decoder or handler raises, and goes on with the next."""

        async def decoder(message: StreamMessage[Msg]) -> tuple[Body, Msg]:
            return decode(message.body), message.raw_message

        async def handler(received: tuple[Body, Msg]) -> None:
            handle(*received)

        subscriber = self._broker.subscriber(subject, queue, decoder=decoder, no_reply=True, persistent=False)
        subscriber(handler)
        try:
            with cancellable():
                await subscriber.start()
            yield
        finally:
            with cancellable(), suppress(nats.errors.Error):
                await subscriber.stop()

    @asynccontextmanager
    async def _bare_subscriber(
        self, subject: str, decode: Callable[[bytes], Body], handle: Callable[[Body, Msg], None], queue: str
    ) -> AsyncIterator[None]:
        async def handler(message: Msg) -> None:
            handle(decode(message.data), message)

        subscription = await self.connection.subscribe(subject, queue, handler)
        try:
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()


class _ConnectionErrors:
    """Why there is no connection. nats-py tries again after any error, and tells only a callback."""

    def __init__(self, options: BusOptions) -> None:
        self._hosts = options.hosts
        self._cause = ""

    def __str__(self) -> str:
        return f"NATS does not answer at {self._hosts}{self._cause}"

    async def record(self, error: Exception) -> None:
        logger.debug("NATS connection: %r", error)
        if isinstance(error, ssl.SSLError | nats.errors.Error):
            self._cause = f": {str(error).removeprefix('nats: ')}"
        # A cancellation that comes with a refused connection is swallowed, and nats-py would try again for ever.
        if isinstance(error, OSError) and (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError

    async def warn_regularly(self) -> None:
        while True:
            await asyncio.sleep(CONNECT_SECONDS + 1)
            logger.warning("%s; still waiting", self)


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


def _decode(kind: type[Body], payload: bytes) -> Body:
    try:
        return kind.model_validate_json(payload)
    except ValidationError:  # The sender may be of a newer release. "ignore" also empties models that keep extra keys.
        return kind.model_validate_json(payload, extra="ignore")


def _decode_request(handlers: Handlers, payload: bytes) -> Request[Any] | Refusal:
    errors = []
    for kind in handlers:
        try:
            return _decode(kind, payload)
        except ValidationError as error:
            errors.append(error)
    return _refusal(errors[0])


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, Refused):
        return Refusal(code=error.code, detail=error.detail)
    if isinstance(error, ValidationError):
        return Refusal(code="invalid", detail=first_words(str(error), 2000))
    return Refusal(code="internal", detail=first_words(f"{type(error).__name__}: {error}", 2000))
