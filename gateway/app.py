"""The endpoints and the feed as an ASGI application."""

import asyncio
from contextlib import aclosing, suppress
from functools import partial

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from wakeline.contracts.base import Message, Refused
from wakeline.contracts.gateway import API, MAX_BODY_BYTES, FeedQuery, Problem
from wakeline.event_store.bus import Unavailable
from wakeline.gateway.endpoint import Endpoint, Gateway
from wakeline.gateway.guard import Guard, problem_response
from wakeline.gateway.problems import explain, problem
from wakeline.gateway.routes import ENDPOINTS


def create_app(gateway: Gateway, token: str) -> Starlette:
    routes = [
        Route(API + endpoint.path, partial(_respond, gateway, endpoint), methods=[endpoint.method])
        for endpoint in ENDPOINTS
    ]
    return Starlette(
        routes=[Route("/healthz", _health), *routes, WebSocketRoute(API + "/ws/events", partial(_feed, gateway))],
        middleware=[Middleware(Guard, token=token)],
        exception_handlers=dict.fromkeys((Refused, ValidationError, Unavailable, HTTPException, Exception), _fail),
    )


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _respond(gateway: Gateway, endpoint: Endpoint, request: Request) -> Response:
    reply = await endpoint.handle(gateway, await _input(endpoint, request), **request.path_params)
    return Response(reply.model_dump_json(), endpoint.status, media_type="application/json")


async def _input(endpoint: Endpoint, request: Request) -> Message:
    if endpoint.method == "GET":
        return endpoint.takes.model_validate(dict(request.query_params))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise Refused("too_large", f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")
    return endpoint.takes.model_validate_json(body or b"{}")


async def _feed(gateway: Gateway, socket: WebSocket) -> None:
    query = FeedQuery.model_validate(dict(socket.query_params))
    await socket.accept()
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send_events(gateway, query, socket))
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


async def _send_events(gateway: Gateway, query: FeedQuery, socket: WebSocket) -> None:
    with suppress(WebSocketDisconnect):
        async with aclosing(gateway.log.follow(session_id=query.session_id, after=query.after)) as feed:
            async for envelope in feed:
                if not query.event_types or envelope.type in query.event_types:
                    await socket.send_text(envelope.model_dump_json())


async def _fail(_: Request, error: Exception) -> Response:
    return problem_response(_problem_of(error))


def _problem_of(error: Exception) -> Problem:
    match error:
        case Refused():
            return problem(error.code, error.detail)
        case ValidationError():
            return problem("invalid", explain(error))
        case Unavailable():
            return problem("unavailable", str(error))
        case HTTPException():
            return problem("method_not_allowed" if error.status_code == 405 else "not_found", error.detail)
    return problem("internal", f"the gateway failed with {type(error).__name__}; its log has the details")
