"""Anthropic's Messages API: its replies, and the signatures that bind their thinking."""

import json
from dataclasses import dataclass

from tests.support.chat_stream import event, halves
from tests.support.providers import anthropic_rules as rules
from tests.support.providers.anthropic_rules import THINKING_BLOCKS, turns
from tests.support.providers.provider import (
    IMAGE_TOKENS,
    Provider,
    Refusal,
    as_json,
    as_object,
    chat_call,
    image_part,
    new_id,
    opaque,
    parts_of,
    require,
    text_part,
    thinking_of,
    version_in,
)
from tests.support.scripted_model import Reply, tokens_in

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
BOUND = (
    "The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)


@dataclass(frozen=True)
class Signed:
    model: str
    block: dict
    prefix: int
    """A hash of all that came before the block, other than thinking."""
    previous: str | None
    """The signature of the last block of thinking that the model read before it."""
    reply: list


class Anthropic(Provider):
    """`dropped` holds the blocks of thinking that were taken out of a request without an error, and why."""

    base_path = ""
    route = "/v1/messages"
    variables = "ANTHROPIC"
    retired = frozenset({"claude-sonnet-4-5", "claude-sonnet-4", "claude-opus-4", "claude-opus-4-1"})

    def __init__(self, script, **options):
        super().__init__(script, **options)
        self.dropped = []
        self._signed = {}

    def check_key(self, request):
        key = request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        require(key, "x-api-key header is required", 401)
        require(key == self.key, "invalid x-api-key", 401)

    def not_found(self, model):
        return Refusal(f"model: {model}", 404)

    def too_long(self, tokens):
        return Refusal(f"prompt is too long: {tokens} tokens > {self.context_window} maximum")

    def missing(self, where):
        return Refusal(f"{where}: Field required")

    def unknown(self, where):
        return Refusal(f"{where}: Extra inputs are not permitted")

    def error_body(self, refusal):
        error = {"type": ERROR_TYPES.get(refusal.status, "api_error"), "message": refusal.message, **refusal.detail}
        return {"type": "error", "error": error, "request_id": new_id("req_")}

    def error_event(self, refusal):
        refusal.detail.setdefault("type", "overloaded_error")
        return event(self.error_body(refusal), "error")

    def check(self, request):
        rules.check(request, self.check_fields)
        self._check_latest_reply(request.body)
        self.dropped += self._read_thinking(request.body)[2]
        for role, blocks in turns(request.body):
            if role == "assistant":
                self.got_back(request, _key(blocks), list(map(_unmarked, blocks)))

    def _check_latest_reply(self, body):
        all_turns = list(enumerate(turns(body)))
        replies = [(at, blocks) for at, (role, blocks) in all_turns if role == "assistant"]
        for at, blocks in replies[-1:]:
            for signed in filter(None, (self._signed.get(_signature(block)) for block in blocks)):
                require(
                    _layout(blocks) == _layout(signed.reply),
                    f"messages.{at}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot "
                    "be modified. These blocks must remain as they were in the original response.",
                )
        spoke = [at for at, (role, blocks) in all_turns if role == "user" and blocks[-1]["type"] != "tool_result"]
        for at, blocks in [reply for reply in replies if reply[0] > max(spoke, default=-1)][:1]:
            require(
                rules.thinking_type(body) != "enabled" or blocks[0]["type"] in THINKING_BLOCKS,
                f"messages.{at}.content.0.type: Expected `thinking` or `redacted_thinking`, but found "
                f"`{blocks[0]['type']}`. When `thinking` is enabled, a final `assistant` message must start with a "
                "thinking block.",
            )

    def _read_thinking(self, body):
        """The hash of the prompt, the signature of the last block that the model may read, and what it may not."""
        drops = body.get("thinking", {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
        prefix, previous, dropped = 0, None, []
        for block in [*body.get("tools", ()), *parts_of(body.get("system"))]:
            prefix = _extended(prefix, "system", block)
        for at, (role, blocks) in enumerate(turns(body)):
            for index, block in enumerate(blocks):
                prefix = _extended(prefix, role, block)
                if block["type"] not in THINKING_BLOCKS:
                    continue
                path, signed = f"messages.{at}.content.{index}", self._signed.get(_signature(block))
                invalid = f"{path}: Invalid `signature` in `{block['type']}` block"
                require(signed and signed.block == block, invalid)
                unchanged = signed.prefix == prefix and previous in (None, signed.previous)
                if signed.model != body["model"]:
                    dropped.append({"type": "thinking_dropped", "path": path, "reason": "model_binding_mismatch"})
                elif unchanged or not rules.binds_thinking(body["model"]):
                    previous = _signature(block)
                else:
                    require(drops, f"{invalid}. {BOUND}")
                    dropped.append({"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"})
        return prefix, previous, dropped

    def as_chat(self, body):
        messages = [{"role": "system", "content": _chat_parts(body["system"])}] if body.get("system") else []
        for role, blocks in turns(body):
            messages += [
                {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _chat_parts(block.get("content"))}
                for block in blocks
                if block["type"] == "tool_result"
            ]
            calls = [chat_call(block["id"], block["name"], block["input"]) for block in blocks if "input" in block]
            if calls or _chat_parts(blocks):
                messages.append({"role": role, "content": _chat_parts(blocks), "tool_calls": calls})
        return {"messages": messages, "tools": body.get("tools", [])}

    def respond(self, request, answer):
        body, content = request.body, _content(request.body, answer)
        prefix, previous, dropped = self._read_thinking(body)
        for block in content:
            prefix = _extended(prefix, "assistant", block)
            if signature := _signature(block):
                self._signed[signature] = Signed(request.model, block, prefix, previous, content)
                previous = signature
        self.gave(request, _key(content), content)
        stop_reason = STOP_REASONS.get(answer.finish_reason, "tool_use" if answer.calls else "end_turn")
        details = {"type": "refusal", "category": "cyber", "explanation": answer.error or "This request was declined."}
        stop = {
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "stop_details": details if stop_reason == "refusal" else None,
        }
        message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": request.model, **stop}
        message |= {"content": content, "usage": self._usage(request, answer, content)}
        if "block_binding" in body.get("thinking", {}):
            message["input_transformations"] = dropped
        if not body.get("stream"):
            return Reply.plain(answer, message)
        return self.streamed(answer, *_events(message, stop, answer))

    def _usage(self, request, answer, content):
        pieces = [(_unmarked(block), _size(block)) for block in rules.prompt_blocks(request.body)]
        marks = rules.cache_marks(request.body)
        reasons = any(map(_signature, content))
        usage = self.usage(request, answer, reasons=reasons, pieces=pieces, marks=[at for at, _ in marks])
        hour_ends = max((at + 1 for at, lifetime in marks if lifetime == "1h"), default=0)
        hour = min(usage.written, max(0, sum(size for _, size in pieces[:hour_ends]) - usage.read))
        return {
            "input_tokens": usage.prompt - usage.read - usage.written,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written,
            "cache_creation": {"ephemeral_5m_input_tokens": usage.written - hour, "ephemeral_1h_input_tokens": hour},
            "output_tokens": usage.output,
        }


def _signature(block):
    return block.get("signature") or block.get("data")


def _layout(blocks):
    return [block if _signature(block) else block["type"] for block in blocks]


def _key(blocks):
    return tuple(block["id"] for block in blocks if "id" in block) or tuple(b["text"] for b in blocks if "text" in b)


def _unmarked(block):
    plain = {name: value for name, value in block.items() if name != "cache_control"}
    return plain | ({"content": list(map(_unmarked, parts_of(block["content"])))} if "content" in block else {})


def _extended(prefix, role, block):
    return prefix if _signature(block) else hash((prefix, role, json.dumps(_unmarked(block), sort_keys=True)))


def _size(block):
    if block.get("type") == "image":
        return IMAGE_TOKENS
    if block.get("type") == "tool_result":
        return sum(map(_size, parts_of(block.get("content"))))
    return 0 if _signature(block) else tokens_in(block.get("text") or _unmarked(block))


def _chat_parts(content):
    return [
        text_part(block["text"]) if "text" in block else image_part(*map(block["source"].get, ("media_type", "data")))
        for block in parts_of(content)
        if block["type"] in ("text", "image")
    ]


def _content(body, answer):
    """Thinking, text and a call. Before each further call comes thinking with no text, and redacted thinking."""
    kind = rules.thinking_type(body)
    display = body.get("thinking", {}).get("display", "omitted" if version_in(body["model"]) > (4, 6) else "summarized")
    content = []
    if kind in ("adaptive", "enabled") and answer.finish_reason != "content_filter":
        shown = thinking_of(answer) if display == "summarized" else ""
        content.append({"type": "thinking", "thinking": shown, "signature": opaque()})
    if answer.text:
        content.append(text_part(answer.text))
    for at, (name, arguments) in enumerate(answer.calls):
        if at and kind == "adaptive":
            content.append({"type": "thinking", "thinking": "", "signature": opaque()})
            content.append({"type": "redacted_thinking", "data": opaque()})
        content.append({"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": as_object(arguments) or {}})
    return content


def _opening_and_deltas(block, arguments):
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(block["thinking"]) if piece]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return block | {"thinking": "", "signature": ""}, [*deltas, signature]
    if block["type"] == "text":
        return block | {"text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
    if block["type"] == "tool_use":
        text = as_json(next(arguments))
        pieces = ("",) if text == "{}" else halves(text)
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return block, []


def _events(message, stop, answer):
    opening = message | dict.fromkeys(stop) | {"content": [], "usage": message["usage"] | {"output_tokens": 1}}
    events, midway = [{"type": "message_start", "message": opening}, {"type": "ping"}], None
    arguments = (arguments for _, arguments in answer.calls)
    for index, block in enumerate(message["content"]):
        start, deltas = _opening_and_deltas(block, arguments)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        if not midway and not _signature(block):
            midway = len(events) + 1
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append(
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    )
    events.append({"type": "message_stop"})
    return [event(data, data["type"]) for data in events], midway or -2
