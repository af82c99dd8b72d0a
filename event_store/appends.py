"""Writing to the log: the rules of an append, group commit, and the import of whole sessions."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import TypeVar, cast

from wakeline.contracts import webhooks
from wakeline.contracts.base import Refused
from wakeline.contracts.bases import imported_claim_name, imported_session_name
from wakeline.contracts.batches import BatchEvent, is_batch_id
from wakeline.contracts.cuts import error_line
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import SYSTEM_SESSION, ContentForgotten, EventForgotten, SessionForgotten
from wakeline.contracts.references import blobs_of, digests_in
from wakeline.contracts.session import Claim, SessionEnded, SessionForked, SessionSuspended
from wakeline.contracts.store import MAX_APPEND_BYTES, Append, Appended, NewEvent
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store.client import granted_by, new_event
from wakeline.event_store.database import Database, Transaction
from wakeline.event_store.record import GENESIS, Record
from wakeline.event_store.secrets import Secrets

NO_WORKER = "_"
Result = TypeVar("Result")
Write = Callable[[Transaction], Result]
DatedAppend = tuple[Append, datetime]
LEFT_RUNNING = SessionSuspended(cause="interrupt", reason="It was running on a cluster when it was exported.")


def append(log: Transaction, request: Append, now: datetime) -> Appended:
    """Check ids, leases and versions, then write. A repeat gets its first reply. `Refused` writes no event."""
    if (stored_at := log.seq_of(request.events[0].id)) is not None:
        (first,) = log.matching(after=stored_at - 1, until=stored_at)
        return Appended(first_seq=stored_at, last_seq=first.envelope.append_end)
    if request.until and now > request.until:
        request = request.model_copy(update={"events": request.events[:1]})
    records = _write(log, request, now)
    appended = Appended(first_seq=records[0].envelope.seq, last_seq=records[-1].envelope.seq)
    if request.sequel and request.sequel.after == records[0].previous and now <= request.sequel.until:
        with suppress(Refused):  # Its service will decide again.
            records += _write(log, request.sequel.append, now)
    echo = {"envelopes": tuple(record.envelope for record in records), "previous": records[0].previous}
    return appended.model_copy(update=echo) if request.echo else appended


def _write(log: Transaction, request: Append, now: datetime) -> list[Record]:
    _check(log, request)
    records = _chained_records(log, request, now)
    if (size := sum(len(record.body) for record in records)) > MAX_APPEND_BYTES:
        raise Refused("too_large", f"an append of {size:,} bytes is over the limit of {MAX_APPEND_BYTES:,}")
    for blob in request.blobs:
        log.blobs.put(blob.content)
    if log.has_event(ContentForgotten.WIRE):
        _require_blobs(log, [record.envelope for record in records])
    log.write(records, request.granting)
    return records


def _check(log: Transaction, request: Append) -> None:
    ids = [event.id for event in request.events]
    if len(set(ids)) < len(ids) or any(log.seq_of(event_id) for event_id in ids[1:]):
        raise Refused("invalid", "an event's id is already in use")
    if (first := request.events[0]).type == SessionForked.WIRE:
        log.last_in_session(first.data["parent_id"])  # It may have been forgotten since the fork read it.
    for leases, step in ((request.holding, 0), (request.granting, 1)):
        for lease in leases:
            current = log.lease(lease.name)
            if lease.epoch != (current.epoch if current else 0) + step:
                raise Refused("fenced", f"another worker has taken {lease.name}")
    for stream, expected in request.expected.items():
        if (actual := log.stream_version(stream)) != expected:
            raise Refused("conflict", f"{stream} is at version {actual}, not {expected}")


def _require_blobs(log: Transaction, envelopes: Sequence[Envelope]) -> None:
    """A blob is stored before the event that names it. `forget` deletes one that it finds in between."""
    events = (each.event for each in envelopes if digests_in(each) and not each.is_newer_version)
    if missing := log.blobs.missing([*{digest for event in events for digest in blobs_of(event)}]):
        raise Refused("conflict", f"the store lacks blob {missing[0][:12]}, which `forget` may have erased; try again")


def _chained_records(log: Transaction, request: Append, now: datetime) -> list[Record]:
    last = log.last()
    seq, chain = (last.envelope.seq, last.chain) if last else (0, GENESIS)
    previous = log.last_in_session(request.session_id)
    named = (lease for lease in (*request.granting, *request.holding) if lease.name == request.session_id)
    holder = next(named, None) or log.lease(request.session_id)
    versions = {stream: log.stream_version(stream) for stream in {event.stream for event in request.events}}
    end = seq + len(request.events)
    records = []
    for event in request.events:
        seq += 1
        versions[event.stream] += 1
        envelope = request.envelope(event, seq, versions[event.stream], now, end)
        records.append(Record.link(envelope, holder.worker if holder else NO_WORKER, previous, chain))
        previous, chain = seq, records[-1].chain
    return records


class Writer:
    """Group commit: the writes that arrive during one fsync share the next."""

    def __init__(self, database: Database, on_commit: Callable[[Sequence[Record]], None]) -> None:
        self._database = database
        self._on_commit = on_commit
        self._waiting: asyncio.Queue[tuple[Write[object], asyncio.Future[object]]] = asyncio.Queue()

    async def write(self, write: Write[Result]) -> Result:
        """Returns once the write is on disk. One that raises is undone, and the others of its group go on."""
        done: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((write, done))
        if isinstance(result := await done, Exception):
            raise result
        return cast(Result, result)

    async def run(self) -> None:
        while True:
            group = [await self._waiting.get()]
            group.extend(self._waiting.get_nowait() for _ in range(self._waiting.qsize()))
            results, records = await asyncio.to_thread(self._commit, [write for write, _ in group])
            self._on_commit(records)
            for (_, done), result in zip(group, results, strict=True):
                if not done.done():
                    done.set_result(result)

    def _commit(self, writes: Sequence[Write[object]]) -> tuple[Sequence[object], list[Record]]:
        try:
            with self._database.transaction(commit=True) as transaction:
                results = [transaction.attempt(write) for write in writes]
        except Refused as refused:
            return [Refused(refused.code, refused.detail) for _ in writes], []
        return results, transaction.written


def read_appends(lines: bytes) -> list[DatedAppend]:
    """Turn exported envelopes back into the appends that stored them."""
    try:
        envelopes = [Envelope.model_validate_json(line) for line in lines.split(b"\n") if line]
        together = groupby(envelopes, lambda envelope: (envelope.session_id, envelope.append_end))
        groups = [list(group) for _, group in together]
        appends = [(_as_append(group), group[0].time) for group in groups]
    except ValueError as error:
        raise Refused("invalid", f"an event to import is not valid: {error_line(error, 300)}") from error
    if not appends:
        raise Refused("invalid", "there are no events to import")
    if any(envelope.session_id == SYSTEM_SESSION for envelope in envelopes):
        # Its events are trusted as this home's own, so they could plant memories.
        raise Refused("invalid", f"the session id {SYSTEM_SESSION!r} is reserved, and cannot be imported")
    if any(is_batch_id(envelope.session_id) or isinstance(envelope.event, BatchEvent) for envelope in envelopes):
        raise Refused("invalid", "a queue or an eval cannot be imported, since `up` would run it")
    if any(envelope.session_id.startswith(webhooks.ID_PREFIX) for envelope in envelopes):
        raise Refused("invalid", "a webhook's deliveries cannot be imported, since they could silence it")
    if any(isinstance(envelope.event, EventForgotten | SessionForgotten) for envelope in envelopes):
        raise Refused("invalid", "a forgotten session cannot be imported, since nothing here records its erasure")
    return [*appends, *_suspensions(envelopes)]


def import_appends(log: Transaction, appends: Sequence[DatedAppend], digest: str) -> Appended:
    """May raise after it has written, so the caller must be able to roll back."""
    for session_id in {request.session_id for request, _ in appends}:
        if log.last_in_session(session_id):
            raise Refused("conflict", f"session {session_id} is already in the store")
        log.blobs.give_names({imported_session_name(session_id): digest})
    claims = (lease for request, _ in appends for lease in request.granting if lease.name == request.session_id)
    log.blobs.give_names({imported_claim_name(claim.name, claim.epoch): digest for claim in claims})
    stored = []
    for request, time in appends:
        if log.seq_of(request.events[0].id):
            raise Refused("conflict", f"event {request.events[0].id} is already in the store")
        stored.append(append(log, request, time))
    return Appended(first_seq=stored[0].first_seq, last_seq=stored[-1].last_seq)


def _suspensions(envelopes: Sequence[Envelope]) -> Iterator[DatedAppend]:
    """A cluster's services take any session of theirs that has not stopped, and an import must wake none."""
    last = {envelope.session_id: envelope for envelope in envelopes}
    latest = {e.session_id: e.event for e in envelopes if isinstance(e.event, Claim | SessionSuspended | SessionEnded)}
    for session_id, event in latest.items():
        if isinstance(event, Claim) and event.worker == CLUSTER:
            events = (new_event(session_id, LEFT_RUNNING, Secrets()),)
            cause = last[session_id]
            yield Append(session_id=session_id, source="event_store", events=events, causation_id=cause.id), cause.time


def _as_append(group: Sequence[Envelope]) -> Append:
    first = group[0]
    if stray := next((each for each in group if each.stream != f"{first.session_id}/{each.event.stream}"), None):
        raise ValueError(f"{stray.id} is not in its session's stream")
    return Append(
        session_id=first.session_id,
        source=first.source,
        causation_id=first.causation_id,
        events=tuple(NewEvent(id=e.id, type=e.type, version=e.version, stream=e.stream, data=e.data) for e in group),
        expected={envelope.stream: envelope.stream_version - 1 for envelope in reversed(group)},
        granting=granted_by(first.session_id, [envelope.event for envelope in group]),
    )
