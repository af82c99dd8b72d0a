"""Sets the other side of `wakeline run` to work before the command imports the rest of itself, which is slow.

With no gateway, that is the home's host. With one, it is the session. Neither reports a failure: the command takes
each step again in its usual way, and finds it done or meets the same failure. So this module must import little.
"""

import asyncio
import json
import os
import re
import sys
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wakeline.cli.caller import has_named_token, is_attended, is_remote, user_name
from wakeline.contracts.api_root import API
from wakeline.contracts.base import Refused
from wakeline.event_store.imports import import_large
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.checkout_mark import mark_of
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.stop_signals import stop_signals_held

COMPARE_SECONDS = 1
REPLY_SECONDS = 200
_FAILURES = (OSError, HTTPException, ValueError, Refused)
_PLAIN_URL = re.compile(r"http://[\w.:\[\]-]+(/[\w/-]*)?", re.ASCII)
"""The usual client reads a password, a query or a fragment in its own way, and may then not reach the session."""


async def run(flags: Mapping[str, Any], *, as_json: bool, issue: str | None, images: Sequence[Path], pr: bool) -> int:
    early = EarlyStart()
    async with AsyncExitStack() as stack:
        if not (is_remote() or images):  # A bad image is refused before anything starts.
            await stack.enter_async_context(_host_starting())
        elif flags["goal"] not in (None, "-") and not (issue is not None or images or pr):
            stack.enter_context(early.sending(flags))
        await asyncio.to_thread(import_large, "wakeline.cli.actions.run")
        from wakeline.cli.actions.run import run

        return await run(flags, as_json=as_json, issue=issue, images=images, pr=pr, early=early)


@asynccontextmanager
async def _host_starting() -> AsyncIterator[None]:
    from wakeline.launcher.hosting.election import use_host

    async def use() -> None:
        with suppress(Refused, OSError):
            async with use_host(Home.from_environment()):
                await asyncio.Future()

    using = asyncio.create_task(use())
    await asyncio.sleep(0)  # It spawns the host now, before an import competes with it for the interpreter.
    try:
        yield
    finally:
        using.cancel()
        await asyncio.wait([using])


class EarlyStart:
    """The request that starts a session, sent over plain HTTP to a gateway that sees the same checkout."""

    def __init__(self) -> None:
        self.key = str(uuid.uuid4())
        """With this `Idempotency-Key`, the request can be sent again."""
        self._awaited: HTTPConnection | None = None

    @property
    def is_awaited(self) -> bool:
        return self._awaited is not None

    @contextmanager
    def sending(self, flags: Mapping[str, Any]) -> Iterator[None]:
        with ExitStack() as stack:
            with suppress(*_FAILURES):
                url, repo = urlsplit(os.environ["WAKELINE_URL"]), str(Path(flags["repo"]).absolute())
                is_plain = _PLAIN_URL.fullmatch(os.environ["WAKELINE_URL"])
                if is_plain and url.hostname and given_token() and (mark := mark_of(repo)):
                    gateway = stack.enter_context(
                        closing(HTTPConnection(url.hostname, url.port or 80, timeout=COMPARE_SECONDS))
                    )
                    root = url.path.rstrip("/") + API
                    _post(gateway, f"{root}/checkouts/compare", {"path": repo, "mark": mark})
                    if json.loads(_reply(gateway) or "null") == {"same": True}:
                        # Ctrl-C must wait until the command can pause the session, or that would spend unseen.
                        stack.enter_context(stop_signals_held())
                        _post(gateway, f"{root}/sessions", _new_session(flags, repo), {"Idempotency-Key": self.key})
                        self._awaited = gateway
                        stack.callback(self._pause_if_unfollowed, gateway, root)
            yield

    async def reply(self) -> bytes | None:
        """The new session as JSON. None if the request was not sent, was refused, or got no reply."""
        return await asyncio.to_thread(self._take_reply) if self.is_awaited else None

    def _take_reply(self) -> bytes | None:
        gateway, self._awaited = self._awaited, None
        if gateway and gateway.sock:
            gateway.sock.settimeout(REPLY_SECONDS)
            with suppress(*_FAILURES):
                return _reply(gateway)
        return None

    def _pause_if_unfollowed(self, gateway: HTTPConnection, root: str) -> None:
        """For a command that fails before it takes the reply."""
        if not (reply := self._take_reply()):
            return
        name, paused = json.loads(reply)["session_id"], None
        gateway.close()  # The server may have dropped it by now. The next request connects again.
        gateway.timeout = REPLY_SECONDS
        with suppress(*_FAILURES):
            _post(gateway, f"{root}/sessions/{name}/pause", _signature())
            paused = _reply(gateway)
        state = "is now paused" if paused else f"may be running; see `wakeline status {name}`"
        sys.stderr.write(f"Session {name} had already started, and {state}.\n")


def _new_session(flags: Mapping[str, Any], repo: str) -> dict[str, Any]:
    mask = Secrets.from_environment(os.environ).mask
    masked = {"goal": mask(flags["goal"]), "test": flags["test"] and mask(flags["test"])}
    return {**flags, **masked, **_signature(), "repo": repo, "attended": is_attended()}


def _signature() -> dict[str, str]:
    return {} if has_named_token() else {"by": user_name()}


def _post(gateway: HTTPConnection, path: str, body: object, headers: Mapping[str, str] = {}) -> None:
    usual = {"Authorization": f"Bearer {given_token()}", "Content-Type": "application/json"}
    gateway.request("POST", path, json.dumps(body, allow_nan=False).encode(), {**usual, **headers})


def _reply(gateway: HTTPConnection) -> bytes | None:
    with gateway.getresponse() as response:
        return response.read() if response.status in (HTTPStatus.OK, HTTPStatus.CREATED) else None
