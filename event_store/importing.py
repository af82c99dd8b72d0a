"""Stores whole sessions that were recorded elsewhere."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from wakeline.contracts.base import Refused
from wakeline.contracts.bases import imported_session_name
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.session import Claim, SessionEnded, SessionSuspended
from wakeline.contracts.store import Append, Imported, NewEvent
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store import ledger
from wakeline.event_store.client import granted_by, new_event
from wakeline.event_store.secrets import Secrets
from wakeline.event_store.transaction import Transaction

DatedAppend = tuple[Append, datetime]
LEFT_RUNNING = SessionSuspended(cause="interrupt", reason="It was running on a cluster when it was exported.")


def read_appends(lines: bytes) -> list[DatedAppend]:
    try:
        envelopes = [Envelope.model_validate_json(line) for line in lines.split(b"\n") if line]
        together = groupby(envelopes, lambda envelope: (envelope.session_id, envelope.append_end))
        groups = [list(group) for _, group in together]
        appends = [(_as_append(group), group[0].time) for group in groups]
    except ValueError as error:
        raise Refused("invalid", f"an event to import is not valid: {' '.join(str(error).split())[:300]}") from error
    if not appends:
        raise Refused("invalid", "there are no events to import")
    if any(envelope.session_id == SYSTEM_SESSION for envelope in envelopes):
        # Its events are trusted as this home's own, so they could plant memories.
        raise Refused("invalid", f"the session id {SYSTEM_SESSION!r} is reserved, and cannot be imported")
    return [*appends, *_suspensions(envelopes)]


def import_appends(log: Transaction, appends: Sequence[DatedAppend], digest: str) -> Imported:
    """May raise after it has written, so the caller must be able to roll back."""
    for session_id in {request.session_id for request, _ in appends}:
        if log.last_in_session(session_id):
            raise Refused("conflict", f"session {session_id} is already in the store")
        log.blobs.give_names({imported_session_name(session_id): digest})
    stored = []
    for request, time in appends:
        if log.seq_of(request.events[0].id):
            raise Refused("conflict", f"event {request.events[0].id} is already in the store")
        stored.append(ledger.append(log, request, time))
    return Imported(first_seq=stored[0].first_seq, last_seq=stored[-1].last_seq)


def _suspensions(envelopes: Sequence[Envelope]) -> Iterator[DatedAppend]:
    """A cluster's services take any session of theirs that has not stopped, and an import must wake none."""
    last = {envelope.session_id: envelope for envelope in envelopes}
    turns = {e.session_id: e.event for e in envelopes if isinstance(e.event, Claim | SessionSuspended | SessionEnded)}
    for session_id, turn in turns.items():
        if isinstance(turn, Claim) and turn.worker == CLUSTER:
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
