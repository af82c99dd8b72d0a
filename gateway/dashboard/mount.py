"""The part of the dashboard that every gateway loads: its headers, its static files and its signed-out page."""

from functools import cached_property
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from wakeline.contracts.gateway import API
from wakeline.gateway.dashboard.previews import PreviewProxy
from wakeline.gateway.rest.endpoint import Gateway

STATIC = "/static"
FOLDER = Path(__file__).parent
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Assets(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=FOLDER / "static")

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # A browser must ask again each time, or an upgrade would leave it with old scripts.
        response.headers.update({**HEADERS, "Cache-Control": "no-cache"})
        return response


class DashboardApp:
    """Takes every request that the API has no route for."""

    def __init__(self, gateway: Gateway, previews: PreviewProxy) -> None:
        self._gateway = gateway
        self._previews = previews

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        elif is_page(scope):
            await self._site(scope, receive, send)
        else:
            raise HTTPException(404)

    @cached_property
    def _site(self) -> ASGIApp:
        # Most gateways never serve a page, and so never pay for Jinja and Pygments.
        from wakeline.gateway.dashboard.site import create_site

        return create_site(self._gateway, self._previews)


def is_page(scope: Scope) -> bool:
    return scope["type"] == "http" and not scope["path"].startswith(API)


def signed_out(*, was_refused: bool = False) -> Response:
    page = (FOLDER / "templates" / "signed_out.html").read_text(encoding="utf-8")
    if was_refused:
        page = page.replace(" hidden>", ">")
    return HTMLResponse(page, 401, {**HEADERS, "WWW-Authenticate": "Bearer"})
