"""What a REST endpoint is: the model that it takes, the one that it gives, and its handler."""

from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from starlette.requests import Request

from wakeline.contracts.base import Message, Refused
from wakeline.contracts.gateway import MAX_BODY_BYTES
from wakeline.event_store.client import Log
from wakeline.gateway.views.health.pulse import Pulse
from wakeline.gateway.views.session_index import Directory


@dataclass(frozen=True)
class Gateway:
    log: Log
    worker: str | None = None
    """Hosts the sessions whose requests name no worker."""
    pulse: Pulse = field(default_factory=lambda: Pulse(datetime.now(UTC)), compare=False)

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.log)


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST"]
    path: str
    takes: type[Message]
    """The query of a GET, or the body of a POST."""
    gives: type[Message]
    handle: Callable[..., Awaitable[Message]]
    """Called with the gateway, the input, and the path's parameters by name. Its docstring goes into the OpenAPI."""
    status: int = 200
    idempotent: bool = False
    """The handler also gets the `Idempotency-Key` header, as `key`."""


async def read_body(request: Request) -> bytearray:
    return (await read_bounded(request, "the body", MAX_BODY_BYTES)).removeprefix(BOM_UTF8)


async def read_bounded(request: Request, what: str, limit: int) -> bytearray:
    """A client that announces too much is refused before it sends any of it."""
    too_large = Refused("too_large", f"{what} is over the limit of {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return body
