"""Anthropic's Messages API, which Bedrock, Vertex and Azure also serve Claude through."""

import json
from itertools import groupby

from wakeline.contracts.agent import Usage
from wakeline.contracts.models import Effort
from wakeline.services.kit.agents.conversation import NATIVE, ChatMessage
from wakeline.services.kit.models.address import ANTHROPIC_VERSION
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.apis.streams import closing, server_sent
from wakeline.services.kit.models.call import DraftCall, Json, ModelCall, Piece, ReplyDraft, present
from wakeline.services.kit.models.failures import ContentRefused
from wakeline.services.kit.models.litellm_import import import_litellm

DEFAULT_MAX_TOKENS = 8192
SMALLEST_BUDGET = 1024
_BUDGETS: dict[Effort, int] = {"minimal": SMALLEST_BUDGET, "low": 2048, "medium": 8192, "high": 16_384}
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_THINKING = ("thinking", "redacted_thinking")
_DELTAS: dict[str, tuple[str, Piece]] = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "other"),
}


async def ask(call: ModelCall, draft: ReplyDraft) -> None:
    reader, body = Reader(draft), request(call)
    if call.endpoint.needs_litellm:
        response = await import_litellm().anthropic_messages(**call.arguments(**_profile(call), **body))
        if not call.streams:
            reader.read(dict(response))
            return
        reply = closing(response)
    else:
        beta = {"anthropic-beta": _BINDING_BETA} if "block_binding" in body.get("thinking", ()) else {}
        reply = direct.send(call, body, ANTHROPIC_VERSION | beta)
    async with reply as raw:
        async for event in server_sent(raw):
            reader.read(event)


def request(call: ModelCall) -> Json:
    runs = groupby(call.messages, lambda message: "assistant" if message["role"] == "assistant" else "user")
    turns: list[Json] = [
        {"role": role, "content": [block for message in run for block in _blocks(call, message)]} for role, run in runs
    ]
    system = [_text(call.system)]
    if call.cache_control:
        # The server looks back only 20 blocks from a mark, so the place of the last request's mark gets one too.
        for blocks in (system, *[turn["content"] for turn in turns if turn["role"] == "user"][-2:]):
            blocks[-1]["cache_control"] = call.cache_control
    tools = [
        present(name=each["name"], description=each.get("description"), input_schema=each["parameters"])
        for each in call.functions
    ]
    max_tokens = call.max_tokens or DEFAULT_MAX_TOKENS
    return present(
        **_thinking(call, turns, max_tokens),
        system=system,
        messages=turns,
        tools=tools or None,
        max_tokens=max_tokens,
        stream=call.streams,
    )


def _profile(call: ModelCall) -> Json:
    """litellm chooses Bedrock's format by a model's name, which an ARN lacks."""
    endpoint = call.endpoint
    if endpoint.provider != "bedrock" or "arn:" not in endpoint.model:
        return {}
    name = endpoint.listing.key or endpoint.model.rpartition("/")[2]
    return {"model": f"bedrock/{name}", "model_id": endpoint.model[endpoint.model.index("arn:") :]}


def _thinking(call: ModelCall, turns: list[Json], max_tokens: int) -> Json:
    listing, effort = call.endpoint.listing, call.effort
    if effort == "none" and not listing.facts.get("thinking_always_on"):
        return {"thinking": {"type": "disabled"}}
    if listing.supports("adaptive_thinking"):
        thinking = present(
            type="adaptive",
            display="summarized" if call.wants("summary") else None,
            # A compaction changes what the blocks after it were bound to. The server is to drop those, and not refuse.
            block_binding={"prefix_mismatch_behavior": "drop_block"} if call.wants("binding") else None,
        )
        level = "low" if effort in ("none", "minimal") else effort
        return {"thinking": thinking, "output_config": {"effort": level} if level else None}
    budget = min(_BUDGETS.get(effort, max_tokens), max_tokens // 2) if effort else 0
    can_think = budget >= SMALLEST_BUDGET and _began_with_thinking(turns)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if can_think else {}


def _began_with_thinking(turns: list[Json]) -> bool:
    """With a budget, thinking cannot be turned on amid a run of calls, such as one that another model began."""
    began = True
    for turn in reversed(turns):
        kinds = [block["type"] for block in turn["content"]]
        if turn["role"] == "assistant":
            began = kinds[0] in _THINKING
        elif "tool_result" not in kinds:
            break
    return began


def _blocks(call: ModelCall, message: ChatMessage) -> list[Json]:
    if message["role"] == "assistant":
        return _reply_blocks(call, message)
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": image["media_type"], "data": image["data"]}}
        for image in message.get("images", ())
    ]
    content = [_text(message["content"]), *images]
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
    return content


def _reply_blocks(call: ModelCall, message: ChatMessage) -> list[Json]:
    calls = [
        {"id": each["id"], "name": each["function"]["name"], "input": json.loads(each["function"]["arguments"])}
        for each in message.get("tool_calls", ())
    ]
    # 0.1.0 stored thinking blocks without their places, which are certain only when there is one.
    stored = message.get("thinking_blocks", ())
    parts = call.native_parts(message) or [
        *(stored if len(stored) == 1 else ()),
        {"type": "text", "text": message["content"] or ""},
        *({"type": "tool_use"} for _ in calls),
    ]
    payloads = iter(calls)
    return [
        part | next(payloads) if part["type"] == "tool_use" else part
        for part in parts
        if (
            part["text"].strip() if part["type"] == "text" else part["type"] not in _THINKING or call.wants("reasoning")
        )
    ]


def _text(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else "(empty)"}


class Reader:
    def __init__(self, draft: ReplyDraft) -> None:
        self._draft = draft
        self._blocks: dict[int, Json] = {}
        self._usage: Json = {}
        self._ending: Json = {}

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "message":
                for index, block in enumerate(event["content"]):
                    self.read({"type": "content_block_start", "index": index, "content_block": block})
                self._ending = event
                self.read({"type": "message_stop", "usage": event.get("usage")})
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                kind: Piece = block["type"] if block["type"] in ("text", "thinking") else "other"
                self._draft.begin(kind)
                self._draft.add(kind, block.get(kind))
            case "content_block_delta":
                self._extend(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                self._ending |= event["delta"]
                self._count(event.get("usage"))
            case "message_stop":
                self._count(event.get("usage"))
                self._finish()

    def _extend(self, block: Json, delta: Json) -> None:
        if delta["type"] == "signature_delta":
            block["signature"] = (block.get("signature") or "") + delta["signature"]
        elif delta["type"] in _DELTAS:
            name, kind = _DELTAS[delta["type"]]
            block[name] = block.get(name, "") + delta[name]
            self._draft.add(kind, delta[name])

    def _count(self, usage: Json | None) -> None:
        counts = self._usage = self._usage | {name: count for name, count in (usage or {}).items() if count}
        # The server's own compaction is billed, and is left out of the totals.
        billed = [counts, *(each for each in counts.get("iterations", ()) if each.get("type") == "compaction")]

        def total(name: str) -> int:
            return sum(each.get(name) or 0 for each in billed)

        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        lives = [each.get("cache_creation") or {} for each in billed]
        self._draft.long_cache_tokens = sum(each.get("ephemeral_1h_input_tokens") or 0 for each in lives)
        self._draft.usage = Usage(
            input_tokens=total("input_tokens") + read + written,
            output_tokens=total("output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
        )

    def _finish(self) -> None:
        reason = self._ending.get("stop_reason")
        if reason == "refusal":
            details = self._ending.get("stop_details") or {}
            raise ContentRefused(details.get("explanation") or details.get("category"))
        parts = list(self._blocks.values())
        for block in parts:
            if block["type"] == "tool_use":
                given = json.dumps(block.pop("input", {}))
                arguments = block.pop("partial_json", "") or given
                self._draft.calls.append(DraftCall(block.pop("id", ""), block.pop("name", ""), arguments))
        while parts and (parts[-1]["type"] in _THINKING or not parts[-1].get("text", "?").strip()):
            parts.pop()  # A turn may not end with thinking.
        self._draft.fields[NATIVE] = {"messages": parts}
        self._draft.stop = "length" if reason in ("max_tokens", "model_context_window_exceeded") else "done"
