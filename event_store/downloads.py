"""Replies that may be larger than one bus message. The responder keeps the reply, and the asker reads it in parts."""

import asyncio
import io
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import IO, Any

from wakeline.contracts.base import Message, Refused, Reply
from wakeline.contracts.store import CHUNK_BYTES, LargeRequest, ReadPart, ReplyPart
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import LONG_SECONDS

RETRY_SECONDS = 5
KEPT_SECONDS = 300
"""How long the rest of a reply waits for its asker."""

Answer = Callable[[Any], Awaitable[Message | IO[bytes]]]
"""Gives a message, or an open file, which is closed once it is read."""


@asynccontextmanager
async def serve_downloads(
    bus: Bus, kinds: Iterable[type[LargeRequest]], answer: Answer, **address: str
) -> AsyncIterator[None]:
    """Answer requests of these kinds in parts. `address` fills the `{field}` parts of their subjects."""
    responder = uuid.uuid4().hex
    unread: dict[str, IO[bytes]] = {}

    def discard(key: str) -> None:
        if file := unread.pop(key, None):
            file.close()

    def read(file: IO[bytes]) -> ReplyPart:
        content, key = file.read(CHUNK_BYTES), uuid.uuid4().hex
        if len(content) < CHUNK_BYTES:
            file.close()
            return ReplyPart(content=content)
        unread[key] = file
        asyncio.get_running_loop().call_later(KEPT_SECONDS, discard, key)
        return ReplyPart(content=content, next=ReadPart(responder=responder, key=key))

    async def first_part(request: LargeRequest) -> ReplyPart:
        reply = await answer(request)
        return read(io.BytesIO(reply.model_dump_json().encode()) if isinstance(reply, Message) else reply)

    async def next_part(request: ReadPart) -> ReplyPart:
        if request.key not in unread:
            raise Refused("not_found", f"the rest of the reply was not read within {KEPT_SECONDS} s")
        return read(unread.pop(request.key))

    async with AsyncExitStack() as stack:
        stack.callback(lambda: list(map(discard, list(unread))))
        await stack.enter_async_context(bus.serve(ReadPart, next_part, responder=responder))
        for kind in kinds:
            await stack.enter_async_context(bus.serve(kind, first_part, **address))
        yield


async def download(bus: Bus, request: LargeRequest) -> AsyncIterator[bytes]:
    """Gives the reply's parts. A refusal is raised here, before any part is read."""

    async def parts(part: ReplyPart) -> AsyncIterator[bytes]:
        yield part.content
        while part.next:
            part = await bus.ask(part.next)
            yield part.content

    return parts(await bus.ask(request, timeout=LONG_SECONDS, retry_seconds=RETRY_SECONDS))


async def download_message(bus: Bus, request: LargeRequest, kind: type[Reply]) -> Reply:
    return kind.model_validate_json(b"".join([part async for part in await download(bus, request)]))
