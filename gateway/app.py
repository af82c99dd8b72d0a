"""The endpoints, the feed and the dashboard as an ASGI application."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.websockets import WebSocket

from wakeline.contracts.base import Message, Refused, Unavailable
from wakeline.contracts.gateway import API, DASHBOARD, FEED, FeedQuery, Recorded
from wakeline.contracts.tokens import Caller
from wakeline.contracts.worker import UNSIGNED
from wakeline.gateway import documents
from wakeline.gateway.auth import LOOPBACK_NAMES, Authentication, problem_response
from wakeline.gateway.dashboard.access import KEY_HEADER
from wakeline.gateway.dashboard.mount import STATIC, Assets, DashboardApp
from wakeline.gateway.dashboard.previews import PreviewHosts, PreviewProxy
from wakeline.gateway.dashboard.refusals import page_problem
from wakeline.gateway.feed import FeedLimits, Hub, check_cursor, serve_feed
from wakeline.gateway.filters import check_filters
from wakeline.gateway.permissions import admit
from wakeline.gateway.problems import problem_of
from wakeline.gateway.rest.carrying_on import repeated
from wakeline.gateway.rest.endpoint import Endpoint, Gateway, read_body
from wakeline.gateway.rest.idempotency import record_once
from wakeline.gateway.rest.routes import ENDPOINTS


def create_app(gateway: Gateway, token: str, feed: FeedLimits, names: Collection[str] = ()) -> Starlette:
    routes = [
        Route(API + endpoint.path, partial(_respond, gateway, endpoint), methods=[endpoint.method])
        for endpoint in ENDPOINTS
    ]
    previews = PreviewProxy(gateway.log.bus, gateway.tokens)
    app = Starlette(
        routes=[
            Route("/healthz", _health),
            # A browser that leaves a page before it has read the head asks for this.
            Route("/favicon.ico", RedirectResponse(f"{STATIC}/mark.svg")),
            Route(API + "/openapi.json", partial(_describe, documents.openapi)),
            Route(API + "/asyncapi.json", partial(_describe, documents.asyncapi)),
            *routes,
            WebSocketRoute(API + FEED, partial(_feed, gateway, Hub(gateway.log, feed))),
            Mount(STATIC, Assets()),
        ],
        middleware=[
            Middleware(PreviewHosts, previews=previews),
            Middleware(Authentication, token=token, named=gateway.tokens, hosts=(*LOOPBACK_NAMES, *names)),
        ],
        exception_handlers=dict.fromkeys((Refused, ValidationError, Unavailable, HTTPException, Exception), _fail),
    )
    app.router.default = DashboardApp(gateway, previews)
    return app


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


def _describe(document: Callable[[], dict[str, Any]], _: Request) -> Response:
    return JSONResponse(document())


async def _respond(gateway: Gateway, endpoint: Endpoint, request: Request) -> Response:
    caller: Caller = request.user
    caller.require(endpoint.scope)
    unsigned = (UNSIGNED,) if "authorization" in request.headers else (UNSIGNED, DASHBOARD)
    key, body = request.headers.get("idempotency-key"), admit(await _input(endpoint, request), caller, unsigned)
    if endpoint.method == "GET":
        await check_filters(gateway.log, body)
    given: dict[str, Any] = dict(request.path_params)
    given |= {"request": request} if endpoint.upload else {"key": key} if endpoint.idempotent else {}

    def handle(request_id: str | None = None) -> Awaitable[Message | Response]:
        return endpoint.handle(gateway.for_request(caller, request_id), body, **given)

    if key is not None and endpoint.method == "POST" and not (endpoint.idempotent or endpoint.upload):
        replay = partial(repeated, gateway) if endpoint.gives is Recorded else None
        reply = await record_once(gateway.log, key, request.url.path, body, handle, replay)
    else:
        reply = await handle()
    if isinstance(reply, Response):
        return reply
    return Response(reply.model_dump_json(), endpoint.status, media_type="application/json")


async def _input(endpoint: Endpoint, request: Request) -> Message:
    if endpoint.method == "GET" or endpoint.upload:
        return endpoint.takes.model_validate(_query(request))
    return endpoint.takes.model_validate_json(await read_body(request) or b"{}")


def _query(request: HTTPConnection) -> dict[str, str]:
    """A parameter that is given twice becomes a list, so that neither value is dropped without a word."""
    return {name: ",".join(request.query_params.getlist(name)) for name in request.query_params}


async def _feed(gateway: Gateway, hub: Hub, socket: WebSocket) -> None:
    query = FeedQuery.model_validate(_query(socket))
    await check_filters(gateway.log, query)
    log_id = (await check_cursor(gateway.log, query)).log_id
    await serve_feed(hub, query, log_id, socket, partial(gateway.tokens.until_revoked, socket.user))


async def _fail(request: Request, error: Exception) -> Response:
    is_from_a_page = KEY_HEADER in request.headers
    return problem_response(page_problem(error) if is_from_a_page else problem_of(error))
