"""What a page is: a path, and a handler that turns a visit into a response."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from wakeline.contracts.gateway import SessionView
from wakeline.contracts.health import HealthQuery
from wakeline.gateway.dashboard.previews import Previews
from wakeline.gateway.dashboard.progress import Progress, Tracker
from wakeline.gateway.dashboard.reels import Reels
from wakeline.gateway.dashboard.templating import TEMPLATES
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.sessions import get_health

Model = TypeVar("Model", bound=BaseModel)

RENDERER = ThreadPoolExecutor(1, "dashboard")
"""Highlighting is too slow for an event loop that the store may share. One thread, as lexers compile on first use."""


@dataclass(frozen=True)
class Visit:
    gateway: Gateway
    previews: Previews
    tracker: Tracker
    reels: Reels
    request: Request
    seq: int
    """The head of the log before anything was read for this page. The page follows the feed from here."""
    log_id: str
    pinned: Mapping[str, object] = field(default_factory=dict)
    """Parameters that the page chose, as the URL left them out. Its address and its links then name them."""

    @property
    def is_refresh(self) -> bool:
        """The page is open already, and will use only the parts that are marked `data-live`."""
        return "wakeline-refresh" in self.request.headers

    def query(self, model: type[Model]) -> Model:
        """The parameters that the model has. A form's empty fields count as absent."""
        given = self.request.query_params
        return model.model_validate({name: given[name] for name in model.model_fields if given.get(name)})

    def link(self, **changes: object) -> str:
        """This page's URL with some parameters changed. None drops one."""
        wanted = {**self.request.query_params, **self.pinned, **changes}
        parameters = {name: value for name, value in wanted.items() if value}
        return self.request.url.path + (f"?{urlencode(parameters)}" if parameters else "")

    async def boards(self) -> list[SessionView]:
        """Every session's, newest first."""
        return [entry.board for entry in (await self.gateway.directory.entries()).values()][::-1]

    async def progress(self, session_id: str) -> Progress:
        return await self.tracker.progress(session_id)

    async def page(self, template: str, **values: Any) -> Response:
        """For a template that extends `layout.html`."""
        return await self.fragment(template, overview=await get_health(self.gateway, HealthQuery()), **values)

    async def fragment(self, template: str, **values: Any) -> Response:
        render = partial(TEMPLATES.get_template(template).render, visit=self, **values)
        return HTMLResponse(await asyncio.get_running_loop().run_in_executor(RENDERER, render))


@dataclass(frozen=True)
class Page:
    path: str
    handle: Callable[..., Awaitable[Response]]
    """Called with the visit, and the path's parameters by name."""
    method: Literal["GET", "POST"] = "GET"
