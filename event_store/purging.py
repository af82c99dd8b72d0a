"""Erases a secret from payloads and blobs. The chain holds their digests and not them, so it stays whole."""

import json
import re
from dataclasses import replace

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.integrity import PURGED, SYSTEM_SESSION, Erasures, Purge, Purged, SecretPurged
from wakeline.contracts.store import Append
from wakeline.event_store import ledger
from wakeline.event_store.client import new_event
from wakeline.event_store.record import Record, canonical
from wakeline.event_store.secrets import Secrets, each_text
from wakeline.event_store.transaction import Transaction
from wakeline.event_store.verifying import verify

_SECRET_LINE = re.compile(r"\S{16,}")
"""Other lines, such as a key's `BEGIN` line, also stand in files that hold no secret."""


def spellings(secret: str) -> Secrets:
    """A tool call's arguments are JSON inside JSON, where a secret's quotes and line ends are escaped.

    Line numbers, diff signs and indentation split a secret of several lines, such as a private key.
    """
    wholes = [secret, *filter(_SECRET_LINE.fullmatch, map(str.strip, secret.splitlines()))]
    escaped = (json.dumps(each, ensure_ascii=as_ascii)[1:-1] for each in wholes for as_ascii in (False, True))
    return Secrets([*wholes, *escaped], PURGED)


def holders(log: Transaction, secrets: Secrets) -> list[Record]:
    return [
        record
        for record in log.records()
        if each_text(record.envelope.data, secrets.mask_known) != record.envelope.data
    ]


def purge(log: Transaction, request: Purge) -> Purged:
    """May raise after it has written, so the caller must be able to roll back."""
    if fault := verify(log, None).fault:
        # A purge vouches for what it leaves, so it would cover up an alteration.
        raise Refused("damaged", f"event {fault.seq} {fault.problem}, so nothing was purged")
    secrets = spellings(request.secret)
    erasures = Erasures(
        payloads={record.envelope.id: _erase(log, record, secrets) for record in holders(log, secrets)},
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
    new = new_event(SYSTEM_SESSION, event, Secrets())
    appended = ledger.append(log, Append(session_id=SYSTEM_SESSION, source="event_store", events=(new,)), log.began)
    if fault := verify(log, None).fault:
        raise _is_structure(fault.seq)
    return Purged(seq=appended.last_seq, events=event.events, blobs=event.blobs)


def _erase(log: Transaction, record: Record, secrets: Secrets) -> str:
    envelope = record.envelope.model_copy(update={"data": each_text(record.envelope.data, secrets.mask_known)})
    try:
        stream = envelope.event.stream
    except ValueError as error:
        raise _is_structure(envelope.seq) from error
    if envelope.stream != f"{envelope.session_id}/{stream}":
        raise _is_structure(envelope.seq)
    log.overwrite(replace(record, envelope=envelope))
    return digest_of(canonical(envelope.data))


def _erase_blobs(log: Transaction, secrets: Secrets) -> dict[str, str]:
    stand_ins = {}
    for digest in log.blobs.digests():
        masked = content = log.blobs.whatever_is_stored(digest)
        for value in secrets.values:
            masked = masked.replace(value.encode(), PURGED.encode())
        if masked != content:
            stand_ins[digest] = log.blobs.replace(digest, masked)
    return stand_ins


def _is_structure(seq: int) -> Refused:
    return Refused("invalid", f"that text is part of a name or an id that event {seq} needs, so nothing was purged")
