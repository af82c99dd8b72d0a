"""An event as the store keeps it, and the hash chain that links it to all before it."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.event_store.compression import compress, decompress

GENESIS = "0" * 64


def canonical(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


@dataclass(frozen=True)
class Record:
    envelope: Envelope
    worker: str
    previous: int
    """The `seq` of the session's event before this one."""
    payload_digest: str
    chain: str

    @classmethod
    def link(cls, envelope: Envelope, worker: str, previous: int, chain_before: str) -> "Record":
        payload_digest = digest_of(canonical(envelope.data))
        chain = chain_link(chain_before, envelope, worker, payload_digest)
        return cls(envelope, worker, previous, payload_digest, chain)

    @cached_property
    def body(self) -> bytes:
        return self.envelope.model_dump_json().encode()

    def pack(self) -> bytes:
        return compress(canonical([self.worker, self.previous, self.payload_digest, self.chain]) + b"\n" + self.body)

    @classmethod
    def unpack(cls, seq: int, state: bytes) -> "Record":
        with _reading(seq):
            header, _, body = decompress(state).partition(b"\n")
            return cls(Envelope.model_validate_json(body), *json.loads(header))

    @staticmethod
    def body_of(seq: int, state: bytes) -> bytes:
        with _reading(seq):
            return decompress(state).partition(b"\n")[2]


@contextmanager
def _reading(seq: int) -> Iterator[None]:
    try:
        yield
    except (zlib.error, ValueError, TypeError) as error:
        raise Refused("damaged", f"event {seq} in the store cannot be read; run `wakeline verify`") from error


def chain_link(chain_before: str, envelope: Envelope, worker: str, payload_digest: str) -> str:
    """The chain covers the payload's digest and not the payload, so that a leaked secret can be erased later."""
    fields = [
        envelope.seq,
        envelope.id,
        envelope.type,
        envelope.version,
        envelope.time.isoformat(),
        envelope.session_id,
        envelope.stream,
        envelope.stream_version,
        envelope.source,
        envelope.causation_id,
        envelope.append_end,
    ]
    return digest_of(canonical([chain_before, *fields, worker, payload_digest]))
