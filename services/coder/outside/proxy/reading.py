"""Reads a proxied reply for what it cost and how it ended, with the readers of Wakeline's own calls."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from wakeline.services.coder.outside.proxy.admission import Format
from wakeline.services.kit.models.apis import chat, gemini, messages, responses
from wakeline.services.kit.models.apis.streams import without_nulls
from wakeline.services.kit.models.call import Json, Listener, Piece, ReplyDraft
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import ProviderError


class _Tally(ReplyDraft):
    """The reply is not stored, so it may have any length."""

    def add(self, kind: Piece, piece: str | None) -> None:
        if piece:
            self.chars += len(piece)
            self.listener(kind, piece)


class Reading:
    def __init__(self, format: Format, endpoint: ModelEndpoint, listener: Listener) -> None:
        self.draft: ReplyDraft = _Tally(listener)
        self.error: ProviderError | None = None
        """The first that the reply itself reported."""
        self._format = format
        self._chat = chat.Reader(endpoint, self.draft)
        readers: dict[Format, Callable[[Json], None]] = {
            "messages": messages.Reader(self.draft).read,
            "responses": responses.Reader(self.draft).read,
            "chat": self._read_chunk,
            "gemini": partial(gemini.read, draft=self.draft, parts=[]),
        }
        self._read = readers[format]

    @property
    def is_over(self) -> bool:
        """The provider has said how the reply ends. Its count may still follow."""
        return self.draft.stop is not None or self.error is not None

    def event(self, data: Any) -> None:
        # What our readers do not know may be plain to the agent. At worst, the reply is charged by its length.
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            try:
                if data.get("error"):
                    raise ProviderError.from_body(data["error"])
                self._read(without_nulls(data))
            except ProviderError as error:
                self.error = self.error or error

    def whole(self, data: Any) -> None:
        """A reply that was not streamed."""
        for each in data if isinstance(data, list) else [data]:
            if self._format == "responses" and isinstance(each, dict):
                each = responses.as_event(each)
            elif self._format == "chat":
                with suppress(TypeError, AttributeError):
                    each = chat.as_one_chunk(each)
            self.event(each)
        if self.draft.usage is None:
            self.draft.chars = len(str(data))

    def _read_chunk(self, chunk: Json) -> None:
        self._chat.read(chunk)
        self._chat.finish()
