"""What a provider's error means: its kind, how long it asks us to wait, and its words for a person."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx
import httpx2

from wakeline.contracts.agent import FailureKind, Option
from wakeline.contracts.cuts import error_line
from wakeline.event_store.retry import seconds_in_retry_after
from wakeline.services.kit.models.endpoint import NO_KEY, ModelEndpoint

_BY_WORDING: dict[FailureKind, re.Pattern[str]] = {
    "context": re.compile(
        r"(?i)maximum context length|exceeds? (the )?(available )?context|context_length_exceeded"
        r"|request[ _]too[ _]large|reduce the length of the messages|(prompt|input) is too long"
        r"|ContextWindowExceededError|input token count .*exceeds the maximum|longer than the (model.s )?context"
        r"|maximum (context limit|input length)|exceed the configured limit|`max_new_tokens` must be|input too long"
        r"|current length is .*while limit is|request payload size exceeds"
    ),
    "garbled": re.compile(
        r"(?i)tool_use_failed|failed_generation|error parsing tool call|failed to call a function"
        r"|MALFORMED_FUNCTION_CALL|(?s:validation errors? for \w*(Function|ToolCall))"
    ),
    "refused": re.compile(
        r"(?i)content_policy_violation|ContentPolicyViolationError|cyber_policy|content filtering policy|flagged_input"
        r'|(?<!"error_type":")(?<!"error_type": ")invalid_prompt'  # OpenRouter's of that name is a malformed message.
    ),
    "outage": re.compile(r"openrouter_in_flight_budget"),
    # Gemini's passing rate limit has the same words as OpenAI's empty account, and a status of its own.
    "setup": re.compile(
        r"(?s)^(?!.*RESOURCE_EXHAUSTED).*(insufficient_quota|exceeded your current quota)|limit: 0\b(?!\.\d)"
    ),
}
"""Errors whose status misleads."""
_OPTIONS: dict[Option, re.Pattern[str]] = {
    "summary": re.compile(r"reasoning\.summary|reasoning summaries|thinking\S*\.display"),
    "reasoning": re.compile(
        r"(?i)signature|encrypted[ _]content|blocks .*cannot be modified|reasoning_content|Item with id"
    ),
    "binding": re.compile(r"(?i)block_binding|anthropic.beta|beta flag"),
    "effort": re.compile(r"(?i)effort|thinking[ _]?(level|budget|config)|\bthink value|support thinking"),
    "cache": re.compile(r"(?i)cache_control|prompt.cach|cachePoint"),
    "limit": re.compile(r"(?i)max(imum)?[ _]?(completion_|output_?)?tokens"),
    "usage": re.compile(r"stream_options"),
    "stream": re.compile(r"(?i)\bstream(ing)?\b|WithResponseStream"),
}
_PER_MINUTE = re.compile(r"tokens per min|\bTPM\b")
_STATUS_OF_TYPE = {"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403}
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')
_NOISE = re.compile(
    r"^(litellm\.)?((litellm\.)?\w+Error: )*(\w+Exception( \w+Error)? - )?"
    r"|\s+(Traceback \(most recent|Original exception:).*",
    re.DOTALL,
)
_UPSTREAMS_ERROR = re.compile(r'"raw":\s*("(?:[^"\\]|\\.)+")')
"""OpenRouter's own message says only that a provider returned an error."""
_MESSAGE = re.compile(r'"(?:message|error)":\s*("(?:[^"\\]|\\.)+")')


class ProviderError(Exception):
    """An error that did not come through litellm."""

    def __init__(
        self,
        message: str,
        status_code: int | None = None,
        kind: FailureKind | None = None,
        headers: Mapping[str, str] = {},
    ) -> None:
        super().__init__(message)
        self.status_code, self.kind, self.headers = status_code, kind, headers

    @classmethod
    def from_body(cls, error: Any) -> "ProviderError":
        if not isinstance(error, dict):
            return cls(str(error))
        status = error["code"] if isinstance(error.get("code"), int) else _STATUS_OF_TYPE.get(error.get("type", ""))
        return cls(json.dumps(error), status)


class ContentRefused(ProviderError):
    """The provider will not answer this conversation."""

    def __init__(self, explanation: str | None) -> None:
        super().__init__(explanation or "the provider's content filter stopped the reply", kind="refused")


class Silent(ProviderError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"it wrote nothing for {seconds:g} s (limits.model_seconds)")


def kind_of(error: Exception) -> FailureKind:
    if isinstance(error, ProviderError) and error.kind:
        return error.kind
    status = getattr(error, "status_code", None)
    if kind := "context" if status == 413 else next((k for k, w in _BY_WORDING.items() if w.search(str(error))), None):
        return kind
    if isinstance(status, int):
        return "outage" if status in (200, 408, 409, 429) or status >= 500 else "setup"
    broke = (TimeoutError, ProviderError, httpx.NetworkError, httpx.ProtocolError, httpx.TimeoutException)
    return "outage" if isinstance(error, (*broke, httpx2.TransportError, json.JSONDecodeError)) else "setup"


def options_blamed(error: Exception) -> list[Option]:
    """The parts of a request that a server's refusal of it names."""
    if kind_of(error) == "context" and _PER_MINUTE.search(str(error)):
        return ["limit"]  # Such a quota counts the output limit as if it were used.
    is_bad_request = getattr(error, "status_code", None) in (400, 403, 404, 422) and kind_of(error) == "setup"
    return [option for option, wording in _OPTIONS.items() if is_bad_request and wording.search(str(error))]


def seconds_asked(error: BaseException | None) -> float:
    """How long the provider asks us to wait. 0 if the error names no time that can be read."""
    from_litellm: Mapping[str, str] = getattr(error, "litellm_response_headers", None) or {}
    headers = error.headers if isinstance(error, ProviderError) else from_litellm
    in_body = _RETRY_DELAY.search(str(error))
    asked = headers.get("retry-after", str(in_body[1]) if in_body else "")
    if "retry-after-ms" in headers:
        return seconds_in_retry_after(headers["retry-after-ms"]) / 1000
    return seconds_in_retry_after(asked)


def words_of(error: Exception) -> str:
    words = _NOISE.sub("", str(error))
    for field in (_UPSTREAMS_ERROR, _MESSAGE):
        if found := field.search(words):
            with suppress(ValueError):
                words = json.loads(found[1])
    words = error_line(words.encode(errors="replace").decode(), 500)
    status = getattr(error, "status_code", None)
    words = words or ("the server gave no reason" if status else "the connection broke")
    return f"{words} (HTTP {status})" if status and str(status) not in words else words


def advice_for(error: Exception, endpoint: ModelEndpoint) -> str:
    """What to change, where the provider's own words cannot say."""
    if advice := _advice_on_access(error, endpoint):
        return advice
    if _may_lack_the_path(error, endpoint) and endpoint.api == "responses":
        return f'If that server has only chat completions, set api = "chat" under {_table_of(endpoint)}.'
    if endpoint.api == "chat" and "/v1/responses" in str(error):
        return f'Set api = "responses" under {_table_of(endpoint)}.'
    if endpoint.api == "ollama" and "does not support tools" in str(error):
        return "Such a model needs --edit-mode whole."
    return ""


def advice_for_an_agent(error: Exception, endpoint: ModelEndpoint, path: str) -> str:
    """An outside agent chooses its own API and tools, so no setting of ours changes them."""
    lacking = f"If that server has no {path}, this agent cannot use it." if _may_lack_the_path(error, endpoint) else ""
    return _advice_on_access(error, endpoint) or lacking


def _advice_on_access(error: Exception, endpoint: ModelEndpoint) -> str:
    status = getattr(error, "status_code", None)
    if status == 404 and (day := endpoint.listing.retires_on):
        return f"Its provider gave {day} as its last day: choose a current model."
    if status in (401, 403) and endpoint.api_key == NO_KEY:
        return f"No key was sent: name its variable in api_key_env under {_table_of(endpoint)}."
    return ""


def _may_lack_the_path(error: Exception, endpoint: ModelEndpoint) -> bool:
    return getattr(error, "status_code", None) in (404, 405) and bool(endpoint.base_url)


def _table_of(endpoint: ModelEndpoint) -> str:
    return f'[parameters."{endpoint.model}"]'
