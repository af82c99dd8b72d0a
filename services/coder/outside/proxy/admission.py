"""Which requests the proxy admits: those that have the provider do nothing but write a reply, and keep nothing."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from wakeline.contracts.outside import MODEL_PATH
from wakeline.services.kit.models.call import Json
from wakeline.services.kit.models.failures import ProviderError

Format = Literal["messages", "responses", "chat", "gemini"]

_PREFIX = rf"({MODEL_PATH})?(/v1(beta|alpha)?)?"
_PATHS: dict[str, dict[Format, str]] = {
    "anthropic": {"messages": "/messages(?P<count>/count_tokens)?"},
    "openai": {"responses": "/responses", "chat": "/chat/completions"},
    "gemini": {"gemini": "/models/(?P<model>[^:]+):((?P<count>countTokens)|((?P<stream>streamG)|g)enerateContent)"},
}
_OF_OPENAI = """model stream stream_options temperature top_p tools tool_choice parallel_tool_calls prompt_cache_key
    prompt_cache_options prompt_cache_retention top_logprobs"""
_PASSED: dict[Format, str] = {
    "messages": """model stream system messages tools tool_choice max_tokens stop_sequences temperature top_k top_p
        thinking output_config output_format cache_control context_management compaction""",
    "responses": f"""{_OF_OPENAI} instructions input include max_output_tokens reasoning text truncation
        context_management""",
    "chat": f"""{_OF_OPENAI} messages functions function_call max_tokens max_completion_tokens stop seed logprobs
        logit_bias frequency_penalty presence_penalty reasoning_effort response_format verbosity""",
    "gemini": """contents tools systemInstruction system_instruction toolConfig tool_config generationConfig
        generation_config safetySettings safety_settings""",
}
"""Any other field is dropped, such as one that stores the reply, names another model or chooses a dearer tier."""
_REFUSED = """background cachedContent cached_content container conversation mcp_servers previous_response_id prompt
    thread web_search_options"""
"""Without one of these, the request would mean something else."""
_CONTENT = ("system", "messages", "instructions", "input", "contents", "systeminstruction", "tools")
_TYPES: dict[Format, str] = {
    "messages": r"""text image document search_result base64 content ephemeral \w+_location thinking redacted_thinking
        compaction tool_use tool_result direct custom tool_(reference|addition|removal|definition)
        (bash|text_editor|memory)_\d+""",
    "responses": r"""message agent_message input_(text|image|file) output_text text refusal reasoning summary_text
        reasoning_text encrypted_content (context_)?compaction compaction_(trigger|summary) configuration_update
        reasoning_deadline current_time_reminder additional_tools namespace function custom grammar direct
        (function|custom_tool|local_shell|apply_patch)_call(_output)? local_shell exec apply_patch
        (create|update|delete)_file tool_search(_call|_output)?""",
    "chat": r"text image_url file refusal function custom grammar ephemeral reasoning\.\w+",
    "gemini": "",
}
"""The kinds of content and of tool that need nothing outside the request. The agent runs each of these tools itself."""
_TYPE_PATTERNS = {name: re.compile("|".join(types.split())) for name, types in _TYPES.items()}
_GEMINI_FIELDS = """role parts text thought thoughtsignature inlinedata mimetype data displayname mediaresolution level
    functioncall functionresponse functiondeclarations id name description behavior"""
"""Gemini tells kinds apart by a field's name."""
FREE_FORM = frozenset(
    {"args", "arguments", "env", "input", "inputexamples", "inputschema", "outputconfig", "outputschema"}
    | {"parameters", "parametersjsonschema", "partmetadata", "response", "responsejsonschema"}
)
"""Fields that hold a schema, or a call's own arguments or result. A provider does not act on what is in them."""


class NotAdmitted(ProviderError):
    """The proxy's own refusal, in words for the agent and for the user."""

    def __init__(self, reason: str, status_code: int = 400) -> None:
        super().__init__(f"Wakeline's model proxy {reason}", status_code, "context" if status_code == 413 else "setup")


@dataclass(frozen=True)
class Route:
    format: Format
    only_counts: bool = False
    model: str | None = None
    streams: bool = False
    """Only Gemini has these two in its path."""


def route_of(provider: str, method: str, path: str) -> Route | None:
    for name, pattern in _PATHS[provider].items():
        if method == "POST" and (found := re.fullmatch(_PREFIX + pattern, path)):
            parts = found.groupdict()
            return Route(name, bool(parts.get("count")), parts.get("model"), bool(parts.get("stream")))
    return None


def parsed(content: bytes) -> Json:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise NotAdmitted("takes only JSON") from error
    if not isinstance(body, dict):
        raise NotAdmitted("takes only a JSON object")
    return body


def admitted(format: Format, body: Json) -> Json:
    """What goes on to the provider."""
    passed = {name: value for name, value in body.items() if name in _PASSED[format].split()}
    faults = [name for name in _REFUSED.split() if body.get(name) not in (None, False, [], "")]
    faults += _faults(format, [value for name, value in passed.items() if plain(name) in _CONTENT])
    if faults:
        raise NotAdmitted(
            f"does not admit {faults[0][:80]!r}. The provider may run no tool, fetch nothing and keep nothing for an "
            "agent: turn that feature off in the agent's settings"
        )
    if format == "responses" and isinstance(passed.get("input"), list):
        passed["input"] = _without_lone_reasoning(passed["input"])
    if format == "chat" and passed.get("stream"):
        return passed | {"stream_options": {"include_usage": True}}
    return passed | {"store": False} if format in ("responses", "gemini") else passed  # Both store by default.


def is_a_models(item: Json) -> bool:
    kind = str(item.get("type"))
    return item.get("role") in ("assistant", "model") or kind == "reasoning" or kind.endswith("_call")


def _without_lone_reasoning(items: list[Any]) -> list[Any]:
    """A reply that was cut off leaves reasoning, which the server takes back only with the item that it led to.

    If the agent asked again, that reply's reasoning follows it. Without its id, it is not taken for the wrong item.
    """
    kept: list[Any] = []
    for item in reversed(items):
        following = kept[-1] if kept and isinstance(kept[-1], dict) else {}
        if isinstance(item, dict) and item.get("type") == "reasoning":
            if not is_a_models(following):
                continue
            if following.get("type") == "reasoning" and following.get("encrypted_content"):
                kept[-1] = {name: value for name, value in following.items() if name != "id"}
        kept.append(item)
    return kept[::-1]


def plain(name: str) -> str:
    """Servers differ in how many spellings of a field they take."""
    return name.replace("_", "").lower()


def is_a_link(name: str) -> bool:
    return plain(name).endswith(("url", "uri", "fileid", "filedata"))


def _faults(format: Format, value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _faults(format, item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if item is None or plain(name) in FREE_FORM:
                continue
            if format == "gemini" and plain(name) not in _GEMINI_FIELDS.split():
                yield name
            elif plain(name) == "type" and not _TYPE_PATTERNS[format].fullmatch(str(item)):
                yield str(item)
            elif is_a_link(name) and not (isinstance(item, dict) or str(item).startswith("data:")):
                yield name
            else:
                yield from _faults(format, item)
