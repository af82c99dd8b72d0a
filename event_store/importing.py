"""Stores whole sessions that were recorded elsewhere."""

from collections.abc import Sequence
from itertools import groupby

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import Claim
from wakeline.contracts.store import Append, Imported, Lease, NewEvent
from wakeline.event_store import ledger
from wakeline.event_store.ledger import Ledger


def import_events(log: Ledger, lines: bytes) -> Imported:
    """May raise after it has written, so the caller must be able to roll back."""
    try:
        envelopes = [Envelope.model_validate_json(line) for line in lines.split(b"\n") if line]
        together = groupby(envelopes, lambda envelope: (envelope.session_id, envelope.append_end))
        appends = [(_as_append(group), group[0].time) for group in (list(group) for _, group in together)]
    except ValueError as error:
        raise Refused("invalid", f"an event to import is not valid: {' '.join(str(error).split())[:300]}") from error
    if not appends:
        raise Refused("invalid", "there are no events to import")
    for session_id in {envelope.session_id for envelope in envelopes}:
        if log.last_in_session(session_id):
            raise Refused("conflict", f"session {session_id} is already in the store")
    stored = []
    for request, time in appends:
        if log.seq_of(request.events[0].id):
            raise Refused("conflict", f"event {request.events[0].id} is already in the store")
        stored.append(ledger.append(log, request, time))
    return Imported(first_seq=stored[0].first_seq, last_seq=stored[-1].last_seq)


def _as_append(group: Sequence[Envelope]) -> Append:
    first = group[0]
    if stray := next((each for each in group if each.stream != f"{first.session_id}/{each.event.stream}"), None):
        raise ValueError(f"{stray.id} is not in its session's stream")
    claims = [envelope.event for envelope in group if isinstance(envelope.event, Claim)]
    return Append(
        session_id=first.session_id,
        source=first.source,
        causation_id=first.causation_id,
        events=tuple(NewEvent(id=e.id, type=e.type, version=e.version, stream=e.stream, data=e.data) for e in group),
        expected={envelope.stream: envelope.stream_version - 1 for envelope in reversed(group)},
        granting=tuple(Lease(name=first.session_id, epoch=claim.epoch, worker=claim.worker) for claim in claims),
    )
