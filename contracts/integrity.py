"""Checking the store's hash chain, and erasing a secret or whole sessions from under it."""

from datetime import datetime

from pydantic import Field

from wakeline.contracts.base import Digest, Event, Message, Refused, Request, Token

SYSTEM_SESSION = "system"
"""Stands for the session of an event that belongs to none."""
PURGED = "[purged]"
FORGOTTEN = "[forgotten]"

MAX_SECRET_CHARS = 100_000


class Erasures(Message):
    payloads: dict[str, Digest]
    """By event id, the digest of the payload that was left."""
    blobs: dict[str, str]
    """By each erased blob's digest, that of the blob that stands in for it."""


class Erased(Event):
    """Earlier payloads and blobs were changed. The chain covers this event, and so vouches for what was left."""

    by: str
    reason: str
    events: int
    erasures: Digest
    """A blob that holds `Erasures`."""


class SecretPurged(Erased, wire="SECRET_PURGED"):
    """A secret was erased from earlier payloads and blobs. The chain covers this event, and so vouches for them."""

    blobs: int


class ContentForgotten(Erased, wire="CONTENT_FORGOTTEN"):
    """Sessions' events were erased, with what was learnt from them and the blobs that nothing else needs."""


ERASING = (SecretPurged.WIRE, ContentForgotten.WIRE)
"""After one of these, whatever was read from the log before may hold erased content, and has to be dropped."""


class EventForgotten(Event, wire="EVENT_FORGOTTEN"):
    """Stands in the place of an erased event, under its `seq`, id, time and stream. It is never appended."""

    was: str
    """The type that it had. The hash chain covers that, and `was_version`."""
    was_version: int


class SessionForgotten(Event, wire="SESSION_FORGOTTEN"):
    """The last event of a session or an eval whose other events were all erased."""

    by: str
    reason: str
    began: datetime
    events: int
    cost_usd: float | None
    """Of its own model calls. None if one had no known price."""

    def refusal(self, session_id: str, time: datetime) -> Refused:
        why = f": {' '.join(self.reason.split())}" if self.reason.strip() else ""
        return Refused("not_found", f"session {session_id} was forgotten by {self.by} on {time:%Y-%m-%d}{why}")


class Purged(Message):
    seq: int | None
    """The SECRET_PURGED event. None when the secret was nowhere to be found."""
    events: int
    blobs: int


class Purge(Request[Purged]):
    SUBJECT = "wakeline.store.purge"

    secret: str = Field(min_length=8, max_length=MAX_SECRET_CHARS, repr=False)
    by: str = Field(max_length=200)
    reason: str = Field(default="", max_length=2000)


class Forgetting(Message):
    """What a `Forget` erases."""

    head: int
    """The log's last `seq` when this was worked out."""
    sessions: dict[str, str]
    """By the id of each session and eval, the start of its goal."""
    items: tuple[str, ...]
    """Queues' items, as `queue-1/Q2`. Each keeps its outcome and its cost."""
    memories: int
    bullets: int
    patterns: int
    quoted_in: tuple[str, ...]
    """Other sessions whose agents were given some of those. Their transcripts stay as they are."""
    seq: int | None = None
    """The CONTENT_FORGOTTEN event, if it was done and there was something to erase."""

    @property
    def is_empty(self) -> bool:
        return not (self.sessions or self.items or self.memories or self.bullets or self.patterns)


class Forget(Request[Forgetting]):
    """Also finishes any earlier one that was cut off. Refused with `conflict` if something else needs the content."""

    SUBJECT = Purge.SUBJECT

    session_id: Token | None = None
    root: str | None = None
    """A checkout's path. With `identity`, every other clone of its repository is meant too."""
    identity: str | None = None
    clones: tuple[str, ...] = ()
    """The paths of Wakeline's own clones of it, in which queues' items may wait."""
    with_forks: bool
    by: str = Field(max_length=200)
    reason: str = Field(default="", max_length=2000)
    as_of: int | None = None
    """The `head` of the answer that a person agreed to. Without it, nothing is erased."""


class Anchor(Message):
    """A point on the chain. Kept elsewhere, it shows later that the log up to it was not cut short or rewritten."""

    seq: int = Field(ge=1)
    chain: str = Field(pattern=r"^[0-9a-f]{64}$")


class Fault(Message):
    seq: int
    problem: str


class Verification(Message):
    events: int
    """How many events passed, counting from the first."""
    blobs: int
    purged_events: int
    anchor: Anchor | None
    fault: Fault | None


class Verify(Request[Verification]):
    SUBJECT = "wakeline.store.verify"

    anchor: Anchor | None = None
