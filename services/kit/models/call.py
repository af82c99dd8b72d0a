"""One request to a model, before it is put into a wire format."""

import json
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from wakeline.contracts.agent import Option
from wakeline.contracts.models import CacheLife, Effort
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN, NATIVE, ChatMessage, tokens_in
from wakeline.services.kit.models.endpoint import Endpoint

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    endpoint: Endpoint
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
            "extra_headers": dict(self.headers),
            # The client's own timeout comes first. This one is for a single read, which a keep-alive satisfies.
            "timeout": self.silence_seconds + 5,
            "max_retries": 0,
        }
        arguments = present(**common | self.endpoint.connection | given)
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
    for is_result, run in groupby(messages, lambda message: message["role"] == "tool"):
        images: list[Json] = []
        for message in run:
            images += message.get("images", ()) if is_result else ()
            yield {key: value for key, value in message.items() if not (is_result and key == "images")}
        if images:
            names = ", ".join(image["name"] for image in images)
            yield {"role": "user", "content": f"The images from those results: {names}", "images": images}
