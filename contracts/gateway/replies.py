"""The API's replies that show no session or task: receipts, blobs and pages of events."""

from typing import Literal

from wakeline.contracts.base import Digest, Message
from wakeline.contracts.envelope import Envelope


class Seen(Message):
    same: bool


class StoredPack(Message):
    digest: Digest


Effect = Literal["running", "resumed", "queued", "waiting"]
"""The session had not stopped, or was carried on, or is left to its batch's runner, or stays stopped."""


class Recorded(Message):
    seq: int
    type: str
    effect: Effect | None = None
    """For a command to a session or a task."""
    note: str = ""
    """For the person: what else has happened, or why the session still waits."""
    also_dropped: tuple[str, ...] = ()
    """The tasks that need the one that was cancelled."""


class BlobText(Message):
    text: str


class EventPage(Message):
    events: tuple[Envelope, ...]
    next_cursor: int | None
    """The `after` of the next page, or its `before` when paging backwards. None on the last one."""
    head: int
    log_id: str
    """Changes when the store is restored. Pass it back with `after`."""
