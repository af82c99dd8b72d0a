"""`verify` walks the hash chain, and names the first event that was altered or is missing.

`purge` erases a secret from payloads and blobs. The chain holds only their digests, so it stays valid.
`forget` (in `forgetting`) builds on the same steps.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from wakeline.contracts.base import Event, Refused, UpgradeNeeded, digest_of
from wakeline.contracts.bases import BaseListing, ObjectPage, listing_names
from wakeline.contracts.envelope import EVENTS, Envelope
from wakeline.contracts.integrity import (
    ERASING,
    PURGED,
    SYSTEM_SESSION,
    Anchor,
    Erased,
    Erasures,
    EventForgotten,
    Fault,
    Purge,
    Purged,
    SecretPurged,
    SessionForgotten,
    Verification,
)
from wakeline.contracts.memory import MemoryEvent
from wakeline.contracts.references import blobs_of, change_lists_of, digests_in
from wakeline.contracts.session import BaseMoved, SessionStarted
from wakeline.contracts.store import Append
from wakeline.contracts.workspace import ChangeList
from wakeline.event_store import appends
from wakeline.event_store.client import new_event
from wakeline.event_store.cut_secrets import SecretParts, StoredFiles
from wakeline.event_store.database import StoredRow, Transaction
from wakeline.event_store.record import GENESIS, Record, canonical, chain_link
from wakeline.event_store.secrets import Secrets, each_text

_SECRET_LINE = re.compile(r"\S{16,}")
"""Other lines, such as a key's `BEGIN` line, also stand in files that hold no secret."""


class _Broken(Exception):
    """Completes the sentence "event N ..."."""


def verify(log: Transaction, anchor: Anchor | None) -> Verification:
    check = _ChainCheck(log, anchor)
    fault = check.run()
    return Verification(
        events=check.seq,
        blobs=len(check.blobs.verified),
        purged_events=len(check.erasures.payloads),
        anchor=Anchor(seq=check.seq, chain=check.chain) if check.seq else None,
        fault=fault,
    )


def require_sound(log: Transaction, stays: Callable[[Envelope], bool] = lambda _: False) -> set[str]:
    """An erasure vouches for what it leaves, so it could hide an alteration.

    Gives the blobs that the events which stay may need, so that one pass over the log serves both ends.
    """
    check = _ChainCheck(log, None, stays)
    if fault := check.run():
        raise Refused("damaged", f"event {fault.seq} {fault.problem}, so nothing was erased")
    return check.staying.verified | check.mentioned


class _ChainCheck:
    def __init__(
        self, log: Transaction, anchor: Anchor | None, stays: Callable[[Envelope], bool] = lambda _: False
    ) -> None:
        self.log = log
        self.anchor = anchor
        self.stays = stays
        self.erasures = _erasures(log)
        self.forgotten = log.sessions_with(SessionForgotten.WIRE)
        self.seq, self.chain = 0, GENESIS
        self.last_in_session: dict[str, int] = {}
        self.blobs, self.staying = _BlobCheck(log, self.erasures), _BlobCheck(log, self.erasures)
        self.mentioned: set[str] = set()
        """A blob is never deleted on a guess, so any value that looks like its digest keeps it."""

    def run(self) -> Fault | None:
        try:
            for row in self.log.rows():
                self._step(row)
            if self.seq < max(self.log.last_indexed(), self.anchor.seq if self.anchor else 0):
                raise _Broken("is missing")
        except _Broken as broken:
            return Fault(seq=self.seq + 1, problem=str(broken))
        return None

    def _step(self, row: StoredRow) -> None:
        if row.seq != self.seq + 1:
            raise _Broken("is missing")
        try:
            record = Record.unpack(row.seq, row.state)
        except Refused as error:
            raise _Broken("was altered: it cannot be read") from error
        envelope = record.envelope
        self._check_record(row, record)
        if self.anchor and self.anchor.seq == row.seq and self.anchor.chain != record.chain:
            raise _Broken("does not match the anchor: it, or an event before it, was rewritten")
        if self.stays(envelope):
            if envelope.type not in EVENTS or envelope.is_newer_version:
                raise UpgradeNeeded(envelope.type, envelope.version)
            self.staying.check(envelope)
            self.mentioned.update(digests_in(envelope))
        elif not envelope.is_newer_version:
            self.blobs.check(envelope)
        self.seq, self.chain = row.seq, record.chain
        self.last_in_session[envelope.session_id] = row.seq

    def _check_record(self, row: StoredRow, record: Record) -> None:
        envelope = record.envelope
        if record.chain != chain_link(self.chain, self._as_chained(envelope), record.worker, record.payload_digest):
            raise _Broken("was altered: it does not follow from the event before it")
        if digest_of(canonical(envelope.data)) != self.erasures.payloads.get(envelope.id, record.payload_digest):
            raise _Broken("was altered: its payload does not match its digest")
        filed = (envelope.seq, envelope.stream, envelope.stream_version, envelope.type)
        indexed = (envelope.id, envelope.session_id, envelope.type)
        previous = self.last_in_session.get(envelope.session_id, 0)
        if (filed, indexed, previous) != ((row.seq, *row.filed), row.indexed, record.previous):
            raise _Broken("was altered: the store's index does not match it")

    def _as_chained(self, envelope: Envelope) -> Envelope:
        """With the type that it was stored under. Only whole sessions and memories can be forgotten."""
        if envelope.type != EventForgotten.WIRE:
            if envelope.session_id in self.forgotten and envelope.type != SessionForgotten.WIRE:
                raise _Broken("was altered: its session is recorded as forgotten, and it is not erased")
            return envelope
        was, version = str(envelope.data.get("was")), envelope.data.get("was_version")
        is_memory = envelope.session_id == SYSTEM_SESSION and issubclass(EVENTS.get(was, Event), MemoryEvent)
        if envelope.id not in self.erasures.payloads or not (is_memory or envelope.session_id in self.forgotten):
            raise _Broken("was erased, and no `forget` records that")
        return envelope.model_copy(update={"type": was, "version": version})


class _BlobCheck:
    def __init__(self, log: Transaction, erasures: Erasures) -> None:
        self.log = log
        self.erasures = erasures
        self.verified: set[str] = set()

    def check(self, envelope: Envelope) -> None:
        try:
            for digest in blobs_of(envelope.event):
                self._check_blob(digest)
            for digest in change_lists_of(envelope.event):
                for content in blobs_of(ChangeList.model_validate_json(self.log.blobs.get(digest))):
                    self._check_blob(content)
            if isinstance(event := envelope.event, SessionStarted | BaseMoved):
                for root in event.repository.roots:
                    self._check_base(root)
        except Refused as refused:
            raise _Broken(f"is incomplete: {refused.detail}") from refused
        except ValueError as error:
            raise _Broken("is not valid") from error

    def _check_base(self, root: str) -> None:
        for digest in set(self.log.blobs.named(listing_names(root)).values()) - self.verified:
            self._check_blob(digest)
            listing = BaseListing.model_validate_json(self.log.blobs.get(digest))
            for page in set(listing.pages) - self.verified:
                self._check_blob(page)
                for content in blobs_of(ObjectPage.model_validate_json(self.log.blobs.get(page))):
                    self._check_blob(content)
            for commit in listing.submodules.values():
                self._check_base(commit)

    def _check_blob(self, digest: str) -> None:
        if digest in self.verified:
            return
        expected = digest
        for _ in self.erasures.blobs:
            expected = self.erasures.blobs.get(expected, expected)
        if self.log.blobs.stand_in(digest) not in (None, expected):
            raise Refused("damaged", f"blob {digest[:12]} was replaced, and no purge records that")
        self.log.blobs.get(digest)
        self.verified.add(digest)


def _erasures(log: Transaction) -> Erasures:
    """The digests that erasures recorded for what they rewrote. An unreadable one is reported when it is reached."""
    payloads: dict[str, str] = {}
    blobs: dict[str, str] = {}
    for seq, state in log.states(types=ERASING):
        with suppress(Refused, ValueError):
            erasures = erasures_of(log, Record.unpack(seq, state).envelope)
            payloads |= erasures.payloads
            blobs |= erasures.blobs
    return Erasures(payloads=payloads, blobs=blobs)


def erasures_of(log: Transaction, envelope: Envelope) -> Erasures:
    return Erasures.model_validate_json(log.blobs.get(Erased.model_validate(envelope.data).erasures))


def overwrite(log: Transaction, record: Record, **changes: object) -> str:
    """Changes fields of an event's envelope, and gives the digest of the payload that is left."""
    fields = {name: getattr(record.envelope, name) for name in Envelope.model_fields}
    envelope = Envelope.model_validate(fields | changes)
    log.overwrite(replace(record, envelope=envelope))
    return digest_of(canonical(envelope.data))


def record_event(log: Transaction, session_id: str, event: Event) -> int:
    request = Append(session_id=session_id, source="event_store", events=(new_event(session_id, event, Secrets()),))
    return appends.append(log, request, log.began).last_seq


def spellings(secret: str) -> Secrets:
    """A tool call's arguments are JSON inside JSON, where a secret's quotes and line ends are escaped.

    Line numbers, diff signs and indentation split a secret of several lines, such as a private key.
    """
    wholes = [secret, *filter(_SECRET_LINE.fullmatch, map(str.strip, secret.splitlines()))]
    escaped = (json.dumps(each, ensure_ascii=as_ascii)[1:-1] for each in wholes for as_ascii in (False, True))
    return Secrets([*wholes, *escaped], PURGED)


def records_with(log: Transaction, secrets: Secrets) -> list[Record]:
    return [record for record, _ in _purged_data(log, secrets)]


def _purged_data(log: Transaction, secrets: Secrets) -> list[tuple[Record, Any]]:
    """Each event that holds the secret or a part of it, and its data without them."""
    parts = SecretParts(secrets.values)

    @lru_cache(maxsize=4096)  # Most texts are keys, names and ids, which come again at every step.
    def purged(text: str) -> str:
        content = secrets.mask_known(text).encode(errors="surrogatepass")
        return parts.erased_from_text(content).decode(errors="surrogatepass")

    every = ((record, each_text(record.envelope.data, purged)) for record in log.records())
    return [(record, data) for record, data in every if data != record.envelope.data]


def purge(log: Transaction, request: Purge) -> Purged:
    """May raise after it has written, so the caller must be able to roll back."""
    require_sound(log)
    secrets = spellings(request.secret)
    erasures = Erasures(
        payloads={record.envelope.id: _erase(log, record, data) for record, data in _purged_data(log, secrets)},
        blobs=_erase_blobs(log, secrets),
    )
    if not erasures.payloads and not erasures.blobs:
        return Purged(seq=None, events=0, blobs=0)
    event = SecretPurged(
        by=secrets.mask(request.by),
        reason=secrets.mask(request.reason),
        events=len(erasures.payloads),
        blobs=len(erasures.blobs),
        erasures=log.blobs.put(erasures.model_dump_json().encode()),
    )
    seq = record_event(log, SYSTEM_SESSION, event)
    if fault := verify(log, None).fault:
        raise _part_of_an_id(fault.seq)
    return Purged(seq=seq, events=event.events, blobs=event.blobs)


def _erase(log: Transaction, record: Record, data: Any) -> str:
    envelope = record.envelope.model_copy(update={"data": data})
    try:
        stream = envelope.event.stream
    except ValueError as error:
        raise _part_of_an_id(envelope.seq) from error
    if envelope.stream != f"{envelope.session_id}/{stream}":
        raise _part_of_an_id(envelope.seq)
    return overwrite(log, record, data=envelope.data)


def _erase_blobs(log: Transaction, secrets: Secrets) -> dict[str, str]:
    replacements, files, parts = {}, StoredFiles(log), SecretParts(secrets.values)
    for digest in log.blobs.digests():
        masked = content = log.blobs.stored_bytes(digest)
        for value in map(str.encode, secrets.values):
            # A delta keeps its size, so that this purge and later ones find its cuts.
            masked = masked.replace(value, PURGED.encode().ljust(len(value) if digest in files.cuts else 0))
        for cuts in files.cuts.get(digest, ()):
            masked = parts.erased_from_delta(masked, cuts)
        if digest not in files.digests:
            masked = parts.erased_from_text(masked)
        if masked != content:
            replacements[digest] = log.blobs.replace(digest, masked)
    return replacements


def _part_of_an_id(seq: int) -> Refused:
    return Refused("invalid", f"that text is part of a name or an id that event {seq} needs, so nothing was purged")
