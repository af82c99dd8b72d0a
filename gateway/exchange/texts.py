"""Another tool's texts, made fit for the log."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from wakeline.contracts.base import Event
from wakeline.gateway.exchange.files import line_of

MAX_EVENT_BYTES = 800_000
CLIP_LENGTHS = (200_000, 50_000, 10_000, 1000, 200)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(data: Any) -> Any:
    return _each_text(data, lambda text: _UNSTORABLE.sub("\ufffd", text))


def fitted(event: Event) -> dict[str, Any]:
    """The event's data, with its longest texts clipped if it would not fit in an append."""
    whole = event.model_dump_json()
    if len(whole.encode()) <= MAX_EVENT_BYTES:
        return dict(json.loads(whole))
    for length in CLIP_LENGTHS:
        data = _each_text(json.loads(whole), partial(clip, length=length))
        if len(line_of(data)) <= MAX_EVENT_BYTES:
            return dict(data)
    raise ValueError(f"one {event.WIRE} is over {MAX_EVENT_BYTES:,} bytes, even with its texts clipped")


def clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}\n[... {len(text) - length:,} characters left out ...]\n{text[-length // 2 :]}"


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    match data:
        case str():
            return change(data)
        case list():
            return [_each_text(item, change) for item in data]
        case dict():
            return {change(key): _each_text(value, change) for key, value in data.items()}
    return data
