"""A command's way to Wakeline: the gateway at `WAKELINE_URL`, or else the host of its home folder."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass

import httpx

from wakeline.cli.caller import has_named_token, is_remote, user_name
from wakeline.contracts.addresses import LOOPBACK_NAMES
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionSummary, SessionView
from wakeline.contracts.integrity import SessionForgotten
from wakeline.contracts.tokens import Caller
from wakeline.contracts.worker import UNSIGNED
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Client
from wakeline.launcher import this_machine
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.hosting.election import use_host
from wakeline.launcher.webhook_secrets import webhook_secrets

REMOTE_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Connection:
    client: Client
    home: Home
    address: Address | None
    """None when the gateway is at `WAKELINE_URL`, and this command hosts nothing."""
    secrets: Secrets

    async def find(self, prefix: str | None, *, unfinished: bool = False) -> SessionSummary:
        """The session whose id starts with `prefix`. With none, the latest one, or the latest that is `unfinished`."""
        if prefix is None:
            if latest := await self.client.sessions(limit=1, unfinished=unfinished):
                return latest[0]
            raise Refused("not_found", "there is no unfinished session" if unfinished else "there are no sessions yet")
        found = await self.client.sessions(limit=6, prefix=prefix[:100]) if prefix and prefix.isascii() else []
        if not found:
            if prefix and (ends := await self.forgotten(prefix)):
                raise SessionForgotten.model_validate(ends[0].data).refusal(ends[0].session_id, ends[0].time)
            raise Refused("not_found", f"there is no session {prefix[:100]!r}; `wakeline sessions` lists them")
        if len(found) > 1:
            raise Refused("invalid", f"{prefix!r} could mean {', '.join(session.session_id for session in found)}")
        return found[0]

    async def forgotten(self, prefix: str = "") -> list[Envelope]:
        """The SESSION_FORGOTTEN event of each session whose id starts with `prefix`."""
        ends = self.client.events(types=[SessionForgotten.WIRE])
        return [each async for each in ends if each.session_id.startswith(prefix)]

    async def view(self, prefix: str | None, *, unfinished: bool = False) -> SessionView:
        """As `find`, with the session's tasks, gates and spend."""
        return await self.client.session((await self.find(prefix, unfinished=unfinished)).session_id)

    async def caller(self) -> Caller:
        """The name under which this command acts, and its scope."""
        return await self.client.whoami() if has_named_token() else Caller(name=person(), scope="admin")

    @property
    def host(self) -> Address:
        if self.address is None:
            raise Refused("setup", "WAKELINE_URL is set, so this command can host nothing; unset it")
        return self.address

    def worker(self) -> AbstractAsyncContextManager["this_machine.Worker | None"]:
        """A worker in this process. None with a remote gateway, which has its own."""
        return this_machine.run_worker(self.home, self.address, self.secrets) if self.address else nullcontext()


def is_private() -> bool:
    """Whether a token that is sent to the gateway stays hidden from the network."""
    url = httpx.URL(os.environ.get("WAKELINE_URL", ""))
    return url.scheme != "http" or url.host in LOOPBACK_NAMES


@asynccontextmanager
async def connect(*other_secrets: str) -> AsyncIterator[Connection]:
    home = Home.from_environment()
    if is_remote():
        async with Client.connect(*_remote(), patience=REMOTE_PATIENCE_SECONDS) as client:
            yield Connection(client, home, None, Secrets.from_environment(os.environ))
        return
    this_machine.free_leftovers(home.cache)
    if home.forgetting.exists():
        sys.stderr.write(
            "A `wakeline forget` has not finished, so copies may be left. If it has ended, run it again.\n"
        )
    async with use_host(home) as address, Client.connect(address.gateway_url, address.token) as client:
        secrets = address.secrets(*other_secrets, *webhook_secrets(home))
        with home.logging_to("commands", secrets):
            yield Connection(client, home, address, secrets)


def person() -> str:
    """For a request's `by`. With a named token, the gateway puts in the name."""
    return UNSIGNED if has_named_token() else user_name()


def _remote() -> tuple[str, str]:
    url = os.environ["WAKELINE_URL"]
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise Refused("setup", f"WAKELINE_URL is not a URL: {error}") from error
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise Refused("setup", "WAKELINE_URL must look like http://127.0.0.1:8420")
    if (token := given_token()) is None:
        raise Refused("setup", "WAKELINE_URL is set, so WAKELINE_TOKEN must hold that gateway's token")
    return url, token
