"""A chat completion as the server-sent events that carry it."""

import json
from typing import Any

Json = dict[str, Any]

DONE = b"data: [DONE]\n\n"


def event(data: Json, name: str | None = None) -> bytes:
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def halves(text: str) -> tuple[str, str]:
    middle = (len(text) + 1) // 2
    return text[:middle], text[middle:]


def _deltas(message: Json) -> tuple[list[Json], list[Json]]:
    fields = {name: value for name, value in message.items() if name not in ("content", "tool_calls")}
    thinking = halves(fields.pop("reasoning_content")) if fields.get("reasoning_content") else ()
    start: list[Json] = [{"content": "" if message["content"] == "" else None, **fields}]
    start += [{"reasoning_content": piece} for piece in thinking]
    output: list[Json] = [{"content": piece} for piece in halves(message["content"])] if message["content"] else []
    midway = 1 if output else 2
    for index, call in enumerate(message.get("tool_calls", ())):
        output.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        output += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in halves(call["function"]["arguments"])
        ]
    return start + output[:midway], output[midway:]


def _event_of(completion: Json, **fields: object) -> bytes:
    common = {name: value for name, value in completion.items() if name != "usage"}
    return event({**common, "object": "chat.completion.chunk", **fields})


def chunk(completion: Json, delta: Json, finish_reason: str | None = None) -> bytes:
    return _event_of(completion, choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])


def stream(completion: Json, *, include_usage: bool) -> tuple[bytes, bytes]:
    """In two parts. The first holds the thinking and half of the text, or else half of the first call's arguments."""
    (choice,) = completion["choices"]
    start, rest = (b"".join(chunk(completion, delta) for delta in deltas) for deltas in _deltas(choice["message"]))
    usage = _event_of(completion, choices=[], usage=completion["usage"]) if include_usage else b""
    return start, rest + chunk(completion, {}, choice["finish_reason"]) + usage + DONE
