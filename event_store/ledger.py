"""The rules of an append: idempotency, leases, stream versions, order and the chain."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.store import MAX_APPEND_BYTES, Append, Appended, Lease
from wakeline.event_store.record import GENESIS, Record

NO_WORKER = "_"


class Ledger(Protocol):
    """The log, as seen from inside one write transaction."""

    def last(self) -> Record | None: ...
    def last_in_session(self, session_id: str) -> int: ...
    def seq_of(self, event_id: str) -> int | None: ...
    def stream_version(self, stream: str) -> int: ...
    def lease(self, name: str) -> Lease | None: ...
    def write(self, records: Sequence[Record], leases: Sequence[Lease]) -> None: ...


def append(ledger: Ledger, request: Append, now: datetime) -> Appended:
    """Write an append, or raise `Refused` having written nothing."""
    if (stored_at := ledger.seq_of(request.events[0].id)) is not None:
        return Appended(first_seq=stored_at, last_seq=stored_at + len(request.events) - 1)
    _check(ledger, request)
    records = _link(ledger, request, now)
    if (size := sum(len(record.body) for record in records)) > MAX_APPEND_BYTES:
        raise Refused("too_large", f"an append of {size:,} bytes is over the limit of {MAX_APPEND_BYTES:,}")
    ledger.write(records, request.granting)
    return Appended(first_seq=records[0].envelope.seq, last_seq=records[-1].envelope.seq)


def _check(ledger: Ledger, request: Append) -> None:
    ids = [event.id for event in request.events]
    if len(set(ids)) < len(ids) or any(ledger.seq_of(event_id) for event_id in ids[1:]):
        raise Refused("invalid", "an event's id is already in use")
    for leases, step in ((request.holding, 0), (request.granting, 1)):
        for lease in leases:
            current = ledger.lease(lease.name)
            if lease.epoch != (current.epoch if current else 0) + step:
                raise Refused("fenced", f"another worker has taken {lease.name}")
    for stream, expected in request.expected.items():
        if (actual := ledger.stream_version(stream)) != expected:
            raise Refused("conflict", f"{stream} is at version {actual}, not {expected}")


def _link(ledger: Ledger, request: Append, now: datetime) -> list[Record]:
    last = ledger.last()
    seq, chain = (last.envelope.seq, last.chain) if last else (0, GENESIS)
    previous = ledger.last_in_session(request.session_id)
    named = (lease for lease in (*request.granting, *request.holding) if lease.name == request.session_id)
    holder = next(named, None) or ledger.lease(request.session_id)
    versions = {stream: ledger.stream_version(stream) for stream in {event.stream for event in request.events}}
    end = seq + len(request.events)
    records = []
    for event in request.events:
        seq += 1
        versions[event.stream] += 1
        envelope = Envelope(
            seq=seq,
            id=event.id,
            type=event.type,
            version=event.version,
            time=now,
            session_id=request.session_id,
            stream=event.stream,
            stream_version=versions[event.stream],
            source=request.source,
            causation_id=request.causation_id,
            data=event.data,
            append_end=end,
        )
        records.append(Record.link(envelope, holder.worker if holder else NO_WORKER, previous, chain))
        previous, chain = seq, records[-1].chain
    return records
