"""The streams that litellm gives, read so that leaving one early hangs up on the provider."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from wakeline.services.kit.models.call import Json
from wakeline.services.kit.models.failures import ProviderError

MAX_EVENT_BYTES = 16_000_000


@asynccontextmanager
async def closing(stream: Any) -> AsyncIterator[Any]:
    try:
        yield stream
    finally:
        await (stream if hasattr(stream, "aclose") else stream.response).aclose()


async def server_sent(raw: AsyncIterator[bytes]) -> AsyncIterator[Json]:
    """Each event's JSON. An error in place of one is raised."""
    request = httpx2.Request("POST", "")
    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=raw, request=request)
    async for event in httpx2.EventSource(response, max_event_size=MAX_EVENT_BYTES):
        if event.data.startswith("{"):
            data = json.loads(event.data)
            if data.get("error"):
                raise ProviderError.from_body(data["error"])
            yield data
