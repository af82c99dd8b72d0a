"""Shows a server that runs inside a sandbox, at a host name of its own.

The name cannot be guessed, and knowing it is the only access that a preview needs or gives. No request to it reaches
the API, and no cookie of the dashboard's goes with one.
"""

import re
import secrets
from collections.abc import AsyncIterator
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from wakeline.contracts import preview
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.tokens import Caller
from wakeline.event_store.bus import Bus
from wakeline.gateway.tokens import TokenRegistry

HOST = re.compile(rb"(preview-[0-9a-f]{32})\.localhost(:\d+)?")
PORTS_SECONDS = 2
ASKED_HEADERS = ("accept", "accept-language", "authorization", "content-type", "cookie", "range", "user-agent")
GIVEN_HEADERS = ("content-type", "content-encoding", "content-range", "location", "set-cookie")
HEADERS = {
    # The sandbox has no network, and its pages must not borrow the browser's.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; "
    "sandbox allow-scripts allow-forms allow-same-origin",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-DNS-Prefetch-Control": "off",
}


class PreviewTarget(NamedTuple):
    session_id: str
    workspace_id: str
    port: int


class PreviewProxy:
    def __init__(self, bus: Bus, tokens: TokenRegistry) -> None:
        self._bus = bus
        self._tokens = tokens
        self._names: dict[tuple[PreviewTarget, Caller], str] = {}

    async def hosts(self, session_id: str, workspace_id: str, caller: Caller) -> dict[int, str]:
        """A host name for each port on which something listens in the sandbox. It ends with the caller's token."""
        asked = preview.ListPorts(session_id=session_id, workspace_id=workspace_id)
        try:
            ports = (await self._bus.ask(asked, timeout=PORTS_SECONDS)).ports
        except (Refused, Unavailable):
            return {}
        return {port: self._host(PreviewTarget(session_id, workspace_id, port), caller) for port in ports}

    async def respond(self, name: str, request: Request) -> Response:
        try:
            for (server, caller), known in tuple(self._names.items()):
                if secrets.compare_digest(known, name) and not await self._tokens.is_revoked(caller):
                    return await self._forward(server, request)
        except (Refused, Unavailable) as error:
            return PlainTextResponse(f"The preview failed: {error}", 502, HEADERS)
        return PlainTextResponse("There is no such preview.", 404, HEADERS)

    def _host(self, server: PreviewTarget, caller: Caller) -> str:
        return self._names.setdefault((server, caller), f"preview-{secrets.token_hex(16)}") + ".localhost"

    async def _forward(self, server: PreviewTarget, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > preview.CHUNK_BYTES:
                return PlainTextResponse(f"A preview takes a body of up to {preview.CHUNK_BYTES:,} bytes.", 413)
        query = request.scope["query_string"]
        asked = preview.FetchPreview(
            **server._asdict(),
            method=request.method,
            target=(request.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1"),
            headers=tuple((name, value) for name, value in request.headers.items() if name in ASKED_HEADERS),
            body=body,
        )
        reply = await self._bus.ask(asked, timeout=preview.RESPONSE_SECONDS + 5)
        response = StreamingResponse(self._body(server, reply), reply.status, HEADERS)
        for name, value in reply.headers:
            if name.lower() in GIVEN_HEADERS:
                response.headers.append(name, re.sub(rf"^http://localhost:{server.port}(/+|$)", "/", value))
        return response

    async def _body(self, server: PreviewTarget, chunk: preview.BodyChunk) -> AsyncIterator[bytes]:
        yield chunk.body
        while chunk.more:
            chunk = await self._bus.ask(preview.ReadPreviewBody(session_id=server.session_id, more=chunk.more))
            yield chunk.body


class PreviewHosts:
    """Takes the requests to previews' host names away from the rest of the gateway."""

    def __init__(self, app: ASGIApp, previews: PreviewProxy) -> None:
        self._app = app
        self._previews = previews

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = HOST.fullmatch(dict(scope["headers"]).get(b"host", b""))
        if host is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await (await self._previews.respond(host[1].decode(), Request(scope, receive)))(scope, receive, send)
