"""Lets in only requests that carry the token, and that no other site's page could have made."""

import hmac
from collections.abc import Collection
from urllib.parse import unquote_to_bytes

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from wakeline.contracts.gateway import TOKEN_PROTOCOL, Problem
from wakeline.gateway.problems import problem

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
OPEN_PATHS = ("/healthz",)


class Guard:
    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] = LOOPBACK_NAMES) -> None:
        if not token:
            raise ValueError("a gateway needs a token")
        self._app = app
        self._token = token.encode()
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = self._object_to(HTTPConnection(scope))
        await (problem_response(objection) if objection else self._app)(scope, receive, send)

    def _object_to(self, request: HTTPConnection) -> Problem | None:
        if request.scope["path"] in OPEN_PATHS:
            return None
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host) not in self._hosts:
            return problem("forbidden", "the Host header does not name this gateway")
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return problem("forbidden", "requests from another origin are refused")
        if not hmac.compare_digest(_token_of(request), self._token):
            return problem("unauthorized", "the gateway needs its token, as `Authorization: Bearer` ($WAKELINE_TOKEN)")
        return None


def _token_of(request: HTTPConnection) -> bytes:
    """Never from the URL, which ends up in logs and histories."""
    for protocol in request.scope.get("subprotocols", ()):
        if protocol.startswith(TOKEN_PROTOCOL):
            return unquote_to_bytes(protocol.removeprefix(TOKEN_PROTOCOL))
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given.encode("latin-1") if scheme.lower() == "bearer" else b""


def problem_response(found: Problem) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if found.status == 401 else None
    return Response(found.model_dump_json(), found.status, headers, media_type="application/problem+json")
