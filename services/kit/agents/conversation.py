"""What a model sees, as chat messages. It only grows between compactions, so providers can cache its prefix."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pydantic_core import from_json

from wakeline.contracts.agent import ContextCompacted, ModelReplied, ToolCall
from wakeline.contracts.base import digest_of
from wakeline.contracts.images import Image
from wakeline.services.kit.failures import clip_output

ChatMessage = dict[str, Any]
CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1600
CACHE_MARKS = "cache_control_injection_points"
"""The parameter of a request that says where a provider is to cache."""
NATIVE = "native"
"""Holds a reply's parts in order, by the name of their API. A call's part lacks what `tool_calls` has."""
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PORTABLE_KEYS = ("role", "content", "tool_calls", "tool_call_id", "id", "type", "function", "images")


@dataclass(frozen=True)
class ContextEntry:
    step: int | None
    """The step that it leaves the context with. None for an instruction, which never leaves."""
    message: ChatMessage
    tokens: int
    """An estimate from the length of the text."""

    @classmethod
    def of(cls, step: int | None, message: ChatMessage) -> "ContextEntry":
        return cls(step, message, tokens_in(message))


@dataclass(frozen=True)
class Conversation:
    entries: tuple[ContextEntry, ...] = ()
    digest: str = digest_of(b"")
    tokens: int = 0

    @classmethod
    def of(cls, entries: Iterable[ContextEntry]) -> "Conversation":
        return reduce(Conversation.add, entries, cls())

    @property
    def messages(self) -> list[ChatMessage]:
        return [entry.message for entry in self.entries]

    def add(self, entry: ContextEntry) -> "Conversation":
        digest = digest_of((self.digest + _as_json(entry.message)).encode())
        return Conversation((*self.entries, entry), digest, self.tokens + entry.tokens)

    def times_called(self, call: ToolCall) -> int:
        made = (each["function"] for message in self.messages for each in message.get("tool_calls", ()))
        return sum(function == _call_message(call)["function"] for function in made)

    def compacted(self, compaction: ContextCompacted) -> "Conversation":
        kept = (i for i, entry in enumerate(self.entries) if (entry.step or 0) >= compaction.keep_from)
        cut = next(kept, len(self.entries))
        instructions = [entry for entry in self.entries[:cut] if entry.step is None]
        notes = [user_entry(0, compaction.notes)] if compaction.notes else []
        recent = [_shortened(entry, compaction.result_chars) for entry in self.entries[cut:]]
        return Conversation.of([*instructions, *notes, *recent])

    def for_another_model(self) -> "Conversation":
        """One provider's thinking blocks, signatures and call ids are an error to another."""
        return Conversation.of(
            ContextEntry.of(entry.step, _portable(entry.step, entry.message)) for entry in self.entries
        )


def tokens_in(message: ChatMessage) -> int:
    """Signatures take no room in a context, and the provider's own count shows what reasoning takes."""
    said = {key: value for key, value in message.items() if key in _PORTABLE_KEYS and key != "images"}
    if "tool_calls" in said:
        said["tool_calls"] = [
            {key: call[key] for key in ("type", "function")} | {"id": call["id"][:40]} for call in said["tool_calls"]
        ]
    return len(_as_json(said)) // CHARS_PER_TOKEN + IMAGE_TOKENS * len(message.get("images", ()))


def user_entry(step: int | None, text: str, images: Sequence[Image] = ()) -> ContextEntry:
    return ContextEntry.of(step, {"role": "user", "content": text} | _showing(images))


def reply_entry(reply: ModelReplied) -> ContextEntry:
    message: ChatMessage = {**reply.provider_fields, "role": "assistant", "content": reply.text or None}
    if reply.tool_calls:
        message["tool_calls"] = [_call_message(call) for call in reply.tool_calls]
    elif not reply.text.strip():
        message["content"] = "(no reply)"  # Providers refuse a history with an empty turn.
    return ContextEntry.of(reply.step, message)


def result_entry(step: int, call: ToolCall, output: str, images: Sequence[Image] = ()) -> ContextEntry:
    message = {"role": "tool", "tool_call_id": call.id, "content": output or "(no output)"}
    return ContextEntry.of(step, message | _showing(images))


def _showing(images: Sequence[Image]) -> ChatMessage:
    return {"images": [image.model_dump() for image in images]} if images else {}


def _as_json(message: ChatMessage) -> str:
    return json.dumps(message, ensure_ascii=False, sort_keys=True)


def _call_message(call: ToolCall) -> ChatMessage:
    # Providers also refuse a history with a name or arguments that they cannot parse. The result says what was wrong.
    try:
        arguments = call.arguments if isinstance(from_json(call.arguments, allow_inf_nan=False), dict) else "{}"
    except ValueError:
        arguments = "{}"
    name = call.name if _TOOL_NAME.fullmatch(call.name) else "unknown"
    return {
        **call.provider_fields,
        "id": call.id,
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def _shortened(entry: ContextEntry, limit: int | None) -> ContextEntry:
    if limit is None or entry.message["role"] != "tool":
        return entry
    return ContextEntry.of(entry.step, {**entry.message, "content": clip_output(entry.message["content"], limit)})


def portable_id(step: int | None, call_id: str) -> str:
    """Nine letters or digits, unique in the conversation, which suits the strictest provider."""
    return digest_of(f"{step}.{call_id}".encode())[:9]


def _portable(step: int | None, message: ChatMessage) -> ChatMessage:
    kept = {key: value for key, value in message.items() if key in _PORTABLE_KEYS}
    kept |= {key: portable_id(step, kept[key]) for key in ("id", "tool_call_id") if key in kept}
    if "tool_calls" in kept:
        kept["tool_calls"] = [_portable(step, call) for call in kept["tool_calls"]]
    return kept
