"""Chat completions, which most servers speak, and which litellm translates for the providers that do not."""

import json
from collections.abc import AsyncIterator
from typing import Any

from wakeline.contracts.agent import Usage
from wakeline.services.kit.agents.conversation import NATIVE, ChatMessage
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.apis.streams import closing, server_sent
from wakeline.services.kit.models.call import (
    DraftCall,
    Json,
    ModelCall,
    Piece,
    ReplyDraft,
    data_url,
    present,
    with_images_after_results,
)
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import ContentRefused, ProviderError
from wakeline.services.kit.models.litellm_import import BROKEN_OFF, import_litellm

NO_REASONING = "(not shown)"
_REASONING_LISTS = ("reasoning_details", "thinking_blocks")
_CACHED_TOKENS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
"""What some servers write in place of OpenAI's `prompt_tokens_details.cached_tokens`."""
_CUT_SHORT = ("length", "max_tokens", "model_length", "model_context_window_exceeded", "compaction", "pause_turn")
_FILTERED = (
    *("content_filter", "content_filtered", "refusal", "sensitive", "guardrail_intervened", "error_toxic"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
)
"""A gateway may pass on its provider's own word for an ending."""
_JOINED = ("text", "summary", "thinking")
_NEVER_SENT: tuple[str, ...] = (NATIVE, "images", "reasoning_items", "provider_specific_fields")


async def ask(call: ModelCall, draft: ReplyDraft) -> None:
    reader = Reader(call.endpoint, draft)
    if call.endpoint.needs_litellm:
        response = await import_litellm().acompletion(**call.arguments(**request(call) | _for_litellm(call)))
        if call.streams:
            async with closing(response):
                async for chunk in _chunks(response):
                    reader.read(chunk)
        else:
            reader.read(as_one_chunk(response.model_dump(warnings=False)))
    else:
        async with direct.send(call, request(call) | _for_openrouter(call)) as raw:
            async for chunk in server_sent(raw):
                is_whole = any("message" in each and "delta" not in each for each in chunk.get("choices") or ())
                reader.read(as_one_chunk(chunk) if is_whole else chunk)
    reader.finish()


def request(call: ModelCall) -> Json:
    dropped = _NEVER_SENT if call.wants("reasoning") else (*_NEVER_SENT, *_REASONING_LISTS, "reasoning_content")
    is_deepseek = "deepseek" in call.endpoint.base_model.partition("/")[0]
    messages = [_message(each, dropped, is_deepseek) for each in with_images_after_results(call.messages)]
    messages.insert(0, {"role": "system", "content": call.system})
    is_router = call.endpoint.provider == "openrouter"
    if is_router and (control := call.cache_control):
        messages[0], messages[-1] = _marked(messages[0], control), _marked(messages[-1], control)
    return present(
        messages=messages,
        tools=list(call.tools) or None,
        max_tokens=call.max_tokens,
        reasoning_effort=None if is_router else call.effort,
        stream=call.streams or None,
        stream_options={"include_usage": True} if call.streams and call.wants("usage") else None,
    )


def _marked(message: ChatMessage, control: Json) -> ChatMessage:
    """OpenRouter takes a mark only on a part of the content."""
    content = message["content"]
    *earlier, last = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return message | {"content": [*earlier, last | {"cache_control": control}]}


def _for_openrouter(call: ModelCall) -> Json:
    if call.endpoint.provider != "openrouter":
        return {}
    reasoning = {"effort": call.effort} if call.effort else None
    return present(provider={"data_collection": "deny"}, usage={"include": True}, reasoning=reasoning)


def _for_litellm(call: ModelCall) -> Json:
    endpoint, is_router = call.endpoint, call.endpoint.provider == "openrouter"
    control = None if is_router else call.cache_control
    marks = [{"location": "message", "control": control} | place for place in ({"role": "system"}, {"index": -1})]
    # OpenAI's newer models take tools here only when they are told not to reason.
    is_openais = endpoint.provider in ("openai", "azure")
    effort = (
        "none" if is_openais and not call.wants("effort") and endpoint.listing.supports("reasoning") else call.effort
    )
    return {
        "reasoning_effort": None if is_router else effort,
        # litellm drops an effort for a model that it does not list.
        "allowed_openai_params": ["reasoning_effort"] if effort and endpoint.listing.key is None else None,
        "extra_body": _for_openrouter(call) or None,
        "store": False if endpoint.provider == "openai" and endpoint.listing.key else None,
        "cache_control_injection_points": marks if control else None,
        "drop_params": True,
        "_skip_responses_api_bridge": is_openais or None,
    }


def _message(message: ChatMessage, dropped: tuple[str, ...], is_deepseek: bool) -> ChatMessage:
    sent = {key: value for key, value in message.items() if key not in dropped}
    if images := message.get("images"):
        shown = ({"type": "image_url", "image_url": {"url": data_url(each)}} for each in images)
        sent["content"] = [{"type": "text", "text": message["content"]}, *shown]
    # DeepSeek refuses a turn without its reasoning, even one that another model made.
    if is_deepseek and message["role"] == "assistant":
        sent["reasoning_content"] = message.get("reasoning_content") or NO_REASONING
    return sent


async def _chunks(stream: Any) -> AsyncIterator[Json]:
    response = getattr(stream.completion_stream, "response", None)
    if response is not None and "json" in response.headers.get("content-type", ""):
        # A server that cannot stream sends its whole reply, which litellm would take for an empty one.
        whole = json.loads(await response.aread())
        if whole.get("error"):
            raise ProviderError.from_body(whole["error"])
        yield as_one_chunk(whole)
        return
    async for each in stream:
        chunk = each.model_dump(warnings=False)
        # litellm makes up an ending for a stream that had none.
        if stream.received_finish_reason is None and stream.intermittent_finish_reason is None:
            chunk["choices"] = [choice | {"finish_reason": None} for choice in chunk["choices"]]
        yield chunk | {"usage": None}
    # It also makes up counts, which leave out the tools, and puts them last. It keeps the server's own here.
    counts = [each.usage for each in stream.chunks if getattr(each, "usage", None)]
    if counted := next((each for each in reversed(counts) if each.prompt_tokens or each.completion_tokens), None):
        yield {"choices": [], "usage": counted.model_dump(warnings=False)}


def as_one_chunk(whole: Json) -> Json:
    return whole | {"choices": [_as_one_delta(each) for each in whole.get("choices") or () if each.get("message")]}


def _as_one_delta(choice: Json) -> Json:
    calls = [call | {"index": index} for index, call in enumerate(choice["message"].get("tool_calls") or ())]
    delta = choice["message"] | {"tool_calls": calls}
    return {"delta": delta, "finish_reason": choice.get("finish_reason") or "stop", "error": choice.get("error")}


class Reader:
    def __init__(self, endpoint: ModelEndpoint, draft: ReplyDraft) -> None:
        self._ending = ""
        self._refusal = ""
        self._endpoint = endpoint
        self._draft = draft
        self._open: dict[int | None, DraftCall] = {}

    def read(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            self._count(usage)
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error"):  # OpenRouter's, for a provider that failed midway.
                raise ProviderError.from_body(choice["error"])
            self._ending = self._ending or (choice.get("finish_reason") or "").lower()
            given = choice.get("delta") or {}
            delta = present(**given.get("provider_specific_fields") or {}) | present(**given)
            self._refusal += delta.get("refusal", "")
            self._reason(delta)
            self._write("text", delta.get("content"))
            for piece in delta.get("tool_calls", ()):
                self._extend_call(piece)

    def finish(self) -> None:
        if self._ending in _FILTERED or (self._refusal and not self._draft.calls):
            raise ContentRefused(self._refusal)
        if self._ending and self._ending not in BROKEN_OFF:
            self._draft.stop = "length" if self._ending in _CUT_SHORT else "done"

    def _write(self, kind: Piece, content: str | list[Json] | None) -> None:
        """Mistral's content can be a list of parts, and its thinking is a list inside one."""
        if not isinstance(content, list):
            self._draft.add(kind, content)
            return
        for part in content:
            self._write(kind, part.get("text"))
            self._write("thinking", part.get("thinking"))

    def _reason(self, delta: Json) -> None:
        fields = self._draft.fields
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            fields["reasoning_content"] = fields.get("reasoning_content", "") + thought
            self._draft.add("thinking", thought)
        for name in _REASONING_LISTS:
            for piece in delta.get(name, ()):
                _join(fields.setdefault(name, []), piece)

    def _extend_call(self, piece: Json) -> None:
        """Some servers give every call the same index, so a new id starts a new call too."""
        function, given_id = piece.get("function") or piece.get("custom") or {}, str(piece.get("id") or "")
        call = self._open.get(piece.get("index"))
        if call is None or (given_id not in ("", call.id) and function.get("name")):
            call = self._open[piece.get("index")] = DraftCall(given_id)
            self._draft.calls.append(call)
            self._draft.begin("other")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.name, call.arguments = call.name or function.get("name") or "", call.arguments + arguments
        standard = ("id", "type", "function", "custom", "index")
        call.fields |= {key: value for key, value in piece.items() if key not in standard and value}
        self._draft.add("other", arguments)

    def _count(self, usage: Json) -> None:
        details = usage.get("prompt_tokens_details") or {}
        cached = next(filter(None, [details.get("cached_tokens"), *map(usage.get, _CACHED_TOKENS)]), 0)
        self._draft.usage = Usage(
            input_tokens=max(usage.get("prompt_tokens") or 0, 0),
            output_tokens=max(usage.get("completion_tokens") or 0, 0),
            cache_read_tokens=max(cached, 0),
            cache_write_tokens=details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0,
        )
        # For other providers, `cost` may be litellm's own sum.
        is_reported = self._endpoint.provider == "openrouter" or (
            self._endpoint.listing.key is None and usage.get("cost")
        )
        if is_reported and isinstance(cost := usage.get("cost"), int | float):
            upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
            self._draft.reported_usd = cost + (upstream or 0)


def _join(items: list[Json], piece: Json) -> None:
    """A block of reasoning comes in pieces, and its signature comes last."""
    last = items[-1] if items else {}
    is_same = (last.get("type"), last.get("index")) == (piece.get("type"), piece.get("index"))
    if not (items and is_same) or last.get("signature") or "data" in piece:
        items.append(dict(piece))
        return
    for key, value in piece.items():
        last[key] = (last.get(key) or "") + (value or "") if key in _JOINED else value or last.get(key, value)
