"""What an outside agent says, as the log may hold it: masked before it is cut, bounded, and valid UTF-8. No I/O."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import JsonValue

from wakeline.services.coder.outside.updates import LongText
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import COLOURS, clip, whole_characters

MAX_TEXT_CHARS = 20_000
MAX_OUTPUT_CHARS = 30_000
MAX_INPUT_CHARS = 60_000
MAX_ITEMS = 100
MAX_DEPTH = 6


@dataclass(frozen=True)
class Storable:
    mask: Callable[[str], str]

    def text(self, text: str, limit: int = MAX_TEXT_CHARS) -> str:
        return clip(self._masked(text), limit)

    def output(self, text: str) -> str:
        return clip_output(self._masked(text), MAX_OUTPUT_CHARS)

    def input(self, arguments: dict[str, Any]) -> dict[str, JsonValue]:
        """Arguments that there is no room for are left out."""
        kept: dict[str, JsonValue] = {}
        room = MAX_INPUT_CHARS
        for key, value in islice(arguments.items(), MAX_ITEMS):
            name, stored = self.text(key, 100), self._value(value, MAX_DEPTH)
            if (room := room - len(json.dumps([name, stored], ensure_ascii=False))) < 0:
                return {**kept, name: self.text(json.dumps(stored, ensure_ascii=False))}
            kept[name] = stored
        return kept

    def _value(self, value: Any, depth: int) -> JsonValue:
        match value:
            case str():
                return self.text(value)
            case list() | dict() if not depth:
                return "…"
            case list():
                return [self._value(each, depth - 1) for each in value[:MAX_ITEMS]]
            case dict():
                items = islice(value.items(), MAX_ITEMS)
                return {self.text(key, 100): self._value(each, depth - 1) for key, each in items}
            case bool() | None:
                return value
        return value if abs(value) < 2**63 and math.isfinite(value) else str(value)

    def _masked(self, text: str) -> str:
        masked = self.mask(whole_characters(str(LongText().add(text))).replace("\0", ""))
        bare, colours = COLOURS.subn("", masked)
        return again if colours and (again := self.mask(bare)) != bare else masked
