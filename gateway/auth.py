"""ASGI middleware that requires a token or the dashboard's cookie, and refuses a foreign Host or Origin."""

from collections.abc import Collection
from urllib.parse import unquote_to_bytes

from starlette.datastructures import QueryParams
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.gateway import TOKEN_PROTOCOL, Problem
from wakeline.contracts.tokens import OPERATOR, Caller, is_named_token
from wakeline.gateway.dashboard.access import DASHBOARD_NAME, BrowserAccess, cookie_of, has_key, sign_out
from wakeline.gateway.dashboard.mount import STATIC, is_page, signed_out
from wakeline.gateway.problems import problem_of
from wakeline.gateway.rest.endpoint import read_bounded
from wakeline.gateway.tokens import TokenRegistry, next_hash, stored_hash

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
OPEN_PATHS = ("/healthz",)
READ_METHODS = ("GET", "HEAD")
SIGN_OUT = "/sign-out"
FORM = "application/x-www-form-urlencoded"
MAX_FORM_BYTES = 4096
NO_TOKEN = "the gateway needs its token, as `Authorization: Bearer` ($WAKELINE_TOKEN)"
REFUSED = "this token was revoked, or is not one of this gateway's"


class Authentication:
    """Puts the `Caller` in `request.user`. Whether it may use a route is checked there."""

    def __init__(self, app: ASGIApp, token: str, named: TokenRegistry, hosts: Collection[str] = LOOPBACK_NAMES) -> None:
        if not token:
            raise ValueError("a gateway needs a token")
        self._app = app
        self._access = BrowserAccess(token)
        self._named = named
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive) if scope["type"] == "http" else HTTPConnection(scope)
        try:
            reply = await self._intercept(request)
        except (Refused, Unavailable) as error:
            reply = problem_response(problem_of(error))
        await (reply or self._app)(scope, receive, send)

    async def _intercept(self, request: HTTPConnection) -> Response | None:
        path = request.scope["path"]
        if path in OPEN_PATHS:
            return None
        self._check_host_and_origin(request)
        if path.startswith(f"{STATIC}/"):
            return None
        if isinstance(request, Request) and is_page(request.scope):
            if (request.method, path) == ("POST", SIGN_OUT):
                return sign_out(request)
            if (token := await _offered_token(request)) is not None:
                is_right = await self._holder(token.encode())
                return self._access.sign_in(request, token) if is_right else signed_out(was_refused=True)
        if caller := await self._holder(_token_of(request)) or await self._browser(request):
            request.scope["user"] = caller
            return None
        if is_page(request.scope):
            return signed_out()
        raise Refused("unauthorized", REFUSED if is_named_token(_token_of(request).decode("latin-1")) else NO_TOKEN)

    async def _holder(self, token: bytes) -> Caller | None:
        if self._access.is_token(token):
            return OPERATOR
        text = token.decode("latin-1")
        return await self._named.holder(stored_hash(text)) if is_named_token(text) else None

    async def _browser(self, request: HTTPConnection) -> Caller | None:
        if not (cookie := cookie_of(request)):
            return None
        caller = OPERATOR if self._access.has_own_cookie(request) else await self._named.holder(next_hash(cookie))
        if caller and request.scope.get("method", "GET") not in READ_METHODS and not has_key(request):
            raise Refused("forbidden", "this browser may look but not act; sign in again")
        return caller

    def _check_host_and_origin(self, request: HTTPConnection) -> None:
        host = request.headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        name = name if port.isdigit() else host
        if name not in self._hosts and not DASHBOARD_NAME.fullmatch(name):
            raise Refused("forbidden", "the Host header does not name this gateway")
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            raise Refused("forbidden", "requests from another origin are refused")


async def _offered_token(request: Request) -> str | None:
    """From the sign-in link, or from the sign-in form, which keeps it out of the browser's history."""
    if request.method == "POST" and request.headers.get("content-type") == FORM:
        fields = QueryParams(await read_bounded(request, "the form", MAX_FORM_BYTES))
        return fields.get("token", "").strip()
    return request.query_params.get("token")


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
