"""A typed client of the gateway. A refusal raises `Refused`, and a gateway that stays silent raises `Unreachable`."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import ValidationError
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus, WebSocketException

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Message, Refused, Reply
from wakeline.contracts.envelope import Envelope

RETRY_SECONDS = 0.1
REPLY_SECONDS = 200
MAX_FRAME_BYTES = 2**21


class Unreachable(Exception):
    pass


class Client:
    def __init__(self, http: httpx.AsyncClient, patience: float) -> None:
        self._http = http
        self._patience = patience

    @classmethod
    @asynccontextmanager
    async def connect(cls, url: str, token: str, *, patience: float = 30) -> AsyncIterator["Client"]:
        """`patience` is how many seconds a gateway may be away, as when it restarts. Proxy variables are ignored."""
        async with httpx.AsyncClient(
            base_url=url.rstrip("/") + api.API,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(REPLY_SECONDS, connect=5),
            trust_env=False,
        ) as http:
            yield cls(http, patience)

    async def start(self, session: api.NewSession) -> api.SessionView:
        return await self._post("sessions", session, api.SessionView)

    async def resume(self, session_id: str, resumption: api.Resumption) -> api.SessionView:
        return await self._post(_path(session_id, "resume"), resumption, api.SessionView)

    async def fork(self, session_id: str, fork: api.NewFork) -> api.SessionView:
        return await self._post(_path(session_id, "fork"), fork, api.SessionView)

    async def session(self, session_id: str) -> api.SessionView:
        return await self._send("GET", _path(session_id), api.SessionView)

    async def sessions(self, *, limit: int, prefix: str = "", unfinished: bool = False) -> list[api.SessionSummary]:
        """The newest sessions first."""
        found: list[api.SessionSummary] = []
        query: dict[str, Any] = {"limit": min(limit, 200), "prefix": prefix, "unfinished": unfinished}
        while True:
            page = await self._send("GET", "sessions", api.SessionPage, params=query)
            found += page.sessions
            if page.next_cursor is None or len(found) >= limit:
                return found[:limit]
            query["cursor"] = page.next_cursor

    async def answer(self, session_id: str, gate_id: str, answer: api.Answer) -> api.Recorded:
        return await self._post(_path(session_id, "gates", gate_id, "answer"), answer, api.Recorded)

    async def message(self, session_id: str, message: api.NewMessage) -> api.Recorded:
        return await self._post(_path(session_id, "messages"), message, api.Recorded)

    async def cancel(self, session_id: str, steering: api.Steering) -> api.Recorded:
        return await self._post(_path(session_id, "cancel"), steering, api.Recorded)

    async def pause(self, session_id: str, steering: api.Steering) -> api.Recorded:
        return await self._post(_path(session_id, "pause"), steering, api.Recorded)

    async def blob_text(self, digest: str) -> str:
        return (await self._send("GET", f"blobs/{digest}", api.BlobText)).text

    async def events(
        self, *, session_id: str | None = None, after: int = 0, types: Sequence[str] = ()
    ) -> AsyncGenerator[Envelope]:
        """The events that are stored now."""
        cursor: int | None = after
        while cursor is not None:
            page = await self._send("GET", "events", api.EventPage, params=_filter(session_id, cursor, types))
            for envelope in page.events:
                yield envelope
            cursor = page.next_cursor

    async def follow(
        self, *, session_id: str | None = None, after: int = 0, types: Sequence[str] = ()
    ) -> AsyncGenerator[Envelope]:
        """Every event after `after`, in order and once, also across reconnections. Close it with `aclosing`."""
        feed = self._http.base_url.join("ws/events")
        feed = feed.copy_with(scheme=feed.scheme.replace("http", "ws"))
        headers = {"Authorization": self._http.headers["Authorization"]}
        away_since: float | None = None
        while True:
            url = str(feed.copy_with(params=_filter(session_id, after, types)))
            try:
                async with connect(
                    url, additional_headers=headers, proxy=None, max_size=MAX_FRAME_BYTES, close_timeout=1
                ) as socket:
                    away_since = None
                    async for frame in socket:
                        envelope = Envelope.model_validate_json(frame)
                        after = envelope.seq
                        yield envelope
            except (OSError, WebSocketException) as error:
                if isinstance(error, InvalidStatus) and error.response.status_code < 500:
                    raise self._refusal(error.response.status_code, bytes(error.response.body)) from error
                away_since = away_since or time.monotonic()
                await self._wait_to_retry(away_since, error)

    async def _post(self, path: str, body: Message, reply: type[Reply]) -> Reply:
        return await self._send("POST", path, reply, json=body.model_dump(mode="json"))

    async def _send(self, method: str, path: str, reply: type[Reply], **content: Any) -> Reply:
        started = time.monotonic()
        while True:
            try:
                response = await self._http.request(method, path, **content)
                break
            except httpx.TransportError as error:
                if method != "GET" and not isinstance(error, httpx.ConnectError):
                    raise Unreachable("the gateway did not reply, so the request may or may not have run") from error
                await self._wait_to_retry(started, error)
        if not response.is_success:
            raise self._refusal(response.status_code, response.content)
        return reply.model_validate_json(response.content)

    async def _wait_to_retry(self, away_since: float, error: Exception) -> None:
        if time.monotonic() - away_since >= self._patience:
            raise Unreachable(f"no gateway answers at {self._http.base_url.netloc.decode()}") from error
        await asyncio.sleep(RETRY_SECONDS)

    def _refusal(self, status: int, body: bytes) -> Exception:
        try:
            problem = api.Problem.model_validate_json(body)
        except ValidationError:
            return Unreachable(f"{self._http.base_url.netloc.decode()} gave HTTP {status}, and not as a gateway would")
        return Refused(problem.code, problem.detail)


def _path(*parts: str) -> str:
    return "/".join(("sessions", *(quote(part, safe="") for part in parts)))


def _filter(session_id: str | None, after: int, types: Sequence[str]) -> dict[str, str]:
    given = {"after": str(after), "session_id": session_id, "event_types": ",".join(types)}
    return {name: value for name, value in given.items() if value}
