"""Walks the hash chain, and names the first event that was altered or is missing."""

from contextlib import suppress
from dataclasses import dataclass, field

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.bases import Listing, ObjectPage, listing_names
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import Anchor, Erasures, Fault, SecretPurged, Verification
from wakeline.contracts.references import blobs_of, change_lists_of
from wakeline.contracts.session import BaseMoved, SessionStarted
from wakeline.contracts.workspace import ChangeList
from wakeline.event_store.record import GENESIS, Record, canonical, chain_link
from wakeline.event_store.transaction import Row, Transaction


class _Unsound(Exception):
    """Completes the sentence "event N ..."."""


def verify(log: Transaction, anchor: Anchor | None) -> Verification:
    walk = _Walk(log, _erasures(log), anchor)
    fault = None
    try:
        for row in log.rows():
            walk.step(row)
        if walk.seq < max(log.last_indexed(), anchor.seq if anchor else 0):
            raise _Unsound("is missing")
    except _Unsound as unsound:
        fault = Fault(seq=walk.seq + 1, problem=str(unsound))
    return Verification(
        events=walk.seq,
        blobs=len(walk.sound_blobs),
        purged_events=len(walk.erasures.payloads),
        anchor=Anchor(seq=walk.seq, chain=walk.chain) if walk.seq else None,
        fault=fault,
    )


@dataclass
class _Walk:
    log: Transaction
    erasures: Erasures
    anchor: Anchor | None
    seq: int = 0
    chain: str = GENESIS
    last_in_session: dict[str, int] = field(default_factory=dict)
    sound_blobs: set[str] = field(default_factory=set)

    def step(self, row: Row) -> None:
        if row.seq != self.seq + 1:
            raise _Unsound("is missing")
        try:
            record = Record.unpack(row.seq, row.state)
        except Refused as error:
            raise _Unsound("was altered: it cannot be read") from error
        envelope = record.envelope
        self._check_record(row, record)
        if self.anchor and self.anchor.seq == row.seq and self.anchor.chain != record.chain:
            raise _Unsound("does not match the anchor: it, or an event before it, was rewritten")
        if not envelope.is_newer_version:
            self._check_blobs(envelope)
        self.seq, self.chain = row.seq, record.chain
        self.last_in_session[envelope.session_id] = row.seq

    def _check_record(self, row: Row, record: Record) -> None:
        envelope = record.envelope
        if record.chain != chain_link(self.chain, envelope, record.worker, record.payload_digest):
            raise _Unsound("was altered: it does not follow from the event before it")
        if digest_of(canonical(envelope.data)) != self.erasures.payloads.get(envelope.id, record.payload_digest):
            raise _Unsound("was altered: its payload does not match its digest")
        filed = (envelope.seq, envelope.stream, envelope.stream_version, envelope.type)
        indexed = (envelope.id, envelope.session_id, envelope.type)
        previous = self.last_in_session.get(envelope.session_id, 0)
        if (filed, indexed, previous) != ((row.seq, *row.filed), row.indexed, record.previous):
            raise _Unsound("was altered: the store's index does not match it")

    def _check_blobs(self, envelope: Envelope) -> None:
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
            raise _Unsound(f"is incomplete: {refused.detail}") from refused
        except ValueError as error:
            raise _Unsound("is not valid") from error

    def _check_base(self, root: str) -> None:
        for digest in set(self.log.blobs.named(listing_names(root)).values()) - self.sound_blobs:
            self._check_blob(digest)
            listing = Listing.model_validate_json(self.log.blobs.get(digest))
            for page in set(listing.pages) - self.sound_blobs:
                self._check_blob(page)
                for content in blobs_of(ObjectPage.model_validate_json(self.log.blobs.get(page))):
                    self._check_blob(content)
            for commit in listing.submodules.values():
                self._check_base(commit)

    def _check_blob(self, digest: str) -> None:
        if digest in self.sound_blobs:
            return
        vouched = digest
        for _ in self.erasures.blobs:
            vouched = self.erasures.blobs.get(vouched, vouched)
        if self.log.blobs.stand_in(digest) not in (None, vouched):
            raise Refused("damaged", f"blob {digest[:12]} was replaced, and no purge records that")
        self.log.blobs.get(digest)
        self.sound_blobs.add(digest)


def _erasures(log: Transaction) -> Erasures:
    """What the purges vouch for. One that cannot be read vouches for nothing, and the walk comes to it in turn."""
    payloads: dict[str, str] = {}
    blobs: dict[str, str] = {}
    for row in log.rows(SecretPurged.WIRE):
        with suppress(Refused, ValueError):
            purged = SecretPurged.model_validate(Record.unpack(row.seq, row.state).envelope.data)
            erasures = Erasures.model_validate_json(log.blobs.get(purged.erasures))
            payloads |= erasures.payloads
            blobs |= erasures.blobs
    return Erasures(payloads=payloads, blobs=blobs)
