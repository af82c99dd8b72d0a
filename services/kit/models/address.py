"""The URL and the key of a call that does not go through litellm. They come from the variables that litellm reads."""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote

import httpx2

from wakeline.services.kit.models.endpoint import ModelEndpoint

_PATHS = {"messages": "/v1/messages", "responses": "/responses", "chat": "/chat/completions"}
ANTHROPIC_VERSION = {"anthropic-version": "2023-06-01"}
_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
    "openrouter": "https://openrouter.ai/api/v1",
}
_KEY_HEADERS = {
    "ANTHROPIC_API_KEY": "x-api-key",
    "GOOGLE_API_KEY": "x-goog-api-key",
    "GEMINI_API_KEY": "x-goog-api-key",
}
"""Any other key is a bearer token."""


def base_url_of(endpoint: ModelEndpoint) -> str:
    return endpoint.base_url or _BASE_URLS[endpoint.provider]


@lru_cache(maxsize=256)
def url_for(base_url: str, api: str, model: str, *, streams: bool, as_events: bool) -> httpx2.URL:
    """People give a base with the path or a part of it, as well as without. Only Gemini's path names the model."""
    path = _PATHS.get(api) or f"/models/{quote(model)}:{'streamGenerateContent' if streams else 'generateContent'}"
    base = httpx2.URL(base_url)
    start = base.path.rstrip("/").removesuffix(path)
    url = base.copy_with(path=(start.removesuffix("/v1") if path.startswith("/v1/") else start) + path)
    return url.copy_set_param("alt", "sse") if streams and as_events else url


def key_of(endpoint: ModelEndpoint, environ: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The key, and the header that carries it. Both are empty if there is none."""
    variable = endpoint.key_variable({} if endpoint.api_key else environ)
    if not (key := endpoint.api_key or environ.get(variable, "").strip()):
        return "", {}
    return key, {_KEY_HEADERS[variable]: key} if variable in _KEY_HEADERS else {"authorization": f"Bearer {key}"}


def with_headers(headers: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """The user's own headers win, but their beta features are added to those that the request needs."""
    result = dict(headers)
    for name, value in own.items():
        name = name.lower()
        result[name] = f"{result[name]},{value}" if name in result and "beta" in name else value
    return result
