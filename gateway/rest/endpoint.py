"""What a REST endpoint is: the model that it takes, the one that it gives, and its handler."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Awaitable, Callable
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from wakeline.contracts.base import Message, Refused
from wakeline.contracts.gateway import MAX_BODY_BYTES
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.tokens import OPERATOR, Caller, Scope
from wakeline.contracts.worker import Sent
from wakeline.event_store.client import Log
from wakeline.gateway.github.queues import QueueReader
from wakeline.gateway.tokens import TokenRegistry
from wakeline.gateway.views.batches import BatchCache
from wakeline.gateway.views.cache import SessionCache
from wakeline.gateway.views.conflicts import ConflictCache
from wakeline.gateway.views.supervision import Heartbeats

Download = Callable[[str, str | None], Awaitable[Sent]]
"""Puts a base of the repository at an address in the store, if the operator allows its host."""


class Gateway:
    """What every handler is given."""

    def __init__(
        self,
        log: Log,
        worker: str | None = None,
        github: GitHubAccess | None = None,
        download: Download | None = None,
        checkpoints: Path | None = None,
    ) -> None:
        self.log = log
        self.download = download
        self.worker = worker
        """Hosts the sessions whose requests name no worker."""
        self.github = github or GitHubAccess()
        """The only GitHub that it calls, and its own token. A home's host has no token, since it serves every shell."""
        self.heartbeats = Heartbeats(datetime.now(UTC))
        self.sessions = SessionCache(log, checkpoints)
        self.queues = QueueReader(log)
        self.batches = BatchCache(log, self.queues)
        self.conflicts = ConflictCache(log.bus)
        self.tokens = TokenRegistry(log)
        self.caller = OPERATOR
        self.request_id: str | None = None
        """For a request with an `Idempotency-Key`: the id for the first event that it records."""

    def for_request(self, caller: Caller, request_id: str | None) -> "Gateway":
        """A copy that shares everything else."""
        gateway = copy(self)
        gateway.caller, gateway.request_id = caller, request_id
        return gateway


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST"]
    path: str
    scope: Scope
    """The least that a token needs. Some inputs need more, which `permissions.py` decides."""
    takes: type[Message]
    """The query of a GET or of an upload, or else the JSON body."""
    gives: type[Message] | tuple[str, ...]
    """A model, or the media types of the `Response` that the handler makes itself."""
    handle: Callable[..., Awaitable[Message | Response]]
    """Called with the gateway, the input, and the path's parameters by name. Its docstring goes into the OpenAPI."""
    status: int = 200
    idempotent: bool = False
    """The handler also gets the `Idempotency-Key` header, as `key`."""
    upload: str | None = None
    """The media type of a body that is not JSON. The handler also gets the `request`, and reads the body itself."""


async def read_body(request: Request) -> bytes:
    return (await read_bounded(request, "the body", MAX_BODY_BYTES)).removeprefix(BOM_UTF8)


async def read_bounded(request: Request, what: str, limit: int) -> bytes:
    return b"".join([chunk async for chunk in stream_bounded(request, what, limit)])


async def stream_bounded(request: Request, what: str, limit: int) -> AsyncGenerator[bytes]:
    """A client that announces too much is refused before it sends any of it."""
    too_large = Refused("too_large", f"{what} is over the limit of {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for chunk in request.stream():
        if (limit := limit - len(chunk)) < 0:
            raise too_large
        yield chunk
