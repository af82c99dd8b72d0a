"""ASGI middleware that requires the token or the dashboard's cookie, and refuses a foreign Host or Origin."""

from collections.abc import Collection
from urllib.parse import unquote_to_bytes

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from wakeline.contracts.gateway import TOKEN_PROTOCOL, Problem
from wakeline.gateway.dashboard.access import DASHBOARD_NAME, BrowserAccess
from wakeline.gateway.dashboard.mount import STATIC, is_page, signed_out
from wakeline.gateway.problems import problem

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
OPEN_PATHS = ("/healthz",)
READ_METHODS = ("GET", "HEAD")


class Authentication:
    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str] = LOOPBACK_NAMES) -> None:
        if not token:
            raise ValueError("a gateway needs a token")
        self._app = app
        self._access = BrowserAccess(token)
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._intercept(HTTPConnection(scope)) or self._app)(scope, receive, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        path = request.scope["path"]
        if path in OPEN_PATHS:
            return None
        if refusal := self._check_host_and_origin(request):
            return problem_response(refusal)
        if path.startswith(f"{STATIC}/"):
            return None
        if is_page(request.scope) and "token" in request.query_params:
            is_right = self._access.is_token(request.query_params["token"].encode())
            return self._access.sign_in(request) if is_right else signed_out(was_refused=True)
        if refusal := self._check_credentials(request):
            needs_sign_in = is_page(request.scope) and refusal.status == 401
            return signed_out() if needs_sign_in else problem_response(refusal)
        return None

    def _check_host_and_origin(self, request: HTTPConnection) -> Problem | None:
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        name = name if port.isdigit() else host
        if name not in self._hosts and not DASHBOARD_NAME.fullmatch(name):
            return problem("forbidden", "the Host header does not name this gateway")
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return problem("forbidden", "requests from another origin are refused")
        return None

    def _check_credentials(self, request: HTTPConnection) -> Problem | None:
        if self._access.is_token(_token_of(request)):
            return None
        if not self._access.has_cookie(request):
            return problem("unauthorized", "the gateway needs its token, as `Authorization: Bearer` ($WAKELINE_TOKEN)")
        if request.scope.get("method", "GET") not in READ_METHODS and not self._access.has_key(request):
            return problem("forbidden", "this browser may look but not act; open the sign-in link again")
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
