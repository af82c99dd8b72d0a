"""Turns a finished draft into the reply that is stored, with what it cost or is assumed to have cost."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol, TypedDict

from pydantic_core import from_json

from wakeline.contracts.agent import MAX_REPLY_BYTES, ModelReplied, ModelRequested, ToolCall, Usage
from wakeline.contracts.cuts import first_words
from wakeline.contracts.settings import CEILING_PRICE, Price
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN, NATIVE
from wakeline.services.kit.models.call import DraftCall, ModelCall, ReplyDraft
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.litellm_import import import_litellm
from wakeline.services.kit.text import whole_characters

REQUEST_FIELDS = {"agent_id", "task_id", "step", "role", "model"}
"""What a reply or a failure repeats from its request."""
_WRITTEN_CALL = re.compile(r"<tool_call>\s*(?=\{)")
_CALL_END = re.compile(r"\s*(</tool_call>|\Z)")
_LEADING_THOUGHT = re.compile(r"(?s)\s*<(think|thinking)>(?P<thought>.*?)(</\1>\s*|\Z)(?P<rest>.*)")
_THOUGHT = re.compile(r"(?s)\A.*</think>")


class Bill(TypedDict):
    usage: Usage
    cost_usd: float | None
    assumed_usd: float


class Billable(Protocol):
    @property
    def endpoint(self) -> ModelEndpoint: ...

    @property
    def estimated_tokens(self) -> int: ...


def bill(call: Billable, draft: ReplyDraft, price: Price | None) -> Bill:
    counted, written = draft.usage or Usage(), draft.chars // CHARS_PER_TOKEN
    if counted.input_tokens and draft.stop in (None, "size"):  # The count of the output comes last.
        counted = counted.model_copy(update={"output_tokens": max(counted.output_tokens, written)})
    if draft.reported_usd is not None:
        return Bill(usage=counted, cost_usd=draft.reported_usd, assumed_usd=0)
    is_counted = bool(counted.input_tokens or counted.output_tokens)
    usage = counted if is_counted else Usage(input_tokens=call.estimated_tokens, output_tokens=written)
    usd = at_price(usage, price) if price else listed_cost(call.endpoint, usage, draft.long_cache_tokens)
    if usd is not None and (is_counted or usd == 0):
        return Bill(usage=counted, cost_usd=usd, assumed_usd=0)
    return Bill(usage=counted, cost_usd=None, assumed_usd=at_price(usage, CEILING_PRICE) if usd is None else usd)


def at_price(usage: Usage, price: Price) -> float:
    uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        uncached * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def has_listed_price(endpoint: ModelEndpoint) -> bool:
    return endpoint.api != "ollama" and endpoint.listing.is_priced


def listed_cost(endpoint: ModelEndpoint, usage: Usage, long_cache_tokens: int = 0) -> float | None:
    listing = endpoint.listing
    if not has_listed_price(endpoint):
        return 0 if endpoint.api == "ollama" else None
    litellm, written = import_litellm(), usage.cache_write_tokens
    lives = {"ephemeral_5m_input_tokens": written - long_cache_tokens, "ephemeral_1h_input_tokens": long_cache_tokens}
    counts = litellm.Usage(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        prompt_tokens_details={
            "cached_tokens": usage.cache_read_tokens,
            "cache_creation_tokens": written,
            "cache_creation_token_details": lives if long_cache_tokens else None,
        },
    )
    try:
        costs = litellm.cost_per_token(model=listing.key, custom_llm_provider=listing.provider, usage_object=counts)
    except Exception:  # noqa: BLE001 - litellm raises a bare Exception for a model that it cannot price.
        return None
    return float(sum(costs)) or None


def reply_of(request: ModelRequested, call: ModelCall, draft: ReplyDraft, bill: Bill, seconds: float) -> ModelReplied:
    text, calls = draft.text, draft.calls
    if call.tools and not calls and NATIVE not in draft.fields:
        text, calls = written_calls(text)
    is_empty = not (text.strip() or calls)
    reply = ModelReplied(
        **request.model_dump(include=REQUEST_FIELDS),
        text=storable(text),
        tool_calls=_tool_calls(calls, request.step),
        # Providers refuse a turn that holds nothing but reasoning.
        provider_fields={name: storable(each) for name, each in draft.fields.items() if name != NATIVE or not is_empty},
        cut_off=draft.stop != "done",
        cut_by=draft.stop if draft.stop in ("filter", "size") else None,
        seconds=round(seconds, 3),
        declined=tuple(sorted(call.declined)),
        **bill,
    )
    if draft.stop != "size":
        for smaller in (reply, reply.model_copy(update={"provider_fields": {}})):
            if len(smaller.model_dump_json().encode()) <= MAX_REPLY_BYTES:
                return smaller
    start = first_words(reply.text, 2000)
    cut = {"text": start, "tool_calls": (), "provider_fields": {}, "cut_off": True, "cut_by": "size"}
    return reply.model_copy(update=cut)


def separate_thinking(draft: ReplyDraft) -> None:
    """A server that does not parse a model's reasoning leaves it at the start of the text."""
    if NATIVE not in draft.fields and (found := _LEADING_THOUGHT.fullmatch(draft.text)):
        draft.pieces["text"] = [found["rest"]]
        draft.pieces["thinking"].append(found["thought"])
        draft.fields["reasoning_content"] = draft.thinking


def written_calls(text: str) -> tuple[str, list[DraftCall]]:
    """The calls that a server left in the text as `<tool_call>` blocks, and the text without them.

    One that the model only thinks about, or quotes in a code fence, is no call.
    """
    calls: list[DraftCall] = []
    position = thought.end() if (thought := _THOUGHT.match(text)) else 0
    kept = text[:position]
    while found := _WRITTEN_CALL.search(text, position):
        call, end = _call_at(text, found.end())
        if call and (kept + text[position : found.start()]).count("```") % 2 == 0:
            calls.append(call)
            kept += text[position : found.start()]
        else:
            kept += text[position:end]
        position = end
    return ((kept + text[position:]).strip(), calls) if calls else (text, calls)


def _call_at(text: str, start: int) -> tuple[DraftCall | None, int]:
    try:
        written, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start
    closed = _CALL_END.match(text, end)
    if not (closed and isinstance(written.get("name"), str)):
        return None, end
    arguments = written.get("arguments", written.get("parameters", {}))
    return DraftCall(name=written["name"], arguments=json.dumps(arguments, ensure_ascii=False)), closed.end()


def _tool_calls(calls: Sequence[DraftCall], step: int) -> tuple[ToolCall, ...]:
    """Each gets an id of its own, or the provider could not tell their results apart."""
    made: dict[str, ToolCall] = {}
    for index, call in enumerate(calls):
        call_id = storable(call.id) if call.id and call.id not in made else f"call_{step}_{index}"
        made[call_id] = ToolCall(
            id=call_id,
            name=storable(call.name),
            arguments=_encoded_once(storable(call.arguments)),
            provider_fields=storable(call.fields),
        )
    return tuple(made.values())


def _encoded_once(arguments: str) -> str:
    """Some servers encode as JSON what is JSON already."""
    with suppress(ValueError):
        return str(from_json(arguments)) if arguments.startswith('"') else arguments
    return arguments


def storable(value: Any) -> Any:
    match value:
        case str():
            return whole_characters(value)
        case list():
            return [storable(item) for item in value]
        case dict():
            return {key: storable(item) for key, item in value.items()}
    return value
