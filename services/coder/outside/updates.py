"""Reads ACP's updates of one tool call. Any field may be missing, late, huge or of the wrong type. No I/O."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wakeline.contracts.cuts import gap

END_CHARS = 100_000
"""How much of each end of a long text is kept until it is masked."""
FINAL = ("completed", "failed", "cancelled")
_FIELD_TYPES = {
    "name": str,
    "title": str,
    "kind": str,
    "status": str,
    "content": list,
    "locations": list,
    "rawInput": object,
    "rawOutput": object,
    "_meta": dict,
}
_FENCED = re.compile(r"(`{3,9})\w{0,20}\n(.*)\n\1", re.DOTALL)
_EXIT_CODE = re.compile(r"^(?:Exit code|Command exited with code:) (\d{1,3})(?:\n|$)")
"""How Claude's agent and Gemini CLI begin the output of a command that failed."""


@dataclass
class LongText:
    """A text that comes in pieces. Of a long one, only the two ends are kept."""

    _head: str = ""
    _tail: str = ""
    _length: int = 0

    def add(self, piece: str) -> "LongText":
        room = END_CHARS - len(self._head)
        self._head += piece[:room]
        self._tail = (self._tail + piece[room:])[-END_CHARS:]
        self._length += len(piece)
        return self

    def __str__(self) -> str:
        if self._length <= 2 * END_CHARS:
            return self._head + self._tail
        # Half of a secret is not recognised, so the lines that were cut go too.
        head, tail = self._head.rpartition("\n")[0] or self._head, self._tail.partition("\n")[2] or self._tail
        return f"{head}\n{gap(self._length - len(head) - len(tail))}\n{tail}"


@dataclass
class ReportedCall:
    """All that an agent has said of one call. A field of an update replaces that field, and null leaves it."""

    fields: dict[str, Any] = field(default_factory=dict)
    first_title: str = ""
    """opencode names its tool there, and later replaces it."""
    _printed: LongText = field(default_factory=LongText)
    _terminal_code: int | None = None

    def merge(self, update: Mapping[str, Any]) -> None:
        given = {key: update.get(key) for key, kind in _FIELD_TYPES.items() if isinstance(update.get(key), kind)}
        if self.is_over or (given.get("status"), self.text("status")) == ("pending", "in_progress"):
            given.pop("status", None)
        # opencode asks permission with other arguments than those of its call, or with none.
        if isinstance(arguments := given["rawInput"], dict):
            given["rawInput"] = self.arguments | arguments
        self.fields |= {key: value for key, value in given.items() if value is not None}
        self.first_title = self.first_title or self.text("title")
        match update.get("_meta"):
            case {"terminal_output": {"data": str(data)}} | {"terminal_output_delta": {"data": str(data)}}:
                self._printed.add(data)
        match update.get("_meta"):
            case {"terminal_exit": {"exit_code": int(code)}}:
                self._terminal_code = code

    def text(self, key: str) -> str:
        return str(self.fields.get(key, ""))

    @property
    def is_over(self) -> bool:
        return self.text("status") in FINAL

    @property
    def is_described(self) -> bool:
        return any(self.fields.get(key) for key in ("name", "title", "kind", "rawInput"))

    @property
    def lacks_input(self) -> bool:
        """Claude's agent and opencode announce a call while the model is still writing its arguments."""
        return self.text("status") == "pending" and "rawInput" in self.fields and self.arguments.keys() <= {"cwd"}

    @property
    def arguments(self) -> dict[str, Any]:
        given = self.fields.get("rawInput", {})
        return given if isinstance(given, dict) else {"input": given}

    @property
    def diffs(self) -> list[dict[str, Any]]:
        return [each for each in self._items("content") if each.get("type") == "diff"]

    @property
    def paths(self) -> list[str]:
        named = [self.arguments.get(key) for key in ("file_path", "filePath", "path")]
        shown = [each.get("path") for each in (*self._items("locations"), *self.diffs)]
        return list(dict.fromkeys(path for path in (*named, *shown) if path and isinstance(path, str)))

    @property
    def output(self) -> str:
        return _EXIT_CODE.sub("", self._whole_output, count=1)

    @property
    def _whole_output(self) -> str:
        shown = "\n".join(_unfenced(text_of(each.get("content", each))) for each in self._items("content")).strip("\n")
        return str(self._printed) or shown or _raw_output(self.fields.get("rawOutput"))

    @property
    def exit_code(self) -> int | None:
        """None where the agent does not tell."""
        code = self._terminal_code
        match self.fields.get("rawOutput"):
            case {"exit_code": int(code)} | {"exitCode": int(code)} | {"metadata": {"exit": int(code)}}:
                pass
        if code is None and (said := _EXIT_CODE.match(self._whole_output)):
            code = int(said[1])
        return int(code) if code is not None and abs(code) < 2**32 else None

    def _items(self, key: str) -> Iterator[dict[str, Any]]:
        return (each for each in self.fields.get(key, ()) if isinstance(each, dict))


def text_of(block: object) -> str:
    """A content block as text."""
    match block:
        case str(text) | {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            return uri
        case {"type": "image" | "audio" as kind}:
            return f"[{kind}]"
    return ""


def _unfenced(text: str) -> str:
    """Claude's agent wraps output in Markdown, for an editor to show."""
    return fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def _raw_output(raw: object) -> str:
    match raw:
        case None:
            return ""
        case str(text) | {"output": str(text)} | {"error": str(text)}:
            return text
        case {"stdout": _} | {"stderr": _} | {"exit_code": _} | {"exitCode": _} if isinstance(raw, dict):
            return "".join(text_of(raw.get(name)) for name in ("stdout", "stderr"))
        case list():
            return "\n".join(map(text_of, raw))
    with suppress(RecursionError):
        return json.dumps(raw, ensure_ascii=False)
    return ""
