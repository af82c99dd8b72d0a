"""Reads a reply's stream of events, and closes the connection to the provider when one is left early."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2

from wakeline.services.kit.models.call import Json
from wakeline.services.kit.models.failures import ProviderError

MAX_EVENT_BYTES = 16_000_000
ENDING_SECONDS = 0.25


@asynccontextmanager
async def closing(stream: Any) -> AsyncIterator[Any]:
    try:
        yield stream
    finally:
        await (stream if hasattr(stream, "aclose") else stream.response).aclose()


async def server_sent(raw: AsyncIterator[bytes]) -> AsyncIterator[Json]:
    """Each event's JSON. A server that cannot stream sends one event, or Gemini a list of them. An error is raised."""
    first = b""
    async for first in raw:  # Some servers send spaces until the reply is ready.
        if not first.isspace():
            break

    async def body() -> AsyncIterator[bytes]:
        yield first
        async for piece in raw:
            yield piece

    request = httpx2.Request("POST", "")
    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body(), request=request)
    if first.lstrip().startswith((b"{", b"[")):
        whole = json.loads(await response.aread())
        for each in whole if isinstance(whole, list) else [whole]:
            yield _checked(each)
        return
    events = aiter(httpx2.EventSource(response, max_event_size=MAX_EVENT_BYTES))
    async for event in events:
        if event.data.startswith("{"):
            yield _checked(json.loads(event.data))
        elif event.data == "[DONE]":
            # Only a response that was read to its end leaves a connection to use again. Some servers never end it.
            with suppress(TimeoutError, httpx2.TransportError):
                async with asyncio.timeout(ENDING_SECONDS):
                    async for _ in events:
                        pass
            return


def without_nulls(data: Any) -> Any:
    """A copy, in which a null is as good as a field that is left out."""
    if isinstance(data, dict):
        return {name: without_nulls(value) for name, value in data.items() if value is not None}
    return [without_nulls(item) for item in data] if isinstance(data, list) else data


def _checked(data: Json) -> Json:
    if data.get("error"):
        raise ProviderError.from_body(data["error"])
    return data
