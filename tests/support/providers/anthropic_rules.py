"""What Anthropic's Messages API refuses in a request, apart from the signatures of its thinking."""

import re

from tests.support.providers.provider import Refusal, image_in, parts_of, require, version_in

BINDING_BETA = "thinking-binding-controls-2026-08-01"
BETAS = {
    "block_binding": BINDING_BETA,
    "context_management": "context-management-2025-06-27",
    "output_config": "per-turn-control-2026-07-01",
}
"""By field, the beta that allows it. The last is a message's field."""
THINKING_BLOCKS = ("thinking", "redacted_thinking")
OPTIONS = """cache_control container inference_geo metadata output_config service_tier stop_sequences stream system
    temperature thinking tool_choice tools top_k top_p"""
BLOCK_FIELDS = {
    "text": ("text", "cache_control citations"),
    "image": ("source", "cache_control"),
    "tool_use": ("id name input", "cache_control caller"),
    "tool_result": ("tool_use_id", "content is_error cache_control"),
    "thinking": ("thinking signature", ""),
    "redacted_thinking": ("data", ""),
}
BLOCKS_OF = {
    "system": ("text",),
    "user": ("text", "image", "tool_result"),
    "assistant": ("text", "tool_use", *THINKING_BLOCKS),
    "tool_result": ("text", "image"),
}
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
LARGEST_IMAGE = 5 * 1024 * 1024


def binds_thinking(model):
    return version_in(model) >= (5, 1)


def thinking_type(body):
    return body.get("thinking", {}).get("type", "adaptive" if version_in(body["model"]) >= (5, 0) else "disabled")


def _thinking_types(model):
    version = version_in(model)
    always_thinks = re.search("fable|mythos", model) or (version >= (5, 5) and "haiku" not in model)
    taken = {
        "adaptive": version >= (4, 6),
        "enabled": version <= (4, 6),
        "disabled": not always_thinks,
        "between_tools": "sonnet-5-5" in model,
    }
    return [kind for kind in taken if taken[kind]]


def _efforts(model):
    version = version_in(model)
    if version < (4, 6):
        return ["low", "medium", "high"] if "opus-4-5" in model else []
    return ["low", "medium", "high", "max", *(["xhigh"] if version > (4, 6) else [])]


def _roles(model, at):
    """The newest models also take instructions in the middle of a conversation, as Claude's own agent sends them."""
    return ("user", "assistant", *(["system"] if at and version_in(model) >= (5, 5) else []))


def turns(body):
    """Each role with its blocks. The API joins neighbouring messages of one role."""
    joined = []
    for message in body["messages"]:
        if not joined or joined[-1][0] != message["role"]:
            joined.append((message["role"], []))
        joined[-1][1].extend(parts_of(message["content"]))
    return joined


def prompt_blocks(body):
    """In the order in which they are cached."""
    said = [block for _, blocks in turns(body) for block in blocks]
    return [*body.get("tools", ()), *parts_of(body.get("system")), *said]


def within(block):
    return [*parts_of(block.get("content")), block]


def cache_marks(body):
    """The index of each marked block, and how long it is to be kept."""
    blocks = prompt_blocks(body)
    marks = [(at, part.get("cache_control")) for at, block in enumerate(blocks) for part in within(block)]
    marks.append((len(blocks) - 1, body.get("cache_control")))
    return [(at, mark.get("ttl", "5m")) for at, mark in marks if mark]


def check(request, check_fields):
    body = request.body
    require(request.headers.get("anthropic-version"), "anthropic-version: header is required")
    check_fields(body, "", "model max_tokens messages", f"{OPTIONS} {_in_beta(request, 'context_management')}")
    _check_thinking(request, check_fields)
    _check_generation(body)
    _check_tools(body.get("tools", ()), check_fields)
    _check_blocks(body.get("system"), "system", "system", check_fields)
    require(body["messages"], "messages: at least one message is required")
    for at, message in enumerate(body["messages"]):
        check_fields(message, f"messages.{at}", "role content", _in_beta(request, "output_config"))
        require(message["role"] in _roles(body["model"], at), f'messages: Unexpected role "{message["role"]}".')
        require(message["content"], f"messages.{at}: all messages must have non-empty content")
        _check_blocks(message["content"], message["role"], f"messages.{at}.content", check_fields)
    _check_turns(body)
    _check_images(body)
    _check_cache_marks(body)


def _in_beta(request, field):
    return field if BETAS[field] in ",".join(request.headers.get_all("anthropic-beta", ())) else ""


def _check_thinking(request, check_fields):
    body, kind = request.body, thinking_type(request.body)
    require(
        kind in _thinking_types(request.model),
        f'"thinking.type.{kind}" is not supported for this model.',
    )
    if "thinking" in body:
        binding = _in_beta(request, "block_binding")
        required = "type budget_tokens" if kind == "enabled" else "type"
        optional = f"display {binding}" if kind in ("adaptive", "enabled") else ""
        check_fields(body["thinking"], f"thinking.{kind}", required, optional)
        display = body["thinking"].get("display")
        require(display in (None, "summarized", "omitted"), "display: Input should be 'summarized' or 'omitted'")
    if kind == "enabled":
        budget = body["thinking"]["budget_tokens"]
        require(budget >= 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
        require(budget < body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`.")
    check_fields(body.get("output_config", {}), "output_config", "", "effort format")
    if effort := body.get("output_config", {}).get("effort"):
        require(_efforts(request.model), "This model does not support the effort parameter.")
        require(effort in _efforts(request.model), f"This model does not support effort level '{effort}'.")


def _check_generation(body):
    model, version, kind = body["model"], version_in(body["model"]), thinking_type(body)
    limit = 128_000 if version >= (4, 6) else 64_000
    require(
        body["max_tokens"] <= limit,
        f"max_tokens: {body['max_tokens']} > {limit}, which is the maximum allowed number of output tokens for {model}",
    )
    for name, default in {"temperature": 1, "top_p": 1, "top_k": None}.items():
        if body.get(name, default) != default:
            require(version < (4, 7), f"`{name}` is deprecated for this model.")
            require(kind == "disabled", f"`{name}` may only be set to 1 when thinking is enabled.")
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        require(kind != "enabled", "Thinking may not be enabled when tool_choice forces tool use.")
        forces = not binds_thinking(model) or "haiku" in model
        require(forces, 'tool_choice: type "tool" and "any" are not supported for this model.')


def _check_tools(tools, check_fields):
    for at, tool in enumerate(tools):
        where = f"tools.{at}.custom"
        check_fields(tool, where, "name input_schema", "type description cache_control strict eager_input_streaming")
        _check_pattern(tool["name"], f"{where}.name", "^[a-zA-Z0-9_-]{1,128}$")
        require(tool["input_schema"].get("type") == "object", f"{where}.input_schema.type: Input should be 'object'")
        require(
            not tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"},
            f"{where}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
        )
    require(len({tool["name"] for tool in tools}) == len(tools), "tools: Tool names must be unique.")


def _check_pattern(text, where, pattern):
    require(re.fullmatch(pattern, text), f"{where}: String should match pattern '{pattern}'")


def _check_blocks(content, holder, path, check_fields):
    for at, block in enumerate(parts_of(content or None)):
        kind = block.get("type")
        require(kind in BLOCKS_OF[holder], f"{path}.{at}: Input tag '{kind}' does not match any of the expected tags")
        where, (required, optional) = f"{path}.{at}.{kind}", BLOCK_FIELDS[kind]
        check_fields(block, where, f"type {required}", optional)
        if kind == "text":
            require(block["text"], "messages: text content blocks must be non-empty")
            blank = not block["text"].strip() and holder != "tool_result"
            require(not blank, "messages: text content blocks must contain non-whitespace text")
        elif kind == "image":
            check_fields(block["source"], f"{where}.source.base64", "type media_type data")
        elif kind == "tool_use":
            _check_pattern(block["id"], f"{where}.id", "^[a-zA-Z0-9_-]+$")
            require(isinstance(block["input"], dict), f"{where}.input: Input should be a valid dictionary")
        elif kind == "tool_result":
            empty_error = block.get("is_error") and not block.get("content")
            require(not empty_error, f"{where}: content cannot be empty if `is_error` is true")
            _check_blocks(block.get("content"), kind, f"{where}.content", check_fields)


def _check_turns(body):
    waiting, seen = [], []
    for at, (role, blocks) in enumerate([*turns(body), ("user", [])]):
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        for id in set(results) - set(waiting):
            raise Refusal(f"messages.{at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}.")
        require(len(set(results)) == len(results), f"messages.{at}: each tool_use must have a single result.")
        unanswered = set(waiting) - {block.get("tool_use_id") for block in blocks[: len(results)]}
        require(
            not unanswered,
            f"messages.{at - 1}: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(unanswered)}.",
        )
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen += waiting
        require(len(set(seen)) == len(seen), f"messages.{at}: `tool_use` ids must be unique")
        ends_thinking = role == "assistant" and blocks[-1]["type"] == "thinking"
        require(not ends_thinking, f"messages.{at}: The final block in an assistant message cannot be `thinking`.")
    require(
        body["messages"][-1]["role"] != "assistant" or version_in(body["model"]) < (4, 6),
        "This model does not support assistant message prefill. The conversation must end with a user message.",
    )


def _check_images(body):
    sources = [part["source"] for block in prompt_blocks(body) for part in within(block) if part.get("type") == "image"]
    longest = 2000 if len(sources) > 20 else 8000
    for source in sources:
        said, size = source["media_type"], len(source["data"])
        require(said in IMAGE_TYPES, f"image.source.base64.media_type: Input should be one of {IMAGE_TYPES}")
        require(size <= LARGEST_IMAGE, f"image exceeds 5 MB maximum: {size} bytes > {LARGEST_IMAGE} bytes")
        media_type, side = image_in(source["data"])
        require(media_type, "Could not process image")
        require(media_type == said, f"Image does not match the provided media type {said}")
        require(side <= longest, f"At least one of the image dimensions exceed max allowed size: {longest} pixels")


def _check_cache_marks(body):
    lifetimes = [lifetime for _, lifetime in cache_marks(body)]
    require(set(lifetimes) <= {"5m", "1h"}, "cache_control.ephemeral.ttl: Input should be '5m' or '1h'")
    require(len(lifetimes) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}.")
    require(
        lifetimes == sorted(lifetimes),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.",
    )
