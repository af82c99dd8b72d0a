"""Each row spoils a correct second request in one way, and names the refusal that follows."""

from contextlib import ExitStack

import pytest

from tests.infra.providers.clients import CLIENTS, GONE, SCHEMA, TWO_CALLS, client_of, edit, image
from tests.support.providers import Anthropic, DeepSeek, Gemini, OpenAIChat, OpenAIResponses, OpenRouter

MARK = {"type": "ephemeral"}
BUDGET = {"type": "enabled", "budget_tokens": 2000}
HAIKU = "claude-haiku-4-5"
DATA_URL = f"data:image/png;base64,{image()}"


def claude_image(data, media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def thinking_first(blocks):
    return sorted(blocks, key=lambda block: "thinking" not in block["type"])


# The reply is thinking, text, a call, thinking, redacted thinking and a call.
MESSAGES = [
    ({"messages.1.content": thinking_first}, "cannot be modified"),
    ({"messages.1.content.3": GONE}, "cannot be modified"),
    ({"messages.1.content.0.thinking": "Other."}, "cannot be modified"),
    ({"messages.1.content.0.signature": GONE}, "signature: Field required"),
    ({"messages.1": GONE}, "unexpected `tool_use_id`"),
    (
        {"messages.1.content": lambda blocks: [blocks[0] | {"signature": "foreign"}, blocks[2], blocks[5]]},
        "Invalid `signature`",
    ),
    ({"messages.0.content": "A summary"}, "bound to a different conversation"),
    ({"system.0.text": "Other."}, "bound to a different conversation"),
    ({"tools": GONE}, "bound to a different conversation"),
    ({"thinking.block_binding": {"prefix_mismatch_behavior": "drop_block"}}, "block_binding: Extra inputs"),
    ({"messages.2.content.1": GONE}, "without `tool_result` blocks"),
    ({"messages.2.content": lambda results: [{"type": "text", "text": "Hm"}, *results]}, "without `tool_result`"),
    ({"messages.1.content.2.id": "call:1"}, "should match pattern"),
    ({"messages.1.content.2.input": "{}"}, "valid dictionary"),
    ({"messages.1.content.1.text": ""}, "must be non-empty"),
    ({"messages.1.content.1.text": "\n"}, "non-whitespace"),
    ({"messages.1.content": []}, "non-empty content"),
    ({"messages.1.content.0.cache_control": MARK}, "thinking.cache_control: Extra inputs"),
    ({"messages.1.content": lambda blocks: blocks[:1], "messages.2.content": "On"}, "final block"),
    ({"messages": lambda said: [*said, {"role": "assistant", "content": "So"}]}, "prefill"),
    ({"messages.0.role": "tool"}, "Unexpected role"),
    ({"max_tokens": GONE}, "max_tokens: Field required"),
    ({"max_tokens": 128_001}, "maximum allowed number of output tokens"),
    ({"reasoning_effort": "low"}, "reasoning_effort: Extra inputs"),
    ({"thinking": BUDGET}, '"thinking.type.enabled" is not supported'),
    ({"thinking": {"type": "disabled"}}, '"thinking.type.disabled" is not supported'),
    ({"model": HAIKU}, '"thinking.type.adaptive" is not supported'),
    ({"model": HAIKU, "thinking": BUDGET, "max_tokens": 2000}, "greater than `thinking.budget_tokens`"),
    ({"model": HAIKU, "thinking": BUDGET, "temperature": 0}, "only be set to 1"),
    ({"model": HAIKU, "thinking": BUDGET, "messages.1.content": lambda b: [b[2], b[5]]}, "Expected `thinking`"),
    ({"model": HAIKU, "thinking": GONE, "output_config": {"effort": "low"}}, "effort parameter"),
    ({"model": "claude-sonnet-4-6", "output_config": {"effort": "xhigh"}}, "effort level"),
    ({"temperature": 0}, "`temperature` is deprecated"),
    ({"tool_choice": {"type": "any"}}, "tool_choice"),
    ({"tools.0.name": "a.b"}, "should match pattern"),
    ({"tools.0.input_schema.anyOf": []}, "at the top level"),
    ({"system": [{"type": "text", "text": "a", "cache_control": MARK}] * 5}, "maximum of 4"),
    ({"tools.0.cache_control": MARK}, "must not come after"),
    ({"messages.2.content.0.content": [{"type": "image_url", "image_url": {"url": DATA_URL}}]}, "Input tag"),
    ({"messages.1.content.1": claude_image(image())}, "Input tag"),
    ({"messages.2.content.0.content": [claude_image(image("JPEG"))]}, "does not match the provided media type"),
    ({"messages.2.content.0.content": [claude_image(image(side=8001))]}, "8000 pixels"),
    ({"messages.2.content.0.content": [claude_image(image(side=2001))] * 21}, "2000 pixels"),
    ({"messages.2.content.0.content": lambda _: [claude_image("A" * 6_000_000)]}, "5 MB"),
]
# The reply is reasoning, a message, a call, reasoning and a call.
RESPONSES = [
    ({"input.1.encrypted_content": GONE}, "Items are not persisted"),
    ({"input.1.encrypted_content": lambda whole: whole[:100]}, "could not be verified"),
    ({"input.1.summary": GONE}, "input[1].summary"),
    ({"input.2": GONE}, "without its required following item"),
    ({"input": lambda items: [*items[:2], {"role": "user", "content": "On"}]}, "required following item"),
    ({"input.4": GONE}, "without its required 'reasoning' item"),
    ({"input.-1": GONE}, "No tool output found"),
    ({"input.3": GONE}, "No tool call found"),
    ({"input.3.id": "toolu_1"}, "begins with 'fc'"),
    ({"input.3.call_id": "c" * 65}, "string too long"),
    ({"input.3.arguments": {}}, "expected a string"),
    ({"input": lambda items: [*items, items[2]]}, "Duplicate item"),
    ({"input.2.content.0.type": "input_text"}, "Invalid value: 'input_text'"),
    ({"input.0.cache_control": MARK}, "Unknown parameter: 'input[0].cache_control'"),
    ({"input.-1.output": [{"type": "input_image", "image_url": {"url": DATA_URL}}]}, "expected an image URL"),
    ({"input.-1.output": [{"type": "input_image", "image_url": DATA_URL[:30]}]}, "valid image"),
    ({"tools.0": {"type": "function", "function": {"name": "Read"}}}, "tools[0].name"),
    ({"tools.0.strict": True}, "Invalid schema"),
    ({"max_tokens": 100}, "Unknown parameter"),
    ({"max_output_tokens": 15}, "below minimum"),
    ({"stream_options": {"include_usage": True}}, "Unknown parameter"),
    ({"temperature": 0}, "'temperature' is not supported"),
    ({"reasoning.effort": "none"}, "does not support 'none'"),
    ({"model": "gpt-4.1"}, "'reasoning.effort' is not supported"),
    ({"model": "gpt-5.4", "prompt_cache_options": {"ttl": "12h"}}, "'prompt_cache_options' is not supported"),
    ({"prompt_cache_retention": "in_memory"}, "Invalid value"),
    ({"prompt_cache_key": "k" * 65}, "string too long"),
]
CHAT = [
    ({"model": "gpt-5.4", "reasoning_effort": "low"}, "Function tools with reasoning_effort"),
    ({"model": "gpt-5.6-sol"}, "Function tools with reasoning_effort"),
    ({"max_tokens": 100}, "Use 'max_completion_tokens'"),
    ({"max_completion_tokens": 128_001}, "too large"),
    ({"num_ctx": 1}, "Unknown parameter"),
    ({"tools": []}, "empty array"),
    ({"stream": False}, "only allowed when 'stream'"),
    ({"messages.2.thinking_blocks": []}, "Unknown parameter"),
    ({"messages.2.tool_calls.0.id": "c" * 41}, "string too long"),
    ({"messages.-1": GONE}, "must be followed by tool messages"),
    ({"messages.2": GONE}, "must be a response to a preceding message"),
    ({"messages.2": {"role": "assistant", "content": None}}, "expected a string"),
    ({"messages.-1.content": [{"type": "image_url", "image_url": {"url": DATA_URL}}]}, "with role 'user'"),
    ({"messages.1.content": [{"type": "image_url", "image_url": DATA_URL}]}, "expected an object"),
]
DEEPSEEK = [
    ({"messages.2.reasoning_content": GONE}, "must be passed back"),
    ({"messages.2.reasoning_content": ""}, "must be passed back"),
    ({"messages.0.role": "developer"}, "Invalid value"),
]
OPENROUTER = [
    ({"messages.2.reasoning_details": GONE}, "must be passed back"),
    ({"messages.2.reasoning_details.2": GONE}, "must be passed back"),
    ({"messages.2.reasoning_details": lambda details: details[::-1]}, "must be passed back"),
    ({"model": "google/gemini-3.1-pro"}, "must be passed back"),
]
# The reply is two thoughts, two texts and two calls.
GEMINI = [
    ({"contents.1.parts.4.thoughtSignature": GONE}, "missing a thought_signature"),
    ({"contents.1.parts.4.thoughtSignature": "Zm9yZWlnbg=="}, "Corrupted"),
    ({"contents.2.parts.1": GONE}, "number of function response parts"),
    ({"contents.1": GONE}, "immediately after a function call turn"),
    ({"contents.0": GONE}, "immediately after a user turn"),
    ({"contents.2.parts.0.functionResponse.response": "Read."}, "Struct"),
    ({"contents.0.parts.0.text": ""}, "required oneof"),
    ({"contents.0.parts": []}, "must not be empty"),
    ({"contents.1.role": "assistant"}, "valid role"),
    ({"contents.0.parts.0.cache_control": MARK}, 'Unknown name "cache_control"'),
    ({"contents.0.parts.0": {"inline_data": {"mime_type": "image/gif", "data": image("GIF")}}}, "Unsupported MIME"),
    ({"contents.0.parts.0": {"inlineData": {"mimeType": "image/png", "data": DATA_URL}}}, "Unable to process"),
    ({"tools.0.functionDeclarations.0.parameters": SCHEMA | {"additionalProperties": False}}, "Unknown name"),
    ({"tools.0.functionDeclarations.0.parameters": {"type": ["object", "null"]}}, "cannot start list"),
    ({"generationConfig.thinkingConfig.thinkingLevel": "minimal"}, "MINIMAL is not supported"),
    ({"generationConfig.thinkingConfig": {"thinkingLevel": "low", "thinkingBudget": 9}}, "only one of"),
    ({"generationConfig.thinkingConfig.thinkingBudget": 0}, "only works in thinking mode"),
    ({"generationConfig.maxOutputTokens": 65_537}, "supported range"),
]
REFUSED = dict(zip(CLIENTS, (MESSAGES, RESPONSES, CHAT, DEEPSEEK, OPENROUTER, GEMINI), strict=True))
NESTED_IMAGE = [{"inlineData": {"mimeType": "image/png", "data": image()}}]


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield {kind: stack.enter_context(kind(lambda _: TWO_CALLS)) for kind in CLIENTS}


def second_request(server, edits):
    client = client_of(server)
    client.step()
    server.refusals.clear()
    server.altered.clear()
    edit(client.body, edits)
    return client.post()


@pytest.mark.parametrize(("kind", "edits", "words"), [(kind, *row) for kind, rows in REFUSED.items() for row in rows])
def test_a_spoiled_request_is_refused(servers, kind, edits, words):
    reply = second_request(servers[kind], edits)
    assert reply.status_code == (404 if "persisted" in words else 400)
    assert words in reply.json()["error"]["message"]
    assert servers[kind].refusals == [reply.json()["error"]["message"]]


@pytest.mark.parametrize(
    ("kind", "edits"),
    [
        (Anthropic, {"messages.1.content": lambda blocks: [blocks[1], blocks[2], blocks[5]]}),
        (OpenAIResponses, {"input.2.phase": GONE}),
        (OpenAIResponses, {"input.5.id": GONE, "input.4": GONE}),
        (DeepSeek, {"messages.2.reasoning_content": " "}),
        (Gemini, {"contents.1.parts.4.thoughtSignature": "skip_thought_signature_validator"}),
    ],
)
def test_a_loss_that_the_provider_lets_pass_is_recorded(servers, kind, edits):
    assert second_request(servers[kind], edits).status_code == 200
    assert len(servers[kind].altered) == 1


@pytest.mark.parametrize(
    ("kind", "edits"),
    [
        (Anthropic, {"messages.2.content.0.content": [claude_image(image())]}),
        (OpenAIResponses, {"input.-1.output": [{"type": "input_image", "image_url": DATA_URL}]}),
        (OpenAIChat, {"messages.1.content": [{"type": "image_url", "image_url": {"url": DATA_URL}}]}),
        (OpenRouter, {"messages.1.content": [{"type": "image_url", "image_url": {"url": DATA_URL}}]}),
        (Gemini, {"contents.2.parts.0.functionResponse.parts": NESTED_IMAGE}),
    ],
)
def test_an_image_in_its_place_reaches_the_script(servers, kind, edits):
    assert second_request(servers[kind], edits).status_code == 200
    assert servers[kind].requests[-1].images == [DATA_URL]
