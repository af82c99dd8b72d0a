"""Google's generateContent API, on AI Studio and on Vertex."""

import importlib
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from wakeline.contracts.agent import Usage
from wakeline.contracts.models import Effort
from wakeline.services.kit.agents.conversation import NATIVE, ChatMessage
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.apis.streams import closing, server_sent
from wakeline.services.kit.models.call import DraftCall, Json, ModelCall, ReplyDraft, present, with_images_after_results
from wakeline.services.kit.models.failures import ContentRefused, ProviderError
from wakeline.services.kit.models.litellm_import import import_litellm

NO_SIGNATURE = "skip_thought_signature_validator"
"""What Google says to send with a call that Gemini did not make."""
_LEVELS: dict[Effort, str] = {"none": "MINIMAL", "minimal": "MINIMAL", "low": "LOW", "medium": "MEDIUM"}
_BUDGETS: dict[Effort, int] = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192}
_AS_NEEDED = -1
_REFUSALS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "IMAGE_SAFETY")
_GARBLED = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE", "TOO_MANY_TOOL_CALLS")


async def ask(call: ModelCall, draft: ReplyDraft) -> None:
    parts: list[Json] = []
    reply = closing(await _through_litellm(call)) if call.endpoint.needs_litellm else direct.send(call, request(call))
    async with reply as raw:
        async for chunk in server_sent(raw):
            read(chunk, draft, parts)
    draft.fields[NATIVE] = {"gemini": parts}


def request(call: ModelCall) -> Json:
    declarations = [
        present(name=each["name"], description=each.get("description"), parametersJsonSchema=each["parameters"])
        for each in call.functions
    ]
    return present(
        systemInstruction={"parts": [{"text": call.system}]},
        contents=list(_contents(call)),
        tools=[{"functionDeclarations": declarations}] if declarations else None,
        generationConfig=present(maxOutputTokens=call.max_tokens, thinkingConfig=_thinking(call)),
        # AI Studio's newer projects log each request unless told not to. Vertex has no such field.
        store=False if call.endpoint.provider == "gemini" else None,
    )


async def _through_litellm(call: ModelCall) -> Any:
    import_litellm()
    body = request(call)
    renamed = {"config": body.pop("generationConfig"), "extra_body": present(store=body.pop("store", None)) or None}
    send = importlib.import_module("litellm.google_genai").agenerate_content_stream
    return await send(**_with_extras_in_config(call).arguments(**body, **renamed))


def _with_extras_in_config(call: ModelCall) -> ModelCall:
    """So that `temperature` is written the same way for every provider."""
    parameters = call.endpoint.parameters
    outer = {name: value for name, value in parameters.extra.items() if name.startswith(("vertex_", "extra_"))}
    config = {name: value for name, value in parameters.extra.items() if name not in outer}
    moved = parameters.model_copy(update={"extra": outer | {"config": config}})
    return replace(call, endpoint=replace(call.endpoint, parameters=moved))


def _thinking(call: ModelCall) -> Json | None:
    if call.effort is None:
        return None
    if "gemini-2" in call.endpoint.base_model:
        return {"thinkingBudget": _BUDGETS.get(call.effort, _AS_NEEDED), "includeThoughts": call.effort != "none"}
    return {"thinkingLevel": _LEVELS.get(call.effort, "HIGH"), "includeThoughts": True}


def _contents(call: ModelCall) -> Iterator[Json]:
    made: dict[str, Json] = {}
    for role, run in groupby(with_images_after_results(call.messages), lambda message: message["role"]):
        parts: list[Json] = []
        for message in run:
            if role == "assistant":
                parts += (reply := _reply_parts(call, message))
                ids = (each["id"] for each in message.get("tool_calls", ()))
                made = dict(zip(ids, (part["functionCall"] for part in reply if "functionCall" in part), strict=True))
            elif role == "tool":
                asked = made[message["tool_call_id"]]
                result = present(id=asked.get("id"), name=asked["name"], response={"output": message["content"]})
                parts.append({"functionResponse": result})
            else:
                images = [{"mimeType": each["media_type"], "data": each["data"]} for each in message.get("images", ())]
                parts += [{"text": message["content"]}, *({"inlineData": image} for image in images)]
        yield {"role": "model" if role == "assistant" else "user", "parts": parts}


def _reply_parts(call: ModelCall, message: ChatMessage) -> list[Json]:
    calls = message.get("tool_calls", ())
    parts = call.native_parts(message) if call.wants("reasoning") else None
    if not parts:
        # 0.1.0 stored a signature with its call.
        stored = calls[0].get("provider_specific_fields", {}) if calls and call.wants("reasoning") else {}
        first = {"thoughtSignature": stored.get("thought_signature") or NO_SIGNATURE}
        said: list[Json] = [{"text": message["content"]}] if message["content"] else []
        parts = [*said, *({"functionCall": {}, **({} if index else first)} for index in range(len(calls)))]
    payloads = ({"name": each["function"]["name"], "args": json.loads(each["function"]["arguments"])} for each in calls)
    return [
        part | {"functionCall": part["functionCall"] | next(payloads)} if "functionCall" in part else part
        for part in parts
    ]


def read(chunk: Json, draft: ReplyDraft, parts: list[Json]) -> None:
    if (usage := chunk.get("usageMetadata", {})).get("promptTokenCount"):
        draft.usage = Usage(
            input_tokens=usage["promptTokenCount"],
            output_tokens=usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0),
            cache_read_tokens=usage.get("cachedContentTokenCount", 0),
        )
    if (feedback := chunk.get("promptFeedback", {})).get("blockReason"):
        raise ContentRefused(feedback.get("blockReasonMessage") or feedback["blockReason"])
    for candidate in chunk.get("candidates", ())[:1]:
        for part in candidate.get("content", {}).get("parts", ()):
            _keep(part, draft, parts)
        if reason := candidate.get("finishReason"):
            _finish(draft, reason, candidate.get("finishMessage"))


def _keep(part: Json, draft: ReplyDraft, parts: list[Json]) -> None:
    if (made := part.get("functionCall")) is not None:
        arguments = json.dumps(made.pop("args", {}), ensure_ascii=False)
        draft.calls.append(DraftCall(made.get("id", ""), made.pop("name", ""), arguments))
        draft.add("other", arguments)
    draft.add("thinking" if part.get("thought") else "text", part.get("text"))
    # Pieces of one text are joined, but a signature stays with the very part that it came on.
    is_plain = "text" in part and part.keys() <= {"text", "thought"}
    if is_plain and parts and parts[-1].keys() == part.keys():
        parts[-1]["text"] += part["text"]
    elif not is_plain or part["text"]:
        parts.append(part)


def _finish(draft: ReplyDraft, reason: str, explanation: str | None) -> None:
    if reason in _REFUSALS:
        raise ContentRefused(explanation or reason)
    if reason in _GARBLED:
        raise ProviderError(f"{reason}: {explanation or 'the reply could not be parsed'}", kind="garbled")
    draft.stop = "done" if reason == "STOP" else "length" if reason == "MAX_TOKENS" else "filter"
