"""What a provider's error means: its kind, how long it asks us to wait, and its words for a person."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from wakeline.contracts.agent import FailureKind
from wakeline.services.kit.litellm_import import import_litellm
from wakeline.services.kit.text import one_line

_BY_WORDING: dict[FailureKind, re.Pattern[str]] = {
    "context": re.compile(
        r"(?i)maximum context length|exceeds? (the )?context|context_length_exceeded|request[ _]too[ _]large"
        r"|reduce the length of the messages"
    ),
    "garbled": re.compile(
        r"(?i)tool_use_failed|failed_generation|error parsing tool call|failed to call a function"
        r"|MALFORMED_FUNCTION_CALL|(?s:Invalid response object.*validation errors? for \w*(Function|ToolCall))"
    ),
    # Gemini's passing rate limit has the same words as OpenAI's empty account, and a status of its own.
    "setup": re.compile(r"(?s)^(?!.*RESOURCE_EXHAUSTED).*(insufficient_quota|exceeded your current quota)"),
    "outage": re.compile(r"Error converting to valid response block"),
}
"""Errors whose status misleads."""
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')
_NOISE = re.compile(r"^(litellm\.)?((litellm\.)?\w+Error: )*|\s+Traceback \(most recent.*", re.DOTALL)


def kind_of(error: Exception) -> FailureKind:
    if isinstance(error, TimeoutError):
        return "outage"
    status = getattr(error, "status_code", None)
    if isinstance(error, import_litellm().ContextWindowExceededError) or status == 413:
        return "context"
    if kind := next((kind for kind, wording in _BY_WORDING.items() if wording.search(str(error))), None):
        return kind
    return "outage" if isinstance(status, int) and (status in (408, 409, 429) or status >= 500) else "setup"


def seconds_asked(error: BaseException | None) -> float:
    """0 if it names no wait that can be read."""
    headers: Mapping[str, str] = getattr(error, "litellm_response_headers", None) or {}
    in_body = _RETRY_DELAY.search(str(error))
    asked = headers.get("retry-after", str(in_body[1]) if in_body else "")
    with suppress(ValueError):
        if "retry-after-ms" in headers:
            return max(0, float(headers["retry-after-ms"]) / 1000)
        return max(0, parsedate_to_datetime(asked).timestamp() - time.time() if ":" in asked else float(asked))
    return 0


def words_of(error: Exception) -> str:
    words = one_line(_NOISE.sub("", str(error)).encode(errors="replace").decode(), 500) or "the reply never ended"
    status = getattr(error, "status_code", None)
    return f"{words} (HTTP {status})" if status and str(status) not in words else words
