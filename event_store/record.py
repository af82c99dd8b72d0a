"""An event as the store keeps it: compressed, and linked by a hash chain to all events before it."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import Envelope

GENESIS = "0" * 64
_CANONICAL = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_UNREADABLE = (zlib.error, ValueError, TypeError)
ZLIB_DICTIONARY = (
    b'"type":"agent.message","type":"agent.thinking","source":"conductor","source":"planner","source":"reviewer",'
    b'"role":"planner","role":"reviewer","model":"anthropic/claude-","model":"openai/gpt-","tool":"Read","tool":"Edit",'
    b'{"file_path":"","old_string":"","new_string":"{\\"file_path\\": \\"'
    b'"type":"agent.file_edited","path":"","status":"modified","added":1,"removed":0,"diff":"diff --git a/'
    b"\\nindex 100644\\n--- a/\\n+++ b/\\n@@ -"
    b'"type":"agent.model_requested","system":"","tools":"","messages":"","parameters":{}},'
    b'"type":"agent.model_replied","step":1,"role":"coder","model":"","text":"","tool_calls":[{"id":"call_",'
    b'"name":"Bash","arguments":"{\\"command\\": \\"\\"}","provider_fields":{}}],"provider_fields":{},"cut_off":false,'
    b'"usage":{"input_tokens":1,"output_tokens":1,"cache_read_tokens":0,"cache_write_tokens":0},"cost_usd":0.0'
    b'"type":"agent.tool_use","call_id":"","tool":"Bash","input":{"command":""},"workspace_id":"'
    b'"type":"agent.tool_completed","source":"workspace","causation_id":"","tool":"Bash","output":"\\n[Exit code 0]",'
    b'"is_error":false,"exit_code":0,"seconds":0.0,"workspace_id":"","tree":"","snapshot":null,'
    b'"snapshot":{"parent":"","tree":"","changes":""},"interrupted":false},"append_end":'
    b'"]\n{"seq":1,"id":"","version":1,"time":"20Z","session_id":"","stream":"/agent/.coder","stream_version":1,'
    b'"source":"coder","causation_id":"","data":{"agent_id":".coder","task_id":"'
)
"""Text that most events hold, since one is too short to compress alone. It is part of the format: never change it."""


def compress(content: bytes) -> bytes:
    compressor = zlib.compressobj(zdict=ZLIB_DICTIONARY)
    return compressor.compress(content) + compressor.flush()


def decompress(stored: bytes) -> bytes:
    decompressor = zlib.decompressobj(zdict=ZLIB_DICTIONARY)
    content = decompressor.decompress(stored)
    if not decompressor.eof:
        raise zlib.error("the data is cut short")
    return content


def canonical(value: Any) -> bytes:
    return _CANONICAL.encode(value).encode()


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
        try:
            header, _, body = decompress(state).partition(b"\n")
            return cls(Envelope.model_validate_json(body), *json.loads(header))
        except _UNREADABLE as error:
            raise _damaged(seq) from error

    @staticmethod
    def body_of(seq: int, state: bytes) -> bytes:
        """The envelope's JSON, without parsing it."""
        try:
            return decompress(state).partition(b"\n")[2]
        except _UNREADABLE as error:
            raise _damaged(seq) from error


def _damaged(seq: int) -> Refused:
    return Refused("damaged", f"event {seq} in the store cannot be read; run `wakeline verify`")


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
