"""The agent's side of one request: its body, and the reply or the error that it gets."""

import json
import zlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from wakeline.services.coder.outside.proxy.admission import NotAdmitted

MAX_BODY_BYTES = 32_000_000
"""Of a request, and of a reply that is not streamed. Anthropic takes no more."""
_TOO_LARGE = f"finds the request too large: it takes {MAX_BODY_BYTES:,} bytes"
_ERROR_TYPES = {404: "not_found_error", 413: "request_too_large"}


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request = Request(scope, receive)
        self._send = send
        self._is_streaming = False
        self._is_answered = False

    async def body(self) -> bytes:
        content = await read_at_most(self.request.stream(), MAX_BODY_BYTES)
        if content is None:
            raise NotAdmitted(_TOO_LARGE, 413)
        if self.request.headers.get("content-encoding", "identity") == "identity":
            return content
        try:
            content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, MAX_BODY_BYTES + 1)
        except zlib.error as error:
            raise NotAdmitted("reads no compression but gzip and deflate", 415) from error
        if len(content) > MAX_BODY_BYTES:
            raise NotAdmitted(_TOO_LARGE, 413)
        return content

    async def until_gone(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass

    async def stream(self, events: bytes, *, is_last: bool = False) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            headers = [(b"content-type", b"text/event-stream")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        self._is_answered = is_last
        await self._send({"type": "http.response.body", "body": events, "more_body": not is_last})

    async def answer(self, data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        self._is_answered = True
        response = Response(as_json(data), status, headers, "application/json")
        await response(self.request.scope, self.request.receive, self._send)

    async def fail(self, words: str, status: int, headers: Mapping[str, str] | None = None) -> None:
        """In a shape that each provider's clients read."""
        is_passing = status >= 500 or status in (408, 409, 429)
        kind = "api_error" if is_passing else _ERROR_TYPES.get(status, "invalid_request_error")
        error = {"type": "error", "error": {"type": kind, "code": status, "message": words}}
        if self._is_answered:
            return
        if self._is_streaming:
            await self.stream(as_event("error", as_json(error)), is_last=True)
        else:
            await self.answer(error, status, {"x-should-retry": str(is_passing).lower(), **(headers or {})})


async def read_at_most(pieces: AsyncIterator[bytes], limit: int) -> bytes | None:
    content = bytearray()
    async for piece in pieces:
        content += piece
        if len(content) > limit:
            return None
    return bytes(content)


def as_json(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def as_event(name: str, data: str) -> bytes:
    """Gemini's client takes only events that begin with their data."""
    lines = [f"event: {name}"] if name != "message" else []
    return "\n".join([*lines, *(f"data: {line}" for line in data.split("\n")), "\n"]).encode()
