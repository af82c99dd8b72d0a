"""Masks a version of a conversation's file, and says what is new in it."""

import json
from collections.abc import Callable
from typing import Any

from wakeline.event_store.secrets import Secrets, each_text
from wakeline.services.workspace.snapshots.deltas import Delta, shared_ranges

MAX_RANGES = 20
OVERLAP_CHARS = 20_000
"""How much old text is searched again with the new, since a private key spans many lines."""
_SIGNED = ("signature", "thinking", "encrypted_content", "thoughtSignature")
"""A provider refuses these if they, or the reply that they sign, differ at all. Only known secrets are masked in them,
since no model has seen a secret.
"""


class FileMask:
    """Masks one version after another of a file, and searches only the text that is new."""

    def __init__(self, path: str, secrets: Secrets) -> None:
        self._is_json = path.endswith(".json")
        self._secrets = secrets
        self._known = 0
        self._earlier: dict[str, str] = {}
        self._masks: dict[str, str] = {}
        self._lines = "", ""
        """The whole lines of the last version that was plain text, as they were and masked."""

    def masked(self, content: bytes) -> bytes | None:
        """None for what cannot be masked: a binary file, which may be compressed, or JSON that is half written."""
        if (known := len(list(self._secrets.hidden))) != self._known:
            self._known, self._masks, self._lines = known, {}, ("", "")
        self._earlier, self._masks = self._masks, {}
        try:
            text = content.decode() if b"\0" not in content else None
        except UnicodeDecodeError as error:
            text = content[: error.start].decode() if error.reason == "unexpected end of data" else None
        if text is None:
            return None
        if (whole := self._json(text)) is None and not self._is_json:
            whole = self._json_lines(text)
            whole = self._plain(text) if whole is None else whole
        return None if whole is None else whole.encode(errors="replace")

    def _plain(self, text: str) -> str:
        old, masked = self._lines if text.startswith(self._lines[0]) else ("", "")
        start = text.rfind("\n", 0, max(len(old) - OVERLAP_CHARS, 0)) + 1
        masked += self._secrets.mask(text[start:]).split("\n", old.count("\n", start))[-1]
        self._lines = text[: text.rfind("\n") + 1], masked[: masked.rfind("\n") + 1]
        return masked

    def _json_lines(self, text: str) -> str | None:
        """A last line that is half written could hold half of a secret, so it is left for the next version."""
        *lines, last = text.split("\n")
        if not lines or self._json(lines[0]) is None:
            return None
        masked = [self._once(line, lambda each: self._json(each) or self._secrets.mask(each)) for line in lines]
        return "\n".join([*masked, self._json(last) or ""])

    def _json(self, text: str) -> str | None:
        """JSON escapes some characters of a secret, so its strings are masked as they read."""
        if not text.lstrip().startswith(("{", "[")):
            return None
        try:
            masked = self._data(data := json.loads(text), is_signed=False)
            return text if masked == data else json.dumps(masked) + "\n" * text.endswith("\n")
        except (ValueError, RecursionError):
            return None

    def _data(self, data: Any, *, is_signed: bool) -> Any:
        if is_signed:
            return each_text(data, self._secrets.mask_known)
        match data:
            case {"role": "assistant", "model": str(), "usage": dict()} | {"type": "function_call", "call_id": str()}:
                return self._data(data, is_signed=True)
            case str():
                return self._once(data, self._string)
            case list():
                return [self._data(item, is_signed=False) for item in data]
            case dict():
                signed = {key for key in _SIGNED if isinstance(data.get(key), str)}
                signed -= set() if "signature" in signed else {"thinking"}
                return {
                    self._once(key, self._string): self._data(value, is_signed=key in signed)
                    for key, value in data.items()
                }
        return data

    def _string(self, text: str) -> str:
        """A string may be JSON in turn, as a tool's arguments or a database's column is."""
        inner = self._json(text)
        if inner is not None and any(f'"{key}"' in text for key in _SIGNED):
            return inner
        return self._secrets.mask(inner or text)

    def _once(self, text: str, mask: Callable[[str], str]) -> str:
        if text not in self._masks:
            self._masks[text] = self._earlier[text] if text in self._earlier else mask(text)
        return self._masks[text]


def difference(content: bytes, previous: bytes) -> Delta:
    """Its ranges go into an event, so only the longest are borrowed."""
    longest = sorted(shared_ranges(content, previous), key=lambda span: -span.length)[:MAX_RANGES]
    return Delta.of(content, sorted(longest, key=lambda span: span.offset))
