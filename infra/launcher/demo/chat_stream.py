"""A chat completion as the server-sent events that carry it."""

import json
from typing import Any

Json = dict[str, Any]

DONE = b"data: [DONE]\n\n"
THINKING_FIELDS = ("reasoning_content", "reasoning")


def event(data: Json, name: str | None = None) -> bytes:
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def halves(text: str) -> tuple[str, str]:
    middle = (len(text) + 1) // 2
    return text[:middle], text[middle:]


def _deltas(message: Json) -> tuple[list[Json], list[Json]]:
    fields = {name: value for name, value in message.items() if name not in ("content", "tool_calls")}
    thinking = {name: halves(fields.pop(name)) for name in THINKING_FIELDS if fields.get(name)}
    start: list[Json] = [{"content": "" if message["content"] == "" else None, **fields}]
    start += [{name: piece} for name, pieces in thinking.items() for piece in pieces]
    output: list[Json] = [{"content": piece} for piece in halves(message["content"])] if message["content"] else []
    midway = 1 if output else 2
    for index, call in enumerate(message.get("tool_calls", ())):
        output.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        output += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in halves(call["function"]["arguments"])
        ]
    return start + output[:midway], output[midway:]


def stream(completion: Json, *, include_usage: bool) -> tuple[bytes, bytes]:
    """In two parts. The first holds the thinking and half of the text, or else half of the first call's arguments."""
    (choice,) = completion["choices"]
    common = {name: value for name, value in completion.items() if name not in ("choices", "usage")}
    common["object"] = "chat.completion.chunk"

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        return event({**common, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    start, rest = (b"".join(map(chunk, deltas)) for deltas in _deltas(choice["message"]))
    usage = event({**common, "choices": [], "usage": completion["usage"]}) if include_usage else b""
    return start, rest + chunk({}, choice["finish_reason"]) + usage + DONE
