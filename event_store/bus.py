"""Typed request and reply, and ordered delivery of stored events, over one NATS connection."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar, cast

import nats.errors
from faststream.nats import NatsBroker, NatsMessage
from faststream.security import BaseSecurity
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from pydantic import ValidationError

from wakeline.contracts.base import Message, Refusal, Refused, Reply, Request, Unavailable
from wakeline.event_store.bus_options import BusOptions
from wakeline.event_store.retry import retry

logger = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1_000_000
CONNECT_SECONDS = 10
REFUSED_HEADER = "Wakeline-Refused"
NOT_NOW = "not_now"
"""The code of a refusal that counts as no answer, so that a patient asker sends its request again."""
Asked = TypeVar("Asked", bound=Request[Any])
Heard = TypeVar("Heard", bound=Message)
Handler = Callable[[Asked], Awaitable[Message | bytes]]
"""Gives the reply, or its JSON."""
Handlers = Mapping[type[Request[Any]], Handler[Any]]


class Bus:
    def __init__(self, broker: NatsBroker, options: BusOptions) -> None:
        self._broker = broker
        self.options = options

    @classmethod
    @asynccontextmanager
    async def connect(cls, to: BusOptions | str, *, wait: bool = False) -> AsyncIterator["Bus"]:
        """Connect, and reconnect for as long as the bus is open. With `wait`, never give up on the first connection."""
        options = BusOptions((to,)) if isinstance(to, str) else to
        trouble = _Trouble(options)
        broker = NatsBroker(
            options.servers,
            security=BaseSecurity(ssl_context=options.tls) if options.tls else None,
            inbox_prefix=options.inbox,
            logger=None,
            apply_types=False,
            error_cb=trouble.note,
            max_reconnect_attempts=-1,
            reconnect_time_wait=cast(int, 0.1),
            ping_interval=10,
            max_outstanding_pings=3,
            drain_timeout=1,
            graceful_timeout=1,
        )
        complaining = asyncio.create_task(trouble.complain())
        try:
            async with asyncio.timeout(None if wait else CONNECT_SECONDS):
                await broker.start()
        except (TimeoutError, OSError, nats.errors.Error) as error:
            raise Unavailable(str(trouble)) from error
        finally:
            complaining.cancel()
        connection = broker.connection
        try:
            yield cls(broker, options)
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
        body = await retry(
            lambda: self._ask_once(request, payload, timeout), on=Unavailable, wait=0.05, seconds=patience
        )
        return cast(Reply, request.REPLY.model_validate_json(body))

    async def _ask_once(self, request: Request[Any], payload: bytes, timeout: float) -> bytes:
        try:
            with cancellable():
                reply = await self._broker.connection.request(request.subject, payload, timeout=timeout)
        except nats.errors.Error as error:
            raise Unavailable(f"nothing answers at {request.subject}") from error
        if reply.headers and REFUSED_HEADER in reply.headers:
            refusal = Refusal.model_validate_json(reply.data)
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

        async def start_answer(message: Msg) -> None:
            task = asyncio.create_task(self._answer(handlers, message))
            answering.add(task)
            task.add_done_callback(answering.discard)

        connection = self._broker.connection
        subscription = await connection.subscribe(subject, queue="wakeline", cb=start_answer)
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

    async def _answer(self, handlers: Handlers, message: Msg) -> None:
        headers: dict[str, str] | None = {REFUSED_HEADER: "1"}
        try:
            request = _decode(message.data, *handlers)
            payload, headers = _encode(await handlers[type(request)](request)), None
        except Refused as refused:
            payload = _encode(Refusal(code=refused.code, detail=refused.detail))
        except ValidationError as error:
            payload = _encode(Refusal(code="invalid", detail=str(error)[:2000]))
        except Exception as error:
            logger.exception("failed to answer %s", message.subject)
            payload = _encode(Refusal(code="internal", detail=f"{type(error).__name__}: {error}"[:2000]))
        with suppress(nats.errors.Error):
            await self._broker.connection.publish(message.reply, payload, headers=headers)

    async def publish(self, subject: str, payload: bytes, headers: dict[str, str]) -> None:
        await self._broker.connection.publish(subject, payload, headers=headers)

    async def announce(self, subject: str, message: Message) -> None:
        """Publish to whoever hears it now. Nothing is stored, and nothing is sent again."""
        with cancellable(), suppress(nats.errors.Error):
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
        subscriber = self._broker.subscriber(delivered(subject), no_reply=True, decoder=_undecoded, persistent=False)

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


class _Trouble:
    """Why there is no connection. nats-py tries again after any error, and tells only a callback."""

    def __init__(self, options: BusOptions) -> None:
        self._hosts = options.hosts
        self._cause = ""

    def __str__(self) -> str:
        return f"NATS does not answer at {self._hosts}{self._cause}"

    async def note(self, error: Exception) -> None:
        logger.debug("NATS connection: %r", error)
        if isinstance(error, ssl.SSLError | nats.errors.Error):
            self._cause = f": {str(error).removeprefix('nats: ')}"
        # A cancellation that comes with a refused connection is swallowed, and nats-py would try again for ever.
        if isinstance(error, OSError) and (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError

    async def complain(self) -> None:
        while True:
            await asyncio.sleep(CONNECT_SECONDS + 1)
            logger.warning("%s; still waiting", self)


def delivered(subject: str) -> str:
    """Where JetStream publishes an event again once it has taken it. Hearing that needs no right to use JetStream."""
    return subject.replace("wakeline.events.", "wakeline.delivered.", 1)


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


def _decode(payload: bytes, *kinds: type[Request[Any]]) -> Request[Any]:
    errors = []
    for kind in kinds:
        try:
            return kind.model_validate_json(payload)
        except ValidationError as error:
            errors.append(error)
    raise errors[0]


async def _undecoded(message: Any) -> Any:
    return message
