"""The templates and their filters, what a page's handler is given, and the application that serves the pages."""

import asyncio
import json
import pkgutil
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from wakeline.contracts.base import Refused, Token, Unavailable
from wakeline.contracts.diffs import read_diff
from wakeline.contracts.gateway import API, SessionView, TypeFilter
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.tokens import Caller, Scope
from wakeline.gateway.auth import problem_response
from wakeline.gateway.dashboard import markup, pages, refusals
from wakeline.gateway.dashboard.details import SessionDetails
from wakeline.gateway.dashboard.mount import FOLDER, HEADERS
from wakeline.gateway.dashboard.previews import PreviewProxy
from wakeline.gateway.dashboard.replay import ReplayIndex
from wakeline.gateway.filters import check_filters
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.sessions import present_health
from wakeline.gateway.views import awaited, wording
from wakeline.gateway.views.next_steps import next_steps
from wakeline.gateway.views.sessions import with_liveness
from wakeline.gateway.views.standing import STOPPED

NAVIGATION = (
    ("Command", "/"),
    ("Queue", "/queue"),
    ("Board", "/board"),
    ("Sandboxes", "/sandboxes"),
    ("Agents", "/agents"),
    ("Timeline", "/timeline"),
    ("Replay", "/replay"),
    ("Memory", "/memory"),
    ("Health", "/health"),
    ("Audit", "/audit"),
)
SESSIONS_IN_A_MENU = 50
Model = TypeVar("Model", bound=BaseModel)

RENDERER = ThreadPoolExecutor(1, "dashboard")
"""Highlighting is too slow for an event loop that the store may share. One thread, as lexers compile on first use."""


def label(name: str) -> str:
    return wording.spaced(name).capitalize()


def dollars(amount: float | None) -> str:
    return "Unknown" if amount is None else wording.dollars(amount)


def since(time: datetime) -> float:
    return max((datetime.now(UTC) - time).total_seconds(), 0)


def ago(time: datetime) -> str:
    return "just now" if since(time) < 10 else f"{wording.duration(since(time))} ago"


TEMPLATES = Environment(
    loader=FileSystemLoader(FOLDER / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(API=API, NAVIGATION=NAVIGATION, STOPPED=STOPPED)
TEMPLATES.filters.update(
    ago=ago,
    all_paused=awaited.all_paused,
    also_drops=awaited.also_drops,
    awaited=awaited.awaited,
    paused_tasks=awaited.paused_tasks,
    why_stopped=awaited.why_stopped,
    as_sentence=refusals.as_sentence,
    by_whom=wording.by_whom,
    cached_share=wording.cached_share,
    changed_files=read_diff,
    cost_of=wording.cost_of,
    tokens_of=wording.tokens_of,
    reworded=refusals.reworded,
    rows=markup.rows,
    row_pairs=markup.row_pairs,
    counted=wording.counted,
    dollars=dollars,
    expectation_heading=wording.expectation_heading,
    duration=wording.duration,
    highlight=markup.highlight,
    json=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    label=label,
    markdown=markup.markdown,
    next_steps=next_steps,
    number="{:,}".format,
    segment=lambda text: quote(text, safe=""),
    since=since,
    tasks_done=wording.tasks_done,
    terminal=markup.terminal,
    tone=wording.tone_of,
    untold_concerns=wording.untold_concerns,
    visible=markup.visible,
    worked=wording.worked,
    with_code=markup.with_code,
)


class SharedFilters(TypeFilter):
    """The parameters that mean the same on every page that takes them."""

    session_id: Token | None = None


@dataclass(frozen=True)
class PageContext:
    """One request for a page, with what its handler and its template need."""

    gateway: Gateway
    previews: PreviewProxy
    request: Request
    seq: int
    """The head of the log before anything was read for this page. The page follows the feed from here."""
    log_id: str
    pinned: Mapping[str, object] = field(default_factory=dict)
    """Parameters that the page chose, as the URL left them out. Its address and its links then name them."""

    @property
    def caller(self) -> Caller:
        caller: Caller = self.request.user
        return caller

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

    async def latest_sessions(self, such_that: Callable[[SessionView], object] = bool) -> list[SessionView]:
        """Those that a menu offers. Newest first, with no agents, steps or spend."""
        found: list[SessionView] = []
        async for entries in (await self.gateway.sessions.index()).newest():
            found += (each.view for each in entries.values() if such_that(each.view))
            if len(found) >= SESSIONS_IN_A_MENU:
                break
        return found[:SESSIONS_IN_A_MENU]

    async def menu_of_sessions(self, chosen: str | None) -> list[SessionView]:
        """The latest, then any older ones that are unfinished, and the one that is chosen."""
        index, latest = await self.gateway.sessions.index(), await self.latest_sessions()
        names = (*(each.session_id for each in latest), *reversed([*await index.unfinished()]), *filter(None, [chosen]))
        return [each.view for each in (await index.entries(names)).values()]

    async def repositories(self) -> list[str]:
        return await (await self.gateway.sessions.index()).repositories()

    async def session(self, session_id: str) -> tuple[SessionView, SessionDetails]:
        cached = await self.gateway.sessions.session(session_id, SessionDetails)
        view, details = cached.view, cached.extension(SessionDetails).snapshot()
        return await with_liveness(self.gateway.log, view), details

    async def replay_index(self, session_id: str) -> ReplayIndex:
        """The index keeps growing, and templates run in another thread, so give them only values taken from it."""
        return (await self.gateway.sessions.session(session_id, ReplayIndex)).extension(ReplayIndex)

    async def page(self, template: str, **values: Any) -> Response:
        """Renders a template that extends `layout.html`."""
        return await self.fragment(template, overview=await present_health(self.gateway), **values)

    async def fragment(self, template: str, **values: Any) -> Response:
        render = partial(TEMPLATES.get_template(template).render, context=self, **values)
        return HTMLResponse(await asyncio.get_running_loop().run_in_executor(RENDERER, render))


@dataclass(frozen=True)
class PageRoute:
    path: str
    scope: Scope
    handle: Callable[..., Awaitable[Response]]
    """Called with a `PageContext`, and the path's parameters by name."""
    method: Literal["GET", "POST"] = "GET"


def create_site(gateway: Gateway, previews: PreviewProxy) -> Starlette:
    begin = partial(PageContext, gateway, previews, seq=0, log_id="")
    failures = (Refused, ValidationError, Unavailable, HTTPException, Exception)
    return Starlette(
        routes=[Route(page.path, partial(_respond, begin, page), methods=[page.method]) for page in all_pages()],
        exception_handlers=dict.fromkeys(failures, partial(_fail, begin)),
    )


def all_pages() -> Iterator[PageRoute]:
    for module in pkgutil.iter_modules(pages.__path__, f"{pages.__name__}."):
        yield from import_module(module.name).PAGES


async def _respond(begin: partial[PageContext], page: PageRoute, request: Request) -> Response:
    context = begin(request)
    context.caller.require(page.scope)
    await check_filters(context.gateway.log, context.query(SharedFilters))
    now = await context.gateway.log.page(ReadEvents(limit=0))
    response = await page.handle(replace(context, seq=now.head, log_id=now.log_id), **request.path_params)
    response.headers.update(HEADERS)
    # This also keeps a preview from taking its frame to any other server.
    response.headers["Content-Security-Policy"] += f"; frame-src http://*.localhost:{request.url.port or 80}"
    return response


async def _fail(begin: partial[PageContext], request: Request, error: Exception) -> Response:
    problem = refusals.page_problem(error)
    if request.method != "GET":
        return problem_response(problem)
    response = await begin(request).fragment("problem.html", problem=problem)
    response.status_code = problem.status
    response.headers.update(HEADERS)
    return response
