"""Finds the pages, and serves them."""

import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.store import ReadEvents
from wakeline.gateway.auth import problem_response
from wakeline.gateway.dashboard import pages
from wakeline.gateway.dashboard.mount import HEADERS
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.dashboard.previews import Previews
from wakeline.gateway.dashboard.progress import Tracker
from wakeline.gateway.dashboard.reels import Reels
from wakeline.gateway.problems import problem_of
from wakeline.gateway.rest.endpoint import Gateway


def create_site(gateway: Gateway, previews: Previews) -> Starlette:
    begin = partial(Visit, gateway, previews, Tracker(gateway.log), Reels(gateway.log), seq=0, log_id="")
    failures = (Refused, ValidationError, Unavailable, HTTPException, Exception)
    return Starlette(
        routes=[Route(page.path, partial(_respond, begin, page), methods=[page.method]) for page in _pages()],
        exception_handlers=dict.fromkeys(failures, partial(_fail, begin)),
    )


def _pages() -> Iterator[Page]:
    for module in pkgutil.iter_modules(pages.__path__, f"{pages.__name__}."):
        yield from import_module(module.name).PAGES


async def _respond(begin: partial[Visit], page: Page, request: Request) -> Response:
    visit = begin(request)
    now = await visit.gateway.log.page(ReadEvents(limit=0))
    response = await page.handle(replace(visit, seq=now.head, log_id=now.log_id), **request.path_params)
    response.headers.update(HEADERS)
    # This also keeps a preview from taking its frame to any other server.
    response.headers["Content-Security-Policy"] += f"; frame-src http://*.localhost:{request.url.port or 80}"
    return response


async def _fail(begin: partial[Visit], request: Request, error: Exception) -> Response:
    problem = problem_of(error)
    if request.method != "GET":
        return problem_response(problem)
    response = await begin(request).fragment("problem.html", problem=problem, overview=None)
    response.status_code = problem.status
    response.headers.update(HEADERS)
    return response
