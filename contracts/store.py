"""Requests to the event store."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import Field

from wakeline.contracts.base import Digest, Done, Event, Message, Request, Token
from wakeline.contracts.envelope import Envelope

# NATS closes a connection that sends more than 1 MiB, headers included.
MAX_APPEND_BYTES = 900_000
MAX_SEQUEL_BYTES = 40_000
MAX_APPENDED_BLOB_BYTES = 32_000
"""For all the blobs of one append. Larger ones are stored before it."""
CHUNK_BYTES = 512 * 1024
MAX_SESSIONS_READ = 500
STALE_CURSOR = "stale_cursor"
"""The code of a refusal to read on from an event that the log does not have."""


class NewEvent(Message):
    id: str
    type: str = Field(pattern=r"^\w+(\.\w+)*$")
    version: int
    stream: str
    data: dict[str, Any]

    @classmethod
    def of(cls, session_id: str, event: Event, event_id: str, data: dict[str, Any]) -> "NewEvent":
        stream = f"{session_id}/{event.stream}"
        return cls(id=event_id, type=event.WIRE, version=event.VERSION, stream=stream, data=data)


class Blob(Message):
    """Content that an event names by its digest, and that is stored in the same append. It is not masked."""

    content: bytes


class Lease(Message):
    """The right to write for a session or a part of one. Each new holder has the next epoch."""

    name: str
    epoch: int
    worker: Token


class Appended(Message):
    first_seq: int
    last_seq: int
    envelopes: tuple[Envelope, ...] = ()
    """For an append with `echo`, unless it is a repeat: its events, and those of its `sequel` if that was stored."""
    previous: int = 0
    """The `seq` of the session's event before the first of `envelopes`."""


class Sequel(Message):
    """A second append, which was decided from the first one before that was stored."""

    append: "Append"
    after: int
    """It is left out unless this was the session's last event before the first append, or if it is refused."""
    until: datetime
    """The time that the decision took the first append to have. It is also left out if the store's clock is later."""


class Append(Request[Appended]):
    """Stores all of its events or none, but see `until`. Sent again, it gets the same reply and stores nothing.

    Refusals: `conflict` (a stream has moved on), `fenced` (a lease has), `too_large`, `storage`.
    """

    SUBJECT = "wakeline.store.append"

    session_id: Token
    source: str
    events: tuple[NewEvent, ...] = Field(min_length=1)
    blobs: tuple[Blob, ...] = ()
    causation_id: str | None = None
    expected: dict[str, int] = Field(default_factory=dict)
    """The version that each of these streams must be at; 0 for one with no events."""
    holding: tuple[Lease, ...] = ()
    """Leases that must still be at these epochs."""
    granting: tuple[Lease, ...] = ()
    """Leases that move on to these epochs, each one more than its last."""
    until: datetime | None = None
    """Set if each event is a decision of its own, which took those before it to have this time. If the store's clock
    is later, only the first is stored."""
    sequel: Sequel | None = None
    """Stored in the same commit."""
    echo: bool = False
    """Asks for the envelopes in the reply, which comes sooner than the bus delivers them."""
    is_urgent: bool = True
    """False if no other process acts on these events, so that the bus may get them a little later, with others."""

    def envelope(self, event: NewEvent, seq: int, stream_version: int, time: datetime, append_end: int) -> Envelope:
        return Envelope(
            seq=seq,
            id=event.id,
            type=event.type,
            version=event.version,
            time=time,
            session_id=self.session_id,
            stream=event.stream,
            stream_version=stream_version,
            source=self.source,
            causation_id=self.causation_id,
            data=event.data,
            append_end=append_end,
        )


class ImportEvents(Request[Appended]):
    """Stores whole sessions from elsewhere, all or none. Their events get new `seq`s, and keep everything else.

    One that a cluster was running is suspended in the same transaction, so that no service takes it.

    Refusals: `conflict` (a session or an event is already here), `invalid`, `too_large`, `storage`.
    """

    SUBJECT = "wakeline.store.import"

    envelopes: Digest
    """A blob of envelopes as JSON Lines, in order. Their `seq` and `append_end` say only what was stored together."""


class Page(Message):
    envelopes: tuple[Envelope, ...]
    head: int
    """The last `seq` in the whole store when the page was read."""
    more: bool
    log_id: str
    """Stays through restarts, and changes when the store is restored from a copy."""


class ReadEvents(Request[Page]):
    """A page ends at `limit` events or near the payload limit, whichever comes first."""

    SUBJECT = "wakeline.store.read"

    after: int = Field(default=0, ge=0, lt=2**63)
    until: int | None = Field(default=None, ge=0, lt=2**63)
    session_id: str | None = None
    event_id: str | None = None
    session_prefix: str = ""
    """Only sessions whose ids start with this. No index has it, so give `types` too."""
    session_ids: tuple[str, ...] = Field(default=(), max_length=MAX_SESSIONS_READ)
    """Only these sessions, if any are given."""
    stream: str | None = None
    """With `session_ids`, only this stream of each, such as `memory`. Their other events then cost nothing."""
    session_lacks: str | None = None
    """Only sessions that have no event of this type."""
    types: tuple[str, ...] = ()
    mentioning: tuple[str, ...] = ()
    """Only events with one of these texts anywhere in them. The store looks through each, so give `types` too."""
    limit: int = Field(default=1000, ge=0, le=5000)
    newest_first: bool = False


class StoreIdentity(Message):
    database_id: str
    """Stores that have the same one share a database."""
    since: datetime


class Identify(Request[StoreIdentity]):
    """A store asks this before it serves, so that one bus never carries two logs."""

    SUBJECT = "wakeline.store.identify"


class RequireStream(Request[Done]):
    """Has the store make the JetStream stream, for a consumer. A home's own NATS has none until then."""

    SUBJECT = "wakeline.store.stream"


class Chunk(Message):
    content: bytes
    count: int
    """How many chunks the blob has."""
    stand_in: str | None = None
    """Set if a purge rewrote the blob: the digest of the masked copy, which this chunk belongs to."""


def chunks_of(content: bytes) -> Iterator[Chunk]:
    starts = range(0, len(content) or 1, CHUNK_BYTES)
    return (Chunk(content=content[start : start + CHUNK_BYTES], count=len(starts)) for start in starts)


class PutChunk(Request[Done]):
    """Stores part of a blob. The blob can be read once all of its chunks are in."""

    SUBJECT = "wakeline.store.put"

    digest: Digest
    index: int = Field(ge=0)
    chunk: Chunk


class GetChunk(Request[Chunk]):
    SUBJECT = "wakeline.store.get"

    digest: Digest
    index: int = Field(ge=0)


# A deployment's NATS lists the store's subjects, so the requests below add none. Their fields tell them apart.
MAX_BATCH = 1000


class PutBlobs(Request[Done]):
    """Stores blobs of up to `CHUNK_BYTES` together. Each comes as a zlib stream, which is how the store keeps it."""

    SUBJECT = PutChunk.SUBJECT

    compressed: tuple[bytes, ...] = Field(max_length=MAX_BATCH)


class Chunks(Message):
    chunks: tuple[Chunk, ...]


class GetFirstChunks(Request[Chunks]):
    """The first chunk of as many of these blobs as fit in a reply, in order."""

    SUBJECT = GetChunk.SUBJECT

    digests: tuple[Digest, ...] = Field(min_length=1, max_length=MAX_BATCH)


class Digests(Message):
    digests: tuple[Digest, ...]


class FindMissing(Request[Digests]):
    """Which of these blobs are not whole in the store. A purged one is not missing, so that it is not sent again."""

    SUBJECT = GetChunk.SUBJECT

    among: tuple[Digest, ...] = Field(max_length=MAX_BATCH)


class NameBlobs(Request[Done]):
    """Gives stored blobs a second name. A name that is taken stays as it is."""

    SUBJECT = PutChunk.SUBJECT

    names: dict[str, Digest] = Field(max_length=MAX_BATCH)


class Names(Message):
    names: dict[str, Digest]


class FindNames(Request[Names]):
    SUBJECT = GetChunk.SUBJECT

    names: tuple[str, ...] = Field(max_length=MAX_BATCH)


class ReplyPart(Message):
    content: bytes
    next: "ReadPart | None" = None


class LargeRequest(Request[ReplyPart]):
    """Its reply may not fit in one message, so it comes in parts. See `event_store.downloads`."""


class ReadPart(LargeRequest):
    SUBJECT = "wakeline.download.{responder}"

    responder: Token
    key: Token
