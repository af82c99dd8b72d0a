"""Turns a finished draft into the reply that is stored."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from wakeline.contracts.agent import MAX_REPLY_BYTES, ModelReplied, ModelRequested, ToolCall
from wakeline.services.kit.agents.conversation import NATIVE
from wakeline.services.kit.models.call import DraftCall, ModelCall, ReplyDraft
from wakeline.services.kit.models.pricing import Bill

_WRITTEN_CALL = re.compile(r"<tool_call>\s*(?=\{)")
_CALL_END = re.compile(r"\s*(</tool_call>|\Z)")
_LEADING_THOUGHT = re.compile(r"(?s)\s*<(think|thinking)>(?P<thought>.*?)(</\1>\s*|\Z)(?P<rest>.*)")
_THOUGHT = re.compile(r"(?s)\A.*</think>")


def reply_of(request: ModelRequested, call: ModelCall, draft: ReplyDraft, bill: Bill, seconds: float) -> ModelReplied:
    text, calls = draft.text, draft.calls
    if call.tools and not calls and NATIVE not in draft.fields:
        text, calls = written_calls(text)
    is_empty = not (text.strip() or calls)
    reply = ModelReplied(
        agent_id=request.agent_id,
        task_id=request.task_id,
        step=request.step,
        role=request.role,
        model=request.model,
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
    cut = {"text": reply.text[:2000], "tool_calls": (), "provider_fields": {}, "cut_off": True, "cut_by": "size"}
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
    """A stream can split a surrogate pair, and JSON can carry half of one, which UTF-8 cannot."""
    match value:
        case str():
            return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        case list():
            return [storable(item) for item in value]
        case dict():
            return {key: storable(item) for key, item in value.items()}
        case _:
            return value
