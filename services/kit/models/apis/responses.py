"""OpenAI's Responses API, used so that the provider keeps nothing."""

from wakeline.contracts.agent import Usage
from wakeline.services.kit.agents.conversation import NATIVE, ChatMessage
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.apis.streams import closing, server_sent, without_nulls
from wakeline.services.kit.models.call import DraftCall, Json, ModelCall, Piece, ReplyDraft, data_url, present
from wakeline.services.kit.models.failures import ContentRefused, ProviderError
from wakeline.services.kit.models.litellm_import import import_litellm

_DELTAS: dict[str, Piece] = {
    "response.output_text.delta": "text",
    "response.reasoning_summary_text.delta": "thinking",
    "response.reasoning_text.delta": "thinking",
    "response.function_call_arguments.delta": "other",
    "response.custom_tool_call_input.delta": "other",
    "response.refusal.delta": "other",
}
_BEGINNINGS: dict[str, Piece] = {
    "response.output_item.added": "other",
    "response.content_part.added": "text",
    "response.reasoning_summary_part.added": "thinking",
}


async def ask(call: ModelCall, draft: ReplyDraft) -> None:
    reader = Reader(draft)
    if not call.endpoint.needs_litellm:
        async with direct.send(call, request(call)) as raw:
            async for event in server_sent(raw):
                reader.read(as_event(without_nulls(event)))
        return
    model = call.endpoint.model.replace("/responses/", "/")
    response = await import_litellm().aresponses(**call.arguments(model=model, **request(call)))
    if not call.streams:
        _finish(draft, response.model_dump(mode="json", warnings=False, exclude_none=True), [])
        return
    async with closing(response) as stream:
        async for each in stream:
            reader.read(each.model_dump(mode="json", warnings=False, exclude_none=True))


def as_event(data: Json) -> Json:
    """A response that was not streamed counts as its own last event."""
    return {"type": "response.completed", "response": data} if "output" in data else data


def request(call: ModelCall) -> Json:
    listing = call.endpoint.listing
    reasons = listing.supports("reasoning") or call.effort is not None
    reasoning = present(effort=call.effort, summary="auto" if call.wants("summary") and call.effort != "none" else None)
    # Models that take a breakpoint keep their cache for half an hour unasked.
    needs_retention = call.cache == "long" and not listing.supports("prompt_cache_breakpoint")
    cache = {"prompt_cache_key": call.cache_key, "prompt_cache_retention": "24h" if needs_retention else None}
    return present(
        **cache if call.wants("cache") else {},
        instructions=call.system,
        input=[item for message in call.messages for item in _items(call, message)],
        # A strict schema makes a model fill in every optional argument.
        tools=[{"type": "function", **function, "strict": False} for function in call.functions] or None,
        max_output_tokens=call.max_tokens,
        reasoning=reasoning if reasons and reasoning else None,
        include=["reasoning.encrypted_content"] if reasons else None,
        store=False,
        stream=call.streams,
    )


def _items(call: ModelCall, message: ChatMessage) -> list[Json]:
    if message["role"] == "assistant":
        return _reply_items(call, message)
    images = [
        {"type": "input_image", "image_url": data_url(each), "detail": "auto"} for each in message.get("images", ())
    ]
    content = [{"type": "input_text", "text": message["content"]}, *images] if images else message["content"]
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}]
    return [{"role": "user", "content": content}]


def _reply_items(call: ModelCall, message: ChatMessage) -> list[Json]:
    calls = [{"call_id": each["id"], **each["function"]} for each in message.get("tool_calls", ())]
    parts = call.native_parts(message)
    is_usable = call.wants("reasoning") and all(
        part.get("encrypted_content") or part.get("content") for part in parts or () if part["type"] == "reasoning"
    )
    if not (parts and is_usable):
        # An item's id ties it to its reasoning, so without that it goes back as a new one.
        said = [{"type": "message", "role": "assistant", "content": message["content"]}] if message["content"] else []
        parts = [*said, *({"type": "function_call"} for _ in calls)]
    payloads = iter(calls)
    return [part | next(payloads) if part["type"] == "function_call" else part for part in parts]


class Reader:
    def __init__(self, draft: ReplyDraft) -> None:
        self._draft = draft
        self._items: list[Json] = []

    def read(self, event: Json) -> None:
        match kind := event.get("type", ""):
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                _finish(self._draft, event["response"], self._items)
            case "error":
                raise ProviderError.from_body(event.get("error") or event)
            case _ if kind in _DELTAS:
                self._draft.add(_DELTAS[kind], event.get("delta"))
            case _ if kind in _BEGINNINGS:
                self._draft.begin(_BEGINNINGS[kind])


def _finish(draft: ReplyDraft, response: Json, items: list[Json]) -> None:
    if usage := response.get("usage"):
        details = usage.get("input_tokens_details", {})
        draft.usage = Usage(
            input_tokens=usage.get("input_tokens", 0),
            output_tokens=usage.get("output_tokens", 0),
            cache_read_tokens=details.get("cached_tokens", 0),
            cache_write_tokens=details.get("cache_write_tokens", 0),
        )
    if response.get("status") == "failed":
        raise ProviderError.from_body(response.get("error") or "the response failed")
    items = items or response.get("output", [])
    content = [part for item in items if item["type"] == "message" for part in item.get("content", ())]
    refusals = [part.get("refusal", "") for part in content if part["type"] == "refusal"]
    reason = response.get("incomplete_details", {}).get("reason")
    if refusals or reason == "content_filter":
        raise ContentRefused(" ".join(refusals))
    if not draft.text:
        draft.add("text", "\n\n".join(part.get("text", "") for part in content))
    for item in items:
        if item["type"] == "function_call":
            draft.calls.append(DraftCall(item.pop("call_id", ""), item.pop("name", ""), item.pop("arguments", "")))
    while items and items[-1]["type"] == "reasoning":
        items.pop()  # The server takes reasoning back only with the item that it led to.
    draft.fields[NATIVE] = {"responses": items}
    draft.stop = "length" if reason else "done"
