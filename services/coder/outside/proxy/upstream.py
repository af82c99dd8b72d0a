"""Where a proxied call goes, and with which headers: the address and the key that Wakeline's own calls would use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

import httpx2

from wakeline.contracts.settings import Settings
from wakeline.event_store.secrets import Secrets, passwords_in
from wakeline.services.coder.outside.proxy.admission import NotAdmitted, Route
from wakeline.services.kit.models.client import config_problem
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import ProviderError

_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
}
_PATHS = {"messages": "/v1/messages", "responses": "/responses", "chat": "/chat/completions"}
_KEY_HEADERS = {
    "anthropic": {"ANTHROPIC_API_KEY": "x-api-key", "ANTHROPIC_AUTH_TOKEN": "authorization"},
    "openai": {"OPENAI_API_KEY": "authorization"},
    "gemini": {"GOOGLE_API_KEY": "x-goog-api-key", "GEMINI_API_KEY": "x-goog-api-key"},
}
"""By variable, in the order in which litellm looks."""
_PASSED_HEADERS = {
    "anthropic": ("anthropic-version", "anthropic-beta"),
    "openai": ("openai-beta", "session-id", "x-codex-beta-features", "x-openai-internal-codex-responses-lite"),
    "gemini": (),
}
"""Those that say how the body is to be read, or which cache has it."""
_PASSED_VALUE = re.compile(r"(?!oauth)[\w.=-]{1,64}", re.ASCII)


@dataclass(frozen=True, repr=False)
class Upstream:
    provider: str
    base_url: str
    own_headers: Mapping[str, str]
    credentials: Secrets
    """What no reply may carry into the sandbox."""

    @classmethod
    def of(cls, provider: str, endpoint: ModelEndpoint, settings: Settings, environ: Mapping[str, str]) -> "Upstream":
        """This blocks if it has to ask litellm what is missing."""
        if endpoint.provider != provider:
            raise NotAdmitted(f"reaches only {provider} for this agent, and {endpoint.model} is not its model")
        if problem := config_problem(endpoint, settings) or endpoint.problem():
            raise ProviderError(problem, kind="setup")
        found = [(name, environ.get(variable, "").strip()) for variable, name in _KEY_HEADERS[provider].items()]
        name, key = (found[0][0], endpoint.api_key) if endpoint.api_key else max(found, key=lambda each: bool(each[1]))
        headers = {name: f"Bearer {key}" if name == "authorization" else key} if key else {}
        headers |= {name.lower(): value for name, value in endpoint.parameters.filled_headers(environ).items()}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise NotAdmitted("has a key with a character that no key has: set it again")
        base_url, credentials = endpoint.base_url or _BASE_URLS[provider], Secrets()
        credentials.add([key, *endpoint.parameters.secrets(environ), *passwords_in(base_url)])
        return cls(provider, base_url, headers, credentials)

    def url(self, route: Route, *, as_events: bool) -> httpx2.URL:
        """The only part that is the agent's is the name of an admitted model."""
        method = "streamGenerateContent" if route.streams else "generateContent"
        path = _PATHS.get(route.format) or f"/models/{quote(route.model or '')}:{method}"
        base = httpx2.URL(self.base_url)
        url = base.copy_with(path=base.path.rstrip("/").removesuffix(path) + path)
        return url.copy_set_param("alt", "sse") if route.streams and as_events else url

    def headers(self, asked: Mapping[str, str]) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        headers |= {"anthropic-version": "2023-06-01"} if self.provider == "anthropic" else {}
        for name in _PASSED_HEADERS[self.provider]:
            if values := list(filter(_PASSED_VALUE.fullmatch, map(str.strip, asked.get(name, "").split(",")))):
                headers[name] = ",".join(values)
        for name, value in self.own_headers.items():
            headers[name] = f"{headers[name]},{value}" if name in headers and "beta" in name else value
        return headers
