"""One request to a model, and its reply while it arrives, in no wire format. `apis/` translates both."""

import base64
import json
import pickle
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from wakeline.contracts.agent import MAX_REPLY_BYTES, Option, Usage
from wakeline.contracts.models import CacheLife, Effort
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN, NATIVE, ChatMessage, tokens_in
from wakeline.services.kit.models.endpoint import ModelEndpoint

Json = dict[str, Any]
Piece = Literal["text", "thinking", "other"]
"""`other` is what nobody is shown, such as a call's arguments."""
Listener = Callable[[Piece, str], None]
MAX_THINKING_CHARS = 10 * MAX_REPLY_BYTES
MAX_IMAGES = 20
"""Bedrock takes no more in one request."""
MAX_BASE64_CHARS = 16_000_000
"""Gemini and Bedrock take 20 MB for a whole request."""
CANNOT_SEE = "[The image {name} is left out, because you cannot see images.]"
NO_ROOM = "[The image {name} is left out to make room. Read it again if you need it.]"


@dataclass(frozen=True)
class ModelCall:
    endpoint: ModelEndpoint
    system: str
    messages: Sequence[ChatMessage]
    """As the conversation holds them, but that each image has its `data`, in base64."""
    tools: Sequence[Json]
    """In the format of chat completions."""
    context_window: int
    max_tokens: int | None
    effort: Effort | None
    cache: CacheLife | None
    marks_cache: bool
    cache_key: str
    headers: Mapping[str, str]
    silence_seconds: float
    declined: frozenset[Option] = field(default_factory=frozenset)

    @property
    def functions(self) -> list[Json]:
        return [tool["function"] for tool in self.tools]

    @property
    def estimated_tokens(self) -> int:
        return (len(self.system) + len(json.dumps(self.tools))) // CHARS_PER_TOKEN + sum(map(tokens_in, self.messages))

    @property
    def streams(self) -> bool:
        return self.endpoint.parameters.stream and self.wants("stream")

    @property
    def cache_control(self) -> Json | None:
        """Anthropic's mark for the end of a prefix to cache. None for a call that marks none."""
        is_marked = self.marks_cache and self.wants("cache")
        return present(type="ephemeral", ttl="1h" if self.cache == "long" else None) if is_marked else None

    def wants(self, option: Option) -> bool:
        return option not in self.declined

    def native_parts(self, message: ChatMessage) -> list[Json] | None:
        """An earlier reply, part by part as it came, if it came in the format that this call uses."""
        parts: list[Json] | None = message.get(NATIVE, {}).get(self.endpoint.api)
        return parts

    def arguments(self, **given: Any) -> Json:
        """For litellm, with the user's own on top. They are a copy, since litellm changes what it is given."""
        common = {
            "model": self.endpoint.model,
            "api_base": self.endpoint.base_url,
            "api_key": self.endpoint.api_key or None,
            "extra_headers": dict(self.headers),
            # The client's own timeout comes first. This one is for a single read, which a keep-alive satisfies.
            "timeout": self.silence_seconds + 5,
            "max_retries": 0,
        }
        arguments = present(**common | given)
        copy: Json = pickle.loads(pickle.dumps(merged(arguments, self.endpoint.parameters.extra)))  # Beats `deepcopy`.
        return copy


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def merged(base: Json, changes: Mapping[str, Any]) -> Json:
    def value(name: str, new: Any) -> Any:
        return merged(base[name], new) if isinstance(new, dict) and isinstance(base.get(name), dict) else new

    return base | {name: value(name, new) for name, new in changes.items()}


def data_url(image: Json) -> str:
    return f"data:{image['media_type']};base64,{image['data']}"


def with_images_after_results(messages: Sequence[ChatMessage]) -> Iterator[ChatMessage]:
    """For the formats in which only a user may show an image, and nothing may come between two results."""
    images: list[Json] = []
    for message in messages:
        if images and message["role"] != "tool":
            yield _showing(images)
            images = []
        if "images" in message and message["role"] == "tool":
            images += message["images"]
            message = {key: value for key, value in message.items() if key != "images"}
        yield message
    if images:
        yield _showing(images)


def _showing(images: list[Json]) -> ChatMessage:
    names = ", ".join(image["name"] for image in images)
    return {"role": "user", "content": f"The images from those results: {names}", "images": images}


class TooLong(Exception):
    """The reply could not be stored, so the rest of it is not waited for."""


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass
class ReplyDraft:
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


async def with_images(
    messages: Sequence[ChatMessage], sees: bool, read: Callable[[str], Awaitable[bytes]]
) -> list[ChatMessage]:
    """Loads each image, or puts a note in its place. The goal's have room first, then the newest."""
    result = list(messages)
    places = [place for place, message in enumerate(messages) if "images" in message]
    count = chars = 0
    for place in sorted(places, key=lambda place: (messages[place]["role"] == "tool", -place)):
        shown, notes = [], []
        for image in messages[place]["images"]:
            data = base64.b64encode(await read(image["digest"])).decode() if sees and count < MAX_IMAGES else ""
            if data and chars + len(data) <= MAX_BASE64_CHARS:
                shown.append(image | {"data": data})
                count, chars = count + 1, chars + len(data)
            else:
                notes.append((NO_ROOM if sees else CANNOT_SEE).format(name=image["name"]))
        result[place] = messages[place] | {"content": "\n".join([messages[place]["content"], *notes]), "images": shown}
    return result
