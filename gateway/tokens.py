"""The named tokens, as a fold of the log.

A follower of the bus cannot tell silence from being cut off, and would then honour a revoked token. So each check
first asks the store for the token events since the last, which is one indexed read.
"""

import asyncio
import secrets
import string
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import NewToken, TokenView
from wakeline.contracts.integrity import SYSTEM_SESSION, SecretPurged
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.tokens import PREFIX, RANDOM_CHARS, Caller, TokenCreated, TokenEvent, TokenRevoked
from wakeline.event_store.client import Log
from wakeline.event_store.retry import TryAgain, retry

STREAM = f"{SYSTEM_SESSION}/{TokenEvent.STREAM}"
TYPES = (TokenCreated.WIRE, TokenRevoked.WIRE, SecretPurged.WIRE)
RECHECK_SECONDS = 2
"""How long an open feed can outlast a revocation that the bus failed to deliver."""


def next_hash(secret: str) -> str:
    """A step along token, browser's key, browser's cookie, stored hash. None of them gives an earlier one."""
    return digest_of(secret.encode(errors="replace"))


def stored_hash(token: str) -> str:
    return next_hash(next_hash(next_hash(token)))


@dataclass
class Tokens:
    log_id: str = ""
    position: int = 0
    version: int = 0
    by_name: dict[str, TokenView] = field(default_factory=dict)
    """By the name in lower case."""
    names: dict[str, str] = field(default_factory=dict)
    """By hash, the key in `by_name`."""

    def add(self, envelope: Envelope) -> None:
        if not isinstance(event := envelope.event, TokenEvent):
            return
        key, self.version = event.name.lower(), envelope.stream_version
        if isinstance(event, TokenCreated):
            view = TokenView(name=event.name, scope=event.scope, created=envelope.time, created_by=event.by)
            # A purge may have made two names alike. Only the first then works.
            if self.by_name.setdefault(key, view) is view:
                self.names[event.hash] = key
        elif key in self.by_name:
            self.by_name[key] = self.by_name[key].model_copy(update={"revoked": envelope.time, "revoked_by": event.by})

    def caller(self, name: str) -> Caller | None:
        found = self.by_name.get(name.lower())
        return Caller(name=found.name, scope=found.scope) if found and not found.revoked else None

    def create(self, new: NewToken, token: str) -> TokenCreated:
        if taken := self.by_name.get(new.name.lower()):
            if taken.revoked:
                why = f"{taken.name} was revoked, and the log's record of that name must stay one token's"
                raise Refused("conflict", f"{why}; choose another, such as {taken.name}-2")
            raise Refused("conflict", f"there is already a token named {taken.name}")
        return TokenCreated(name=new.name, scope=new.scope, hash=stored_hash(token), by=new.by)

    def revoke(self, name: str, by: str) -> TokenRevoked | None:
        if (found := self.by_name.get(name.lower())) is None:
            raise Refused("not_found", "there is no token of that name; `wakeline token list` shows them")
        return None if found.revoked else TokenRevoked(name=found.name, by=by)


class TokenRegistry:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._tokens = Tokens()

    async def current(self) -> Tokens:
        """Has all that was stored before the call. A purge or a restored log is folded again from the start."""
        while True:
            tokens, after = self._tokens, self._tokens.position
            page = await self._log.page(ReadEvents(session_id=SYSTEM_SESSION, after=after, types=TYPES))
            if tokens is not self._tokens:
                continue
            news = [each for each in page.envelopes if each.seq > tokens.position]
            is_purged = bool(tokens.log_id) and any(each.type == SecretPurged.WIRE for each in news)
            if is_purged or tokens.log_id not in ("", page.log_id) or page.head < after:
                self._tokens = Tokens()
                continue
            for envelope in news:
                tokens.add(envelope)
            tokens.position = max(tokens.position, page.envelopes[-1].seq if page.more else page.head)
            if not page.more:
                tokens.log_id = page.log_id
                return tokens

    async def holder(self, hashed: str) -> Caller | None:
        tokens = await self.current()
        return tokens.caller(tokens.names[hashed]) if hashed in tokens.names else None

    async def is_revoked(self, caller: Caller) -> bool:
        return caller.name is not None and (await self.current()).caller(caller.name) != caller

    async def until_revoked(self, caller: Caller) -> None:
        heard = asyncio.Event()
        if caller.name is None:
            await heard.wait()
        async with self._log.signalling(heard, [TokenRevoked.WIRE], SYSTEM_SESSION):
            while not await self.is_revoked(caller):
                with suppress(TimeoutError):
                    await asyncio.wait_for(heard.wait(), RECHECK_SECONDS)
                heard.clear()

    async def create(self, new: NewToken) -> str:
        if self._log.secrets.mask(new.name) != new.name:
            raise Refused("invalid", "that name looks like a secret, and would be masked in the log")
        token = PREFIX + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(RANDOM_CHARS))
        await self._record(lambda tokens: tokens.create(new, token))
        return token

    async def revoke(self, name: str, by: str) -> TokenView:
        await self._record(lambda tokens: tokens.revoke(name, by))
        return (await self.current()).by_name[name.lower()]

    async def _record(self, decide: Callable[[Tokens], TokenEvent | None]) -> None:
        async def attempt() -> None:
            if (event := decide(tokens := await self.current())) is None:
                return
            if not await self._log.try_append(SYSTEM_SESSION, "gateway", [event], expected={STREAM: tokens.version}):
                raise TryAgain("the tokens kept changing while this was being recorded")

        await retry(attempt, wait=0, seconds=10)
