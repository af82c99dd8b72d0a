"""How the client talks to a gateway: HTTP with retries, pages of events, and a feed that reconnects."""

import asyncio
import ssl
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self

import httpx
from pydantic import TypeAdapter, ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Message, Refused, Reply
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.live import LiveFrame
from wakeline.event_store.retry import Result, TryAgain, retry

RETRY_SECONDS = 0.1
REPLY_SECONDS = 200
MAX_FRAME_BYTES = 2**21
NO_TIMEOUT = httpx.Timeout(None, connect=5)
"""For work that grows with the store. The gateway has its own limit."""


class Unreachable(Exception):
    pass


class Transport:
    def __init__(self, http: httpx.AsyncClient, patience: float) -> None:
        self._http = http
        self._patience = patience

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str, token: str, *, patience: float = 30) -> AsyncIterator[Self]:
        """`patience` is how many seconds a gateway may be away, as when it restarts. Proxy variables are ignored."""
        async with httpx.AsyncClient(
            base_url=url.rstrip("/") + api.API,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(REPLY_SECONDS, connect=5),
            trust_env=False,
            # Loading the certificates is slow, and plain HTTP has no use for them. The empty context trusts nobody.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.startswith("http:") else True,
        ) as http:
            yield cls(http, patience)

    async def events(
        self, *, session_id: str | None = None, after: int = 0, types: Sequence[str] = (), log_id: str | None = None
    ) -> AsyncGenerator[Envelope]:
        """The events that are stored now."""
        cursor: int | None = after
        while cursor is not None:
            query = _filter(session_id, types, after=cursor, log_id=log_id)
            page = await self._send("GET", "events", api.EventPage, params=query)
            for envelope in page.events:
                yield envelope
            cursor, log_id = page.next_cursor, page.log_id

    async def log_id(self) -> str:
        """Keep it with your position, and pass both back. A restore of the store changes it."""
        return (await self._send("GET", "events", api.EventPage, params={"limit": 1})).log_id

    async def follow(
        self, *, session_id: str | None = None, after: int = 0, types: Sequence[str] = (), log_id: str | None = None
    ) -> AsyncGenerator[Envelope]:
        """Every event after `after`, in order and once, also across reconnections. Close it with `aclosing`."""
        async with aclosing(self.feed(session_id=session_id, after=after, types=types, log_id=log_id)) as frames:
            async for frame in frames:
                if isinstance(frame, Envelope):
                    yield frame

    async def feed(
        self,
        *,
        session_id: str | None = None,
        after: int = 0,
        types: Sequence[str] = (),
        live: bool = False,
        log_id: str | None = None,
    ) -> AsyncGenerator[Envelope | LiveFrame]:
        """As `follow`. With `live`, what models are writing comes between the events."""
        frames: TypeAdapter[Envelope | LiveFrame] = TypeAdapter(Envelope | LiveFrame if live else Envelope)
        feed = self._http.base_url.join("ws/events")
        feed = feed.copy_with(scheme=feed.scheme.replace("http", "ws"))
        headers = {"Authorization": self._http.headers["Authorization"]}
        after_id: str | None = None

        async def open_feed() -> ClientConnection:
            query = _filter(session_id, types, after=after, after_id=after_id, log_id=log_id, live=live)
            try:
                return await connect(
                    str(feed.copy_with(params=query)),
                    additional_headers=headers,
                    proxy=None,
                    ping_timeout=None,
                    max_size=MAX_FRAME_BYTES,
                    close_timeout=1,
                )
            except (OSError, WebSocketException) as error:
                if isinstance(error, InvalidStatus) and error.response.status_code < 500:
                    raise self._refusal(error.response.status_code, bytes(error.response.body)) from error
                raise TryAgain(str(error)) from error

        while True:
            try:
                async with await self._retrying(open_feed) as socket:
                    log_id = socket.response.headers.get(api.LOG_ID_HEADER) if socket.response else None
                    async for text in socket:
                        if isinstance(frame := frames.validate_json(text), Envelope):
                            after, after_id = frame.seq, frame.id
                        yield frame
            except (OSError, WebSocketException):
                await asyncio.sleep(RETRY_SECONDS)

    async def get(self, path: str, query: Message, reply: type[Reply]) -> Reply:
        """With `post`, for the parts of the API that have a client of their own."""
        return await self._send("GET", path, reply, params=query_of(query))

    async def _get_slow(self, path: str, query: Message, reply: type[Reply]) -> Reply:
        return await self._send("GET", path, reply, params=query_of(query), timeout=NO_TIMEOUT)

    async def post(self, path: str, body: Message, reply: type[Reply], *, key: str | None = None) -> Reply:
        if key is None and (reply is api.Recorded or path.startswith("memory/")):
            key = str(uuid.uuid4())
        return await self._send("POST", path, reply, key=key, json=body.model_dump(mode="json"))

    async def _post_slow(self, path: str, body: Message, reply: type[Reply]) -> Reply:
        return await self._send("POST", path, reply, json=body.model_dump(mode="json"), timeout=NO_TIMEOUT)

    async def _send(
        self, method: str, path: str, reply: type[Reply], *, key: str | None = None, **content: Any
    ) -> Reply:
        return reply.model_validate_json(await self._request(method, path, key=key, **content), extra="ignore")

    async def _request(self, method: str, path: str, *, key: str | None = None, **content: Any) -> bytes:
        return (await self._open(method, path, key=key, **content)).content

    @asynccontextmanager
    async def _stream(self, what: str, method: str, path: str, **content: Any) -> AsyncIterator[httpx.Response]:
        async with aclosing(await self._open(method, path, stream=True, timeout=NO_TIMEOUT, **content)) as response:
            try:
                yield response
            except httpx.TransportError as error:
                raise Unreachable(f"the gateway broke off, so {what} is not whole") from error

    async def _open(
        self, method: str, path: str, *, key: str | None = None, stream: bool = False, **content: Any
    ) -> httpx.Response:
        headers = {b"Idempotency-Key": key.encode()} if key else {}

        async def send() -> httpx.Response:
            try:
                return await self._http.send(
                    self._http.build_request(method, path, headers=headers, **content), stream=stream
                )
            except httpx.TransportError as error:
                if method != "GET" and not key and not isinstance(error, httpx.ConnectError):
                    raise Unreachable("the gateway did not reply, so the request may or may not have run") from error
                raise TryAgain(str(error)) from error

        response = await self._retrying(send)
        if not response.is_success:
            raise self._refusal(response.status_code, await response.aread())
        return response

    async def _retrying(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        try:
            return await retry(attempt, wait=RETRY_SECONDS, seconds=self._patience, from_first_failure=True)
        except TryAgain as error:
            raise Unreachable(f"no gateway answers at {self._http.base_url.netloc.decode()}") from error.__cause__

    def _refusal(self, status: int, body: bytes) -> Exception:
        try:
            problem = api.Problem.model_validate_json(body)
        except ValidationError:
            return Unreachable(f"{self._http.base_url.netloc.decode()} gave HTTP {status}, and not as a gateway would")
        return Refused(problem.code, problem.detail)


def query_of(query: Message) -> dict[str, Any]:
    return query.model_dump(mode="json", exclude_none=True)


def _filter(session_id: str | None, types: Sequence[str], **others: str | int | None) -> dict[str, str | int]:
    given = {"session_id": session_id, "event_types": ",".join(types), **others}
    return {name: value for name, value in given.items() if value}
