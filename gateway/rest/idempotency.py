"""`Idempotency-Key`, with no table of keys, so that a repeat is recognised by any gateway, at any later time.

For a request that starts a session, the key gives the session's id, and the store lets only one claim begin a session.
That claim's `causation_id` holds a digest of the request. Any other request gives the id of the event that records it,
and the store takes an id only once.
"""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar
from weakref import WeakValueDictionary

from wakeline.contracts import board
from wakeline.contracts.base import Message, Refused, digest_of
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.coordination import DiscoveryAccepted
from wakeline.contracts.gateway import Recorded
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.session import CancelRequested, MessageSent, PauseLifted, PauseRequested
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import ID_ALPHABET, Claimed, ReservedId
from wakeline.event_store.client import Log

KEY_PATTERN = r"^[ -~]{1,255}$"
RACE_SECONDS = 5
"""How long the loser of a race waits for the winner's claim to be stored."""
STEERING_EVENTS = (
    *(GateAnswered, MessageSent, CancelRequested, PauseRequested, PauseLifted, SteeringIssued, DiscoveryAccepted),
    *(board.TaskEdited, board.TaskLinked, board.TaskUnlinked, board.TaskCommented, board.TaskPromoted),
)
Result = TypeVar("Result")
_REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)
_TURNS: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""A repeat waits for the request that it repeats, or it could be refused for what that one has just done."""


def request_id() -> str | None:
    """The id for the event that records the request which is being served, if that has a key."""
    return _REQUEST_ID.get()


async def record_once(
    log: Log, key: str, target: str, body: Message, session_id: str | None, record: Callable[[], Awaitable[Result]]
) -> Result | Recorded:
    """A repeat of a request that steered `session_id` gets the first reply, also if it would now be refused."""
    event_id = str(uuid.UUID(_digest(key, target, body)[:32]))
    async with _TURNS.setdefault(event_id, asyncio.Lock()):
        if session_id and (earlier := await _recorded(log, session_id, event_id)):
            return earlier
        serving = _REQUEST_ID.set(event_id)
        try:
            return await record()
        finally:
            _REQUEST_ID.reset(serving)


async def _recorded(log: Log, session_id: str, event_id: str) -> Recorded | None:
    steered = log.read(session_id=session_id, types=[kind.WIRE for kind in STEERING_EVENTS])
    found = [Recorded(seq=each.append_end, type=each.type) async for each in steered if each.id == event_id]
    return next(iter(found), None)


async def create_once(
    log: Log, key: str | None, target: str, body: Message, create: Callable[[ReservedId | None], Awaitable[Claimed]]
) -> Claimed:
    if key is None:
        return await create(None)
    ticket = ReservedId(cause=f"request:{_digest(key, target, body)}", session_id=session_id_of(key))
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


def _digest(key: str, target: str, body: Message) -> str:
    if not re.fullmatch(KEY_PATTERN, key):
        raise Refused("invalid", "Idempotency-Key must be 1 to 255 printable ASCII characters")
    request = "\n".join((key, target, body.model_dump_json(exclude_defaults=True)))
    return digest_of(request.encode())


async def _earlier(log: Log, ticket: ReservedId) -> Claimed | None:
    for first in (await log.page(ReadEvents(session_id=ticket.session_id, limit=1))).envelopes:
        if first.causation_id != ticket.cause:
            raise Refused("key_reused", f"this Idempotency-Key began session {ticket.session_id}, for another request")
        return Claimed(session_id=ticket.session_id, seq=first.append_end)
    return None
