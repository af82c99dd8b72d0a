"""Carries HTTP to the servers that an agent runs inside its sandbox, and their answers back."""

import asyncio
import json
import uuid
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

import h11

from wakeline.contracts.base import Refused
from wakeline.contracts.preview import (
    CHUNK_BYTES,
    MAX_RESPONSE_BYTES,
    RESPONSE_SECONDS,
    BodyChunk,
    FetchPreview,
    ListPorts,
    Ports,
    PreviewResponse,
    ReadPreviewBody,
)
from wakeline.services.workspace.inside.streams import PORTS
from wakeline.services.workspace.sandboxes.sandbox import Sandbox

KEPT_SECONDS = 60
MAX_KEPT_BYTES = 4 * MAX_RESPONSE_BYTES
MAX_AT_ONCE = 8
_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}


class PreviewRelay:
    """Serves preview requests. `find` gives a workspace's sandbox by its id, or None if that is not running."""

    def __init__(self, find: Callable[[str], Sandbox | None]) -> None:
        self._find = find
        self._unread: dict[str, memoryview] = {}
        self._fetching = asyncio.Semaphore(MAX_AT_ONCE)

    async def list_ports(self, request: ListPorts) -> Ports:
        sandbox = self._find(request.workspace_id)
        try:
            async with asyncio.timeout(RESPONSE_SECONDS):
                return Ports(ports=await _ports(sandbox) if sandbox else ())
        except TimeoutError as error:
            raise Refused("timeout", f"the sandbox did not list its ports within {RESPONSE_SECONDS} s") from error

    async def fetch(self, request: FetchPreview) -> PreviewResponse:
        sandbox = self._find(request.workspace_id)
        try:
            async with asyncio.timeout(RESPONSE_SECONDS), self._fetching:
                if sandbox is None or request.port not in await _ports(sandbox):
                    raise Refused("not_found", f"no command in that sandbox listens on port {request.port}")
                head, body = await _exchange(sandbox, request)
        except TimeoutError as error:
            raise Refused("timeout", f"port {request.port} gave no whole answer in {RESPONSE_SECONDS} s") from error
        except h11.LocalProtocolError as error:
            raise Refused("invalid", f"the request is not valid HTTP: {error!s:.200}") from error
        except (h11.RemoteProtocolError, OSError) as error:
            raise Refused("bad_gateway", f"port {request.port} did not answer with HTTP") from error
        headers = _end_to_end((name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers)
        return PreviewResponse(status=head.status_code, headers=tuple(headers), **dict(self._chunk(memoryview(body))))

    async def read_body(self, request: ReadPreviewBody) -> BodyChunk:
        if (rest := self._unread.pop(request.more, None)) is None:
            raise Refused("not_found", "the rest of that response is no longer kept")
        return self._chunk(rest)

    def _chunk(self, body: memoryview) -> BodyChunk:
        if len(body) <= CHUNK_BYTES:
            return BodyChunk(body=bytes(body))
        if len(body) + sum(map(len, self._unread.values())) > MAX_KEPT_BYTES:
            raise Refused("busy", "too many large responses are waiting to be read")
        more = uuid.uuid4().hex
        self._unread[more] = body[CHUNK_BYTES:]
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._unread.pop, more, None)
        return BodyChunk(body=bytes(body[:CHUNK_BYTES]), more=more)


async def _ports(sandbox: Sandbox) -> tuple[int, ...]:
    reader, writer = await asyncio.open_connection(sock=sandbox.dial(PORTS))
    with closing(writer), suppress(OSError, ValueError):
        return tuple(json.loads(await reader.read()))
    return ()


async def _exchange(sandbox: Sandbox, request: FetchPreview) -> tuple[h11.Response, bytearray]:
    client = h11.Connection(h11.CLIENT)
    asked = client.send(_head(request)) + client.send(h11.Data(request.body)) + client.send(h11.EndOfMessage())
    reader, writer = await asyncio.open_connection(sock=sandbox.dial(str(request.port)))
    head, body = None, bytearray()
    with closing(writer):
        writer.write(asked)
        while not isinstance(event := client.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                client.receive_data(await reader.read(CHUNK_BYTES))
            elif isinstance(event, h11.Response):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionAbortedError
            if len(body) > MAX_RESPONSE_BYTES:
                raise Refused("too_large", f"the response is over the limit of {MAX_RESPONSE_BYTES:,} bytes")
    assert head is not None
    return head, body


def _head(request: FetchPreview) -> h11.Request:
    own = {"host": f"localhost:{request.port}", "connection": "close", "content-length": str(len(request.body))}
    headers = [*own.items(), *(each for each in _end_to_end(request.headers) if each[0].lower() not in own)]
    encoded = [(name.encode(), value.encode("latin-1", errors="replace")) for name, value in headers]
    return h11.Request(method=request.method.encode(), target=request.target.encode(), headers=encoded)


def _end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]
