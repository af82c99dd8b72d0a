"""The API's addresses and limits, its errors, and what the feed says besides events."""

from typing import Literal

from wakeline.contracts.api_root import API as API
from wakeline.contracts.base import Message

MAX_BODY_BYTES = 512 * 1024
RAW = "application/octet-stream"
FEED = "/ws/events"
FEED_PROTOCOL = "wakeline"
TOKEN_PROTOCOL = "bearer."
"""A browser cannot set headers on a WebSocket, so it offers `FEED_PROTOCOL`, and this followed by the token."""
LOG_ID_HEADER = "Wakeline-Log-Id"
"""In the reply that opens the feed."""
TOO_SLOW = 4008
"""The close code for a client that fell behind. The reason is a `Dropped`."""


class Heartbeat(Message):
    type: Literal["heartbeat"] = "heartbeat"
    seq: int
    """The feed has sent all that was asked for, up to here."""


class Dropped(Message):
    error: Literal["too_slow"] = "too_slow"
    after: int
    """Connect again with this, and nothing is missed or repeated."""


class Problem(Message):
    """An error, as RFC 9457 lays it out."""

    title: str
    status: int
    code: str
    detail: str
