"""Checking the store's hash chain, and erasing a secret from under it."""

from pydantic import Field

from wakeline.contracts.base import Digest, Event, Message, Request

SYSTEM_SESSION = "system"
"""Stands for the session of an event that belongs to none."""
PURGED = "[purged]"

MAX_SECRET_CHARS = 100_000


class Erasures(Message):
    payloads: dict[str, Digest]
    """By event id, the digest of the payload that was left."""
    blobs: dict[str, str]
    """By each erased blob's digest, that of the blob that stands in for it."""


class SecretPurged(Event, wire="SECRET_PURGED"):
    """A secret was erased from earlier payloads and blobs. The chain covers this event, and so vouches for them."""

    by: str
    reason: str
    events: int
    blobs: int
    erasures: Digest
    """A blob that holds `Erasures`."""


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
