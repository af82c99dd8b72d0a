"""`Idempotency-Key`, with no table of keys.

The key gives the session's id, and the store lets only one claim begin a session. That claim's `causation_id` holds a
digest of the request, so a repeat is recognised by any gateway, at any later time.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable

from wakeline.contracts.base import Message, Refused, digest_of
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import Claimed, Ticket
from wakeline.event_store.client import Log
from wakeline.gateway.sessions import ID_ALPHABET

KEY_PATTERN = r"^[ -~]{1,255}$"
RACE_SECONDS = 5
"""How long the loser of a race waits for the winner's claim to be stored."""


async def create_once(
    log: Log, key: str | None, target: str, body: Message, create: Callable[[Ticket | None], Awaitable[Claimed]]
) -> Claimed:
    if key is None:
        return await create(None)
    ticket = _ticket(key, target, body)
    if earlier := await _earlier(log, ticket):
        return earlier
    try:
        return await create(ticket)
    except Refused as refused:
        deadline = asyncio.get_running_loop().time() + (RACE_SECONDS if refused.code in ("conflict", "fenced") else 0)
        while not (winner := await _earlier(log, ticket)):
            if asyncio.get_running_loop().time() >= deadline:
                raise
            await asyncio.sleep(0.05)
        return winner


def session_id_of(key: str) -> str:
    number = int(digest_of(key.encode()), 16)
    return "".join(ID_ALPHABET[number >> shift & 31] for shift in range(0, 55, 5))


def _ticket(key: str, target: str, body: Message) -> Ticket:
    if not re.fullmatch(KEY_PATTERN, key):
        raise Refused("invalid", "Idempotency-Key must be 1 to 255 printable ASCII characters")
    request = "\n".join((key, target, body.model_dump_json(exclude_defaults=True)))
    return Ticket(session_id=session_id_of(key), cause=f"request:{digest_of(request.encode())}")


async def _earlier(log: Log, ticket: Ticket) -> Claimed | None:
    for first in (await log.page(ReadEvents(session_id=ticket.session_id, limit=1))).envelopes:
        if first.causation_id != ticket.cause:
            raise Refused("key_reused", f"this Idempotency-Key began session {ticket.session_id}, for another request")
        return Claimed(session_id=ticket.session_id, seq=first.append_end)
    return None
