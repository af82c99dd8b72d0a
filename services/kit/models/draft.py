"""A reply while it arrives, in no wire format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from wakeline.contracts.agent import MAX_REPLY_BYTES, Usage

Piece = Literal["text", "thinking", "other"]
"""`other` is what nobody is shown, such as a call's arguments."""
Listener = Callable[[Piece, str], None]

MAX_THINKING_CHARS = 10 * MAX_REPLY_BYTES


class TooLong(Exception):
    """The reply could not be stored, so the rest of it is not waited for."""


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass
class Draft:
    listener: Listener
    calls: list[DraftCall] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    """What goes back to the provider with this reply."""
    usage: Usage | None = None
    """None until the provider counts."""
    long_cache_tokens: int = 0
    """Those of `usage.cache_write_tokens` that are kept for an hour, at a higher price."""
    reported_usd: float | None = None
    stop: Literal["done", "length", "filter", "size"] | None = None
    """None until the provider says that the reply is whole."""
    pieces: dict[Piece, list[str]] = field(default_factory=lambda: {"text": [], "thinking": [], "other": []})
    chars: int = 0
    _kept_chars: int = 0

    @property
    def text(self) -> str:
        return "".join(self.pieces["text"])

    @property
    def thinking(self) -> str:
        return "".join(self.pieces["thinking"])

    def add(self, kind: Piece, piece: str | None) -> None:
        if not piece:
            return
        self.pieces[kind].append(piece)
        self.chars += len(piece)
        self._kept_chars += len(piece) if kind != "thinking" else 0
        self.listener(kind, piece)
        if self._kept_chars > MAX_REPLY_BYTES or self.chars > MAX_THINKING_CHARS:
            raise TooLong

    def begin(self, kind: Piece) -> None:
        """A new part starts. That is a sign of life, and its words get a paragraph of their own."""
        self.listener("other", "")
        if kind != "other" and self.pieces[kind] and not self.pieces[kind][-1].endswith("\n\n"):
            self.add(kind, "\n\n")
