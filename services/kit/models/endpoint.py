"""How this process reaches a model: in which format, at which address and with which key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from wakeline.contracts.models import is_claude
from wakeline.services.kit.models.litellm_import import import_litellm
from wakeline.services.kit.models.parameters import Api, ModelParameters, Parameters
from wakeline.services.kit.models.table import ModelListing, look_up

COMMON_PROVIDERS = ("anthropic", "deepseek", "gemini", "groq", "mistral", "openai", "openrouter", "xai")
"""Each needs only PROVIDER_API_KEY. With that set, a session can start while litellm is still being imported."""
_KEYLESS_PROVIDERS = ("hosted_vllm", "lm_studio", "llamafile")
_HOSTS_OF_CLAUDE = ("azure_ai", "bedrock", "bedrock_mantle", "vertex_ai")
_CLOUDS = ("azure", *_HOSTS_OF_CLAUDE)
"""Each customer has an address of their own there."""
_BASE_URLS = {
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "gemini": ("GEMINI_API_BASE",),
    "ollama": ("OLLAMA_API_BASE",),
    "ollama_chat": ("OLLAMA_API_BASE",),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "openrouter": ("OPENROUTER_API_BASE",),
    "vertex_ai": ("VERTEXAI_API_BASE",),
}
_KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "openrouter": ("OPENROUTER_API_KEY", "OR_API_KEY"),
}
"""In the order in which litellm looks."""
_LITELLMS_VARIABLES = (
    *("SSL_VERIFY", "SSL_CERTIFICATE", "SSL_ECDH_CURVE", "SSL_SECURITY_LEVEL", "LITELLM_USER_AGENT"),
    *("LITELLM_ANTHROPIC_DISABLE_URL_SUFFIX", "OR_SITE_URL", "OR_APP_NAME"),
    *("OPENAI_ORGANIZATION", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"),
)
"""They change how litellm connects, or the headers that it sends."""
NO_KEY = "no-key"
_SUBSCRIPTION_PREFIX = "sk-ant-oat"


@dataclass(frozen=True)
class ModelEndpoint:
    model: str
    parameters: ModelParameters

    @classmethod
    def of(cls, model: str, parameters: Parameters) -> "ModelEndpoint":
        return cls(model, parameters.get(model) or ModelParameters())

    @property
    def provider(self) -> str:
        return look_up(self.model).provider

    @property
    def base_model(self) -> str:
        return self.parameters.base_model or self.model

    @property
    def listing(self) -> ModelListing:
        return look_up(self.base_model)

    @property
    def base_url(self) -> str | None:
        """Some of litellm's native routes ignore these variables, and would go round the user's gateway."""
        return self.parameters.base_url or next(
            filter(None, map(os.environ.get, _BASE_URLS.get(self.provider, ()))), None
        )

    @property
    def api(self) -> Api:
        if self.provider in ("ollama", "ollama_chat"):
            return "ollama"
        if self.parameters.api:
            return self.parameters.api
        if self.provider == "anthropic" or self._is_hosted_claude:
            return "messages"
        if self.provider == "gemini" or (self.provider == "vertex_ai" and "gemini-" in self.model):
            return "gemini"
        return "responses" if self._takes_responses else "chat"

    @property
    def needs_litellm(self) -> bool:
        """Whether litellm would do more with a request than pass it on."""
        if self.api == "ollama":
            return False
        if self.parameters.extra or any(map(os.environ.get, _LITELLMS_VARIABLES)):
            return True
        match self.provider, self.api:
            case ("anthropic", "messages") | ("gemini", "gemini") | ("openrouter", "chat"):
                return False
            case "openai", "responses":
                return self.listing.facts.get("supports_native_streaming") is False
            case "openai", "chat":  # It has rules for the models that it knows.
                return bool(self.listing.facts) or is_claude(self.base_model)
        return True

    @property
    def _is_hosted_claude(self) -> bool:
        # Bedrock's Converse route is chosen by name, by people whose policy allows no other.
        name = self.base_model if self.provider == "bedrock" else self.model
        return self.provider in _HOSTS_OF_CLAUDE and "claude" in name.lower() and "/converse/" not in self.model

    @property
    def _takes_responses(self) -> bool:
        """Other people's servers mostly lack this API, so they are asked for it only by a model that needs it."""
        if self.provider not in ("openai", "azure"):
            return False
        listing = self.listing
        if "/responses/" in self.model or listing.facts.get("mode") == "responses":
            return True
        if listing.provider not in ("openai", "azure"):
            return False
        base = self.base_url
        is_openai = self.provider == "openai" and (not base or base.startswith("https://api.openai.com/"))
        return listing.supports("reasoning") and (is_openai or listing.key is not None)

    @property
    def api_key(self) -> str | None:
        """None leaves it to the provider's usual variable, which is never sent to a server for some other model."""
        if self.parameters.api_key_env:
            return os.environ.get(self.parameters.api_key_env, "").strip()
        is_elsewhere = self.parameters.base_url and self.provider not in _CLOUDS
        return NO_KEY if is_elsewhere and look_up(self.model).key is None else None

    def key_variable(self, environ: Mapping[str, str]) -> str:
        """The provider's usual variable: the first that is set, or else the first."""
        names = _KEY_VARIABLES.get(self.provider, (f"{self.provider.upper()}_API_KEY",))
        return max(names, key=lambda name: bool(environ.get(name, "").strip()))

    @property
    def missing_variable(self) -> str | None:
        """Names a configured variable that is not set. litellm would send the provider's usual key in its place."""
        for name in self.parameters.variables:
            if not os.environ.get(name, "").strip():
                return f'{name} is not set, and [parameters."{self.model}"] names it: export {name}=...'
        return None

    @property
    def subscription_token(self) -> str | None:
        """Names a variable or a header that holds one. litellm would pass it on."""
        for name, value in self._credentials.items():
            if _SUBSCRIPTION_PREFIX in value:
                return f"{name} holds a subscription's token, which Wakeline does not pass on: set it to an API key"
        return None

    @property
    def unsendable_key(self) -> str | None:
        """An HTTP client's own error would quote the key, and pass for an outage."""
        for name, value in self._credentials.items():
            if not (value.isascii() and value.isprintable()):
                return f"{name} holds a character that no key has, such as a curly quote or a line break: set it again"
        return None

    def problem(self) -> str | None:
        """Why the model cannot be called, as far as can be told without calling it."""
        if problem := self.missing_variable or self.subscription_token or self.unsendable_key:
            return problem
        if self.parameters.base_model and self.listing.key is None:
            return f'base_model under [parameters."{self.model}"] must be a model that litellm lists, as PROVIDER/NAME'
        has_key = self.api_key or os.environ.get(self.key_variable(os.environ))
        if self.api == "ollama" or (has_key and "/" in self.model and self.provider in COMMON_PROVIDERS):
            return None
        return self._problem_for_litellm()

    @property
    def _credentials(self) -> dict[str, str]:
        """The key and the headers that are sent, by the names that the user knows."""
        name = self.key_variable(os.environ)
        key = {self.parameters.api_key_env or name: self.api_key or os.environ.get(name, "")}
        return key | self.parameters.filled_headers(os.environ)

    def _problem_for_litellm(self) -> str | None:
        litellm = import_litellm()
        try:
            provider = litellm.get_llm_provider(self.model)[1]
        except litellm.BadRequestError:
            return f"the model {self.model!r} names no provider that litellm knows; write it as PROVIDER/NAME"
        # A cloud's own credentials come from files and roles too, so only a missing API key is certain to fail.
        keys = [key for key in litellm.validate_environment(self.model)["missing_keys"] if key.endswith("_API_KEY")]
        if keys and provider not in _KEYLESS_PROVIDERS and not self.api_key:
            return f"{keys[-1]} is not set, and {self.model} needs it: export {keys[-1]}=..."
        return None
