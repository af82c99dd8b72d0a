"""`Idempotency-Key`, with no table of keys, so that a repeat is recognised by any gateway, at any later time.

A request that starts a session derives the session's id from the key, and the store starts a session only once. The
first event's `causation_id` holds a digest of the request. Any other request derives the id of the event that records
it, and the store takes an id only once.
"""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from wakeline.contracts.base import Message, Refused, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import ID_ALPHABET, Claimed, ReservedId
from wakeline.event_store.client import Log
from wakeline.event_store.retry import poll

KEY_PATTERN = r"^[ -~]{1,255}$"
RACE_SECONDS = 5
"""How long the loser of a race waits for the winner's claim to be stored."""
Result = TypeVar("Result")
_LOCKS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""A repeat waits for the request that it repeats, or it could be refused for what that one has just done."""


async def record_once(
    log: Log,
    key: str,
    target: str,
    body: Message,
    record: Callable[[str], Awaitable[Result]],
    replay: Callable[[Envelope], Awaitable[Result]] | None,
) -> Result:
    """`record` gets the id for its first event. `replay` gives the reply to a repeat, from that event."""
    event_id = str(uuid.UUID(_digest(key, target, body)[:32]))
    async with _LOCKS.setdefault(event_id, asyncio.Lock()):
        found = (await log.page(ReadEvents(event_id=event_id, limit=1))).envelopes if replay else ()
        # A store of an older release ignores the filter.
        if replay and found and found[0].id == event_id:
            return await replay(found[0])
        return await record(event_id)


async def create_once(
    log: Log, key: str | None, target: str, body: Message, create: Callable[[ReservedId | None], Awaitable[Claimed]]
) -> Claimed:
    if key is None:
        return await create(None)
    reserved = ReservedId(cause=f"request:{_digest(key, target, body)}", session_id=session_id_of(key))
    if earlier := await _earlier(log, reserved):
        return earlier
    try:
        return await create(reserved)
    except Refused as refused:
        seconds = RACE_SECONDS if refused.code in ("conflict", "fenced") else 0
        if not (winner := await poll(lambda: _earlier(log, reserved), every=0.05, seconds=seconds)):
            raise
        return winner


def session_id_of(key: str) -> str:
    number = int(digest_of(key.encode()), 16)
    return "".join(ID_ALPHABET[number >> shift & 31] for shift in range(0, 55, 5))


def _digest(key: str, target: str, body: Message) -> str:
    if not re.fullmatch(KEY_PATTERN, key):
        raise Refused("invalid", "Idempotency-Key must be 1 to 255 printable ASCII characters")
    request = "\n".join((key, target, body.model_dump_json(exclude_defaults=True)))
    return digest_of(request.encode())


async def _earlier(log: Log, reserved: ReservedId) -> Claimed | None:
    for first in (await log.page(ReadEvents(session_id=reserved.session_id, limit=1))).envelopes:
        if first.causation_id != reserved.cause:
            raise Refused("key_reused", f"this Idempotency-Key began session {first.session_id}, for another request")
        return Claimed(session_id=reserved.session_id, seq=first.append_end)
    return None
