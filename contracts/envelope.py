"""A stored event as everyone receives it, and the subjects that carry it."""

from datetime import datetime
from functools import cached_property
from typing import Any

from wakeline.contracts.base import Event, Message
from wakeline.contracts.catalogue import decode

JETSTREAM = "WAKELINE"
PREVIOUS_HEADER = "Wakeline-Previous"
"""The `seq` of the session's event before this one, or 0. It shows a gap to a consumer of one session."""


def event_subject(session_id: str = "*", worker: str = "*", wire: str = ">") -> str:
    """One filter selects a session, a worker or a type. `worker` is the holder of the session's lease."""
    return f"wakeline.events.{session_id}.{worker}.{wire}"


class Envelope(Message):
    seq: int
    """The global order, from 1, with no gaps."""
    id: str
    type: str
    version: int
    time: datetime
    session_id: str
    stream: str
    stream_version: int
    source: str
    causation_id: str | None
    """The last event that its source had seen, or `request:DIGEST` for a session opened with an idempotency key."""
    data: dict[str, Any]
    append_end: int
    """The `seq` of the last event that was stored together with it. State is whole only at such an end."""

    @cached_property
    def event(self) -> Event:
        return decode(self.type, self.version, self.data)
