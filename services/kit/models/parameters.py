"""A `[parameters."MODEL"]` table. It can hold an address and headers, so it is never recorded."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, JsonValue, PositiveInt, field_validator

from wakeline.contracts.models import CacheLife, Effort
from wakeline.contracts.settings import Section

Api = Literal["messages", "responses", "gemini", "chat", "ollama"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|password", re.IGNORECASE)
_OWN_ARGUMENTS = {
    **dict.fromkeys(("model", "messages", "input", "contents", "tools"), "Wakeline sets it"),
    "stream": "set stream beside extra",
    **dict.fromkeys(("api_base", "base_url"), "set base_url beside extra"),
    **dict.fromkeys(("headers", "extra_headers"), "set headers beside extra"),
    "api_key": "name its variable in api_key_env",
    "num_ctx": "set it under [context_windows]",
}


class ModelParameters(Section):
    effort: Effort | None = None
    """`none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`, as far as the model has them."""
    max_output_tokens: PositiveInt | None = None
    """The limit on a reply, with its reasoning."""
    cache: CacheLife | None = None
    """`short` or `long`."""
    images: bool | None = None
    """Whether the model can see. One that litellm does not list is assumed not to."""
    base_model: str | None = Field(default=None, min_length=1)
    """The listed model behind a deployment's name or an ARN."""
    api: Literal["chat", "responses"] | None = None
    """`chat` or `responses`, in place of the API that Wakeline would choose."""
    stream: bool = True
    """`false` if a server cannot stream. A reply must then end within `limits.model_seconds`. Gemini ignores it."""
    base_url: str | None = Field(default=None, pattern=r"^https?://[^/\s]\S*$")
    """The server's address. It gets the usual key only if litellm lists the model, or on Azure, Bedrock or Vertex."""
    api_key_env: str | None = None
    """The name of the variable that holds the key."""
    headers: dict[HeaderName, str] = Field(default_factory=dict)
    """Sent with each request. `${NAME}` in a value stands for that variable."""
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """More arguments for litellm, such as `{ temperature = 0.2 }`. They win over Wakeline's."""

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the name of the variable that holds the key, in capitals, and not the key")
        return name

    @field_validator("extra")
    @classmethod
    def _leaves_our_own(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in extra.keys() & _OWN_ARGUMENTS.keys():
            raise ValueError(f"{name} cannot be an extra argument: {_OWN_ARGUMENTS[name]}")
        return extra

    @property
    def variables(self) -> list[str]:
        in_headers = [name for value in self.headers.values() for name in _VARIABLE.findall(value)]
        return [*filter(None, [self.api_key_env]), *in_headers]

    def filled_headers(self, environ: Mapping[str, str]) -> dict[str, str]:
        fill = partial(_VARIABLE.sub, lambda found: environ.get(found[1], ""))
        return {name: fill(value).strip() for name, value in self.headers.items()}

    def secrets(self, environ: Mapping[str, str]) -> Iterator[str]:
        yield from (environ.get(name, "").strip() for name in self.variables)
        for name, value in self.filled_headers(environ).items():
            if _SECRET_HEADER.search(name):
                yield value.rpartition(" ")[2]


Parameters = Mapping[str, ModelParameters]
"""By model."""
