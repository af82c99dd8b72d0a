"""A session's events with their blobs, and the checks that an imported session must pass."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby

from wakeline.contracts.base import UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.references import blobs_of, change_lists_of, possible_blobs_of
from wakeline.contracts.session import Claim, RunImported, SessionForked, SessionStarted
from wakeline.contracts.store import MAX_APPEND_BYTES
from wakeline.contracts.workspace import ChangeList
from wakeline.gateway.exchange.bases import Bases
from wakeline.gateway.views.sessions import BEGINNINGS

Beginning = SessionStarted | SessionForked | RunImported
MAX_EPOCH = 2**31
_TOKEN = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FOLDER_NAMES = ("workspace_id", "task_id")


@dataclass(frozen=True)
class SessionBundle:
    place: str
    """The file and the line where it begins, for messages."""
    envelopes: tuple[Envelope, ...]
    blobs: Mapping[str, bytes]
    """The blobs that its events name, by digest."""
    only_ancestor: bool = False
    """It was exported only as a fork's ancestor, so any stored copy that has the fork point will do."""
    bases: Bases = field(default_factory=Bases)
    """The bases of every session in the archive that it came from."""

    @property
    def session_id(self) -> str:
        return self.envelopes[0].session_id

    @property
    def beginning(self) -> Beginning:
        event = self.envelopes[0].event
        assert isinstance(event, Beginning)
        return event


def check_event(envelope: Envelope) -> None:
    """Raise `ValueError` for an event that must not be stored."""
    for kind, name in (("a session's", envelope.session_id), ("an event's", envelope.id)):
        if not _TOKEN.fullmatch(name):
            raise ValueError(f"{name[:80]!r} cannot be {kind} id")
    if envelope.version < 1:
        raise ValueError("an event's version counts from 1")
    if envelope.time.utcoffset() != timedelta(0):
        raise ValueError("the event's time is not in UTC")
    if envelope.is_newer_version:
        raise ValueError(UpgradeNeeded(envelope.type, envelope.version).detail)
    event = envelope.event
    if envelope.stream != f"{envelope.session_id}/{event.stream}":
        raise ValueError(f"this {envelope.type} does not belong in the stream {envelope.stream[:200]!r}")
    for key in _FOLDER_NAMES:
        if _leaves_its_folder(name := str(envelope.data.get(key) or "")):
            raise ValueError(f"{name[:80]!r} cannot be a {key}")


def check_session(envelopes: Sequence[Envelope]) -> None:
    first = envelopes[0]
    if first.type not in BEGINNINGS:
        raise ValueError(f"it begins with {first.type}, so its start is missing")
    if any(envelope.type in BEGINNINGS for envelope in envelopes[1:]):
        raise ValueError("it begins twice")
    versions: Counter[str] = Counter()
    for envelope in envelopes:
        versions[envelope.stream] += 1
        if envelope.stream_version != versions[envelope.stream]:
            raise ValueError(f"event {versions[envelope.stream]} of {envelope.stream[:200]} is missing or out of order")
    epochs = [envelope.event.epoch for envelope in envelopes if isinstance(envelope.event, Claim)]
    if epochs and isinstance(first.event, RunImported):
        raise ValueError("a run that another tool made cannot have been resumed")
    if epochs != sorted(set(epochs)) or not all(0 < epoch < MAX_EPOCH for epoch in epochs):
        raise ValueError("its epochs do not count up")
    _check_appends(envelopes)


def _check_appends(envelopes: Sequence[Envelope]) -> None:
    for end, group in groupby(envelopes, lambda envelope: envelope.append_end):
        append = list(group)
        if [envelope.seq for envelope in append] != list(range(end - len(append) + 1, end + 1)):
            raise ValueError(f"some of the events that were stored together with event {append[0].seq} are missing")
        if sum(len(envelope.model_dump_json().encode()) for envelope in append) > MAX_APPEND_BYTES:
            raise ValueError(f"the append at event {append[0].seq} is over the limit of {MAX_APPEND_BYTES:,} bytes")


def named_blobs(envelope: Envelope, blobs: Mapping[str, bytes]) -> Iterator[str]:
    """An event's blobs, then the files in its snapshots. Each must be in `blobs` before the next is asked for."""
    yield from blobs_of(envelope.event)
    yield from (digest for digest in possible_blobs_of(envelope) if digest in blobs)
    for digest in change_lists_of(envelope.event):
        changes = ChangeList.model_validate_json(blobs[digest])
        for change in changes.changes:
            if {"", ".", "..", ".git"}.intersection(change.path.lower().split("/")) or "\0" in change.path:
                raise ValueError(f"a snapshot changes {change.path[:200]!r}, which is no file of a repository")
        yield from blobs_of(changes)


def _leaves_its_folder(name: str) -> bool:
    return name.startswith("/") or ".." in name.split("/") or "\0" in name
