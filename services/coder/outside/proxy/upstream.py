"""Where a proxied call goes, and with which headers: the address and the key that Wakeline's own calls would use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import httpx2

from wakeline.contracts.settings import Settings
from wakeline.event_store.secrets import Secrets, passwords_in
from wakeline.services.coder.outside.proxy.admission import NotAdmitted, Route
from wakeline.services.kit.models.address import ANTHROPIC_VERSION, base_url_of, key_of, url_for, with_headers
from wakeline.services.kit.models.client import config_problem
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.failures import ProviderError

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
        key, headers = key_of(endpoint, environ)
        headers = with_headers(headers, endpoint.parameters.filled_headers(environ))
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise NotAdmitted("has a key with a character that no key has: set it again")
        base_url, credentials = base_url_of(endpoint), Secrets()
        credentials.add([key, *endpoint.parameters.secrets(environ), *passwords_in(base_url)])
        return cls(provider, base_url, headers, credentials)

    def url(self, route: Route, *, as_events: bool) -> httpx2.URL:
        """The only part that is the agent's is the name of an admitted model."""
        return url_for(self.base_url, route.format, route.model or "", streams=route.streams, as_events=as_events)

    def headers(self, asked: Mapping[str, str]) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        headers |= ANTHROPIC_VERSION if self.provider == "anthropic" else {}
        for name in _PASSED_HEADERS[self.provider]:
            if values := list(filter(_PASSED_VALUE.fullmatch, map(str.strip, asked.get(name, "").split(",")))):
                headers[name] = ",".join(values)
        return with_headers(headers, self.own_headers)
