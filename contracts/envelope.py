"""The envelope that every stored event arrives in, the catalogue of event types, and the bus's subjects."""

from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from wakeline.contracts import (
    agent,
    batches,
    board,
    coder,
    conductor,
    coordination,
    evaluation,
    findings,
    github,
    guardian,
    integrity,
    memory,
    network,
    outside,
    planner,
    progress,
    reviewer,
    session,
    telegram,
    tokens,
    webhooks,
    workspace,
)
from wakeline.contracts.base import Event, Message, Token, UnknownEvent

JETSTREAM = "WAKELINE"
PREVIOUS_HEADER = "Wakeline-Previous"
"""The `seq` of the session's event before this one, or 0. It shows a gap to a consumer of one session."""

_OWNERS = (
    session,
    planner,
    conductor,
    coordination,
    board,
    batches,
    coder,
    reviewer,
    guardian,
    memory,
    workspace,
    progress,
    network,
    agent,
    findings,
    outside,
    integrity,
    github,
    webhooks,
    telegram,
    evaluation,
    tokens,
)

EVENTS: dict[str, type[Event]] = {
    member.WIRE: member
    for module in _OWNERS
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Event) and "WIRE" in vars(member)
}
"""Every event class in those modules, by wire name."""


def decode(wire: str, version: int, data: dict[str, Any]) -> Event:
    """Upcast stored data of a known type to today's model. Fields that a newer Wakeline added are dropped."""
    kind = EVENTS[wire]
    if version > kind.VERSION:
        return kind.from_newer_version(version, data)
    for step in range(version, kind.VERSION):
        data = kind.upcast(step, data)
    try:
        return kind.model_validate(data)
    except ValidationError:  # Only now, because "ignore" also empties the models that keep unknown keys.
        return kind.model_validate(data, extra="ignore")


def event_subject(session_id: str = "*", worker: str = "*", wire: str = ">") -> str:
    """One filter selects a session, a worker or a type. `worker` is the holder of the session's lease."""
    return f"wakeline.events.{session_id}.{worker}.{wire}"


def delivered_subject(subject: str) -> str:
    """Where followers hear of an event, from JetStream or the store. Subscribing there needs no right to JetStream."""
    return subject.replace("wakeline.events.", "wakeline.delivered.", 1)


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
    """What decided it: a service, `event_store`, `gateway` (a command), `person` (a manual edit) or `import`."""
    causation_id: str | None
    """The last event that its source had seen, or `request:DIGEST` for a session opened with an idempotency key."""
    data: dict[str, Any]
    append_end: int
    """The `seq` of the last event that was stored together with it. State is whole only at such an end."""

    @cached_property
    def event(self) -> Event:
        """`data` as today's model. For what a newer Wakeline wrote, see `UnknownEvent` and `from_newer_version`."""
        if self.type not in EVENTS:
            return UnknownEvent(stored_in=self.stream.removeprefix(f"{self.session_id}/"))
        return decode(self.type, self.version, self.data)

    @property
    def is_newer_version(self) -> bool:
        """Its type is known, but its version is newer than this code can read."""
        return self.type in EVENTS and self.version > EVENTS[self.type].VERSION


def heartbeat_subject(session_id: str = "*") -> str:
    return f"wakeline.heartbeat.{session_id}"


class Heartbeat(Message):
    session_id: Token
    service: str
    interval_seconds: float
    agents: tuple[str, ...] = ()
    """The service's live agents: each is at work, or waiting for something that is not overdue."""
