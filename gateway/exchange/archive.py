"""The lossless archive, as JSON Lines: a header, the blobs, the events, and a seal over the header and the events."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from wakeline.contracts.base import Digest, Message, ObjectId, Refused, Token, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.gateway.exchange.bases import Bases, from_archive
from wakeline.gateway.exchange.bundles import SessionBundle, check_event, check_session, named_blobs
from wakeline.gateway.exchange.files import Value, at, line_of

FORMAT = "wakeline-archive"
VERSION = 1


class Header(Message):
    format: str = FORMAT
    version: int = Field(default=VERSION, ge=1)
    sessions: tuple[Token, ...] = Field(min_length=1)
    """The sessions that were asked for. Any other in the archive is an ancestor of a fork."""
    bases: dict[ObjectId, Digest] = Field(default_factory=dict)
    """The blob that lists the files of each base."""


class Blob(Message):
    blob: Digest
    base64: bytes


def is_header(data: Any) -> bool:
    return isinstance(data, dict) and data.get("format") == FORMAT


def pack(bundles: Sequence[SessionBundle], bases: Bases | None = None) -> Iterator[bytes]:
    asked_for = tuple(bundle.session_id for bundle in bundles if not bundle.only_ancestor)
    bases = bases or Bases()
    header = Header(sessions=asked_for, bases=bases.listings).model_dump(mode="json")
    seal = hashlib.sha256(_canonical(header))
    yield line_of(header)
    blobs = {digest: each for bundle in bundles for digest, each in bundle.blobs.items()}
    for digest, content in (blobs | bases.blobs).items():
        yield blob_line(digest, content)
    for bundle in bundles:
        for envelope in bundle.envelopes:
            record = {"event": envelope.model_dump(mode="json")}
            seal.update(_canonical(record))
            yield line_of(record)
    yield line_of({"seal": seal.hexdigest()})


def blob_line(digest: str, content: bytes) -> bytes:
    return line_of({"blob": digest, "base64": base64.b64encode(content).decode()})


def unpack(first: Value, rest: Iterator[Value]) -> list[SessionBundle]:
    """Reads up to the seal, and checks everything that can be checked without a store."""
    header = _header(first)
    seal = hashlib.sha256(_canonical(first.data))
    blobs: dict[str, bytes] = {}
    sessions: dict[str, list[tuple[str, Envelope]]] = {}
    value = first
    for value in rest:
        with at(value.place):
            match value.data:
                case {"blob": _}:
                    blobs |= _blob(value.data)
                case {"event": data}:
                    envelope = Envelope.model_validate_json(line_of(data))
                    check_event(envelope)
                    sessions.setdefault(envelope.session_id, []).append((value.place, envelope))
                    seal.update(_canonical(value.data))
                case {"seal": found}:
                    bundles = [_bundle(events, blobs, header) for events in sessions.values()]
                    if missing := set(header.sessions).difference(sessions):
                        raise ValueError(f"the archive has no events of session {min(missing)}")
                    if found != seal.hexdigest():
                        raise ValueError("the events do not match the archive's seal, so one was altered or removed")
                    bases = from_archive(header.bases, blobs)
                    return [replace(bundle, bases=bases) for bundle in bundles]
                case _:
                    raise ValueError("neither a blob, an event nor the archive's seal")
    raise Refused("invalid", f"{value.place}: the archive is cut short after this line")


def _canonical(record: Any) -> bytes:
    """Canonical JSON, so that the seal survives a tool that changes spacing or the order of keys."""
    return json.dumps(record, separators=(",", ":"), sort_keys=True).encode()


def _header(value: Value) -> Header:
    with at(value.place):
        if isinstance(version := value.data.get("version"), int) and version > VERSION:
            raise ValueError(f"the archive has format {version}, and this Wakeline reads {VERSION}; upgrade to open it")
        return Header.model_validate(value.data)


def _blob(data: Any) -> dict[str, bytes]:
    blob = Blob.model_validate_json(line_of(data))
    if digest_of(blob.base64) != blob.blob:
        raise ValueError(f"blob {blob.blob[:12]} was altered: it does not match its digest")
    return {blob.blob: blob.base64}


def _bundle(events: Sequence[tuple[str, Envelope]], blobs: Mapping[str, bytes], header: Header) -> SessionBundle:
    place, first = events[0]
    envelopes = tuple(envelope for _, envelope in events)
    with at(f"{place}: session {first.session_id}"):
        check_session(envelopes)
    return SessionBundle(
        place, envelopes, _own_blobs(events, blobs), only_ancestor=first.session_id not in header.sessions
    )


def _own_blobs(events: Iterable[tuple[str, Envelope]], blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    own = {}
    for place, envelope in events:
        with at(place):
            for digest in named_blobs(envelope, blobs):
                if digest not in blobs:
                    raise ValueError(f"this {envelope.type} needs blob {digest[:12]}, which is missing")
                own[digest] = blobs[digest]
    return own
