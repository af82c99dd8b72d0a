"""The model client against each provider's own wire format."""

import time
from email.utils import formatdate

import pytest

from tests.services.kit.completing import HELLO, complete
from wakeline.contracts.agent import ModelReplied
from wakeline.contracts.settings import Limits, Price
from wakeline.services.kit import llm
from wakeline.services.kit.agents.conversation import reply_entry, result_entry

OPENAI, ROUTER, CLAUDE, GEMINI = "openai/a", "openrouter/a/b", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro"
PAGE = "<!DOCTYPE html><html><title>Bad gateway</title></html>"
QUOTA = "You exceeded your current quota"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # About litellm's own models.


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def chat(finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": finish_reason}
    return {"id": "c", "object": "chat.completion", "created": 0, "model": "a", "choices": [choice]}


def bash(id="c1", arguments='{"command": "ls"}', **fields):
    return {"id": id, "type": "function", "function": {"name": "Bash", "arguments": arguments}, **fields}


def claude(*content, stop_reason="tool_use"):
    usage = {
        "input_tokens": 10,
        "output_tokens": 5,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 100,
    }
    return {"type": "message", "model": "claude", "content": content, "stop_reason": stop_reason, "usage": usage}


def gemini(*parts, reason="STOP"):
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 5}
    candidate = {"finishReason": reason} | ({"content": {"role": "model", "parts": parts}} if parts else {})
    return {"candidates": [candidate], "usageMetadata": usage | {"thoughtsTokenCount": 20, "totalTokenCount": 1025}}


@pytest.fixture
def waits(monkeypatch):
    """The waits before each retry. None is sat out, because each is made to outlast the limit."""
    waits, wait = [], llm._wait
    monkeypatch.setattr(llm, "_wait", lambda state: waits.append(wait(state)) or Limits().outage_seconds)
    return waits


@pytest.mark.parametrize(
    ("model", "status", "body", "kind"),
    [
        *((OPENAI, status, error("No"), "setup") for status in (400, 401, 402, 403, 404)),
        (OPENAI, 403, PAGE, "setup"),
        (OPENAI, 429, error(QUOTA, code="insufficient_quota"), "setup"),
        (OPENAI, 200, error("No", code=401), "setup"),
        (CLAUDE, 400, error("Your credit balance is too low"), "setup"),
        (GEMINI, 400, error("API key not valid."), "setup"),
        (OPENAI, 408, error("Late"), "outage"),
        (OPENAI, 502, PAGE, "outage"),
        (OPENAI, 200, {}, "outage"),
        (OPENAI, 200, chat() | {"choices": [{"message": None}]}, "outage"),
        (ROUTER, 200, error("Upstream is down", code=502), "outage"),
        *((model, 200, PAGE, "outage") for model in (OPENAI, CLAUDE, GEMINI)),
        (CLAUDE, 529, error("Overloaded", type="overloaded_error"), "outage"),
        (GEMINI, 429, error(QUOTA, status="RESOURCE_EXHAUSTED"), "outage"),
        (OPENAI, 413, PAGE, "context"),
        (OPENAI, 400, error("This model's maximum context length is 8192 tokens"), "context"),
        (OPENAI, 400, error("Your input exceeds the context window of this model."), "context"),
        (OPENAI, 429, error("Request too large for a on tokens per min"), "context"),
        (ROUTER, 400, error("This endpoint's maximum context length is 8192 tokens."), "context"),
        (CLAUDE, 400, error("prompt is too long: 210000 tokens > 200000 maximum"), "context"),
        (CLAUDE, 413, error("Too many bytes", type="request_too_large"), "context"),
        (OPENAI, 400, error("Failed to call a function. See failed_generation"), "garbled"),
        (OPENAI, 200, chat(tool_calls=[bash(arguments=["ls"])]), "garbled"),
        (GEMINI, 200, gemini(reason="MALFORMED_FUNCTION_CALL"), "garbled"),
    ],
)
async def test_only_a_fault_that_may_pass_is_retried(wire, waits, model, status, body, kind):
    wire.replies = [(status, body, {})]

    failure = await complete(model)

    assert (failure.kind, len(wire.bodies), len(waits)) == (kind, 1, kind == "outage")
    assert "Traceback" not in failure.error and "\n" not in failure.error
    assert kind != "setup" or status == 200 or str(status) in failure.error or "401" in failure.error


async def test_a_wait_is_obeyed_however_it_is_asked_for(wire, waits):
    for model, headers, body in [
        (OPENAI, {"retry-after-ms": "47000"}, error("Slow down")),
        (CLAUDE, {"Retry-After": "47"}, error("Slow down")),
        (GEMINI, {}, error("Slow down", details=[{"retryDelay": "47s"}])),
        (OPENAI, {"Retry-After": formatdate(time.time() + 9000, usegmt=True)}, error("Slow down")),
        (OPENAI, {"Retry-After": "nan"}, error("Slow down")),
        (OPENAI, {"Retry-After": "at 5:00"}, error("Slow down")),
    ]:
        wire.replies = [(429, body, headers)]
        await complete(model)

    assert waits[:3] == [47] * 3 and 8000 < waits[3] <= 9000
    assert all(0 < wait <= 1 for wait in waits[4:])


async def test_every_call_gets_an_id_of_its_own_and_arguments_that_are_encoded_once(wire):
    twice = '"{\\"command\\": \\"ls\\"}"'
    calls = [bash(), bash(arguments=twice), bash(None, {"command": "ls"}), bash(""), bash(7)]
    wire.replies = [chat(tool_calls=[*calls, {"id": "c9", "type": "custom", "custom": {"name": "Bash", "input": ""}}])]

    reply = await complete()

    assert reply.tool_calls[0].id == "c1" and len({call.id for call in reply.tool_calls} - {""}) == 6
    assert [call.arguments for call in reply.tool_calls] == [*['{"command": "ls"}'] * 5, ""]


@pytest.mark.parametrize(
    ("model", "body"),
    [(OPENAI, chat("content_filter")), (CLAUDE, claude(stop_reason="refusal")), (GEMINI, gemini(reason="SAFETY"))],
)
async def test_a_content_filter_is_known_for_what_it_is(wire, model, body):
    wire.replies = [body]

    assert (await complete(model)).cut_by == "filter"


async def test_no_choices_is_an_empty_reply(wire):
    wire.replies = [chat() | {"choices": []}]

    assert (await complete()).tool_calls == ()


async def two_steps(wire, model, body):
    """The first reply, and the request that follows it. That is built from the reply as stored, as after a resume."""
    wire.replies = [body]
    reply = await complete(model, prices={model: Price(input=1, output=4, cache_read=0.1, cache_write=2)})
    stored = ModelReplied.model_validate_json(reply.model_dump_json())
    await complete(model, [*HELLO, reply_entry(stored).message, result_entry(1, stored.tool_calls[0], "ok").message])
    return reply, wire.bodies[-1]


async def test_claude_gets_cache_marks_and_its_signed_thinking_back(wire):
    content = [
        {"type": "thinking", "thinking": "Let me look.", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "c2VhbGVk"},
        {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}},
    ]

    reply, sent = await two_steps(wire, CLAUDE, claude(*content))

    assert sent["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" in str(sent["messages"][-1])
    assert sent["messages"][1]["content"] == content
    assert reply.cost_usd == pytest.approx((10 + 4 * 5 + 0.1 * 1000 + 2 * 100) / 1e6)
    assert reply.model_dump_json().count("c2lnbmVk") == 1


async def test_gemini_gets_its_signature_back_and_its_thoughts_are_priced(wire):
    part = {"functionCall": {"name": "Bash", "args": {"command": "ls"}}, "thoughtSignature": "c2ln+/=="}

    reply, sent = await two_steps(wire, GEMINI, gemini(part))

    assert [part.get("thoughtSignature") for part in sent["contents"][1]["parts"]] == ["c2ln+/=="]
    assert reply.cost_usd == pytest.approx((100 + 0.1 * 900 + 4 * 25) / 1e6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (OPENAI, {"reasoning_content": "Hm.", "tool_calls": [bash()]}),
        (OPENAI, {"tool_calls": [bash(extra_content={"google": {"thought_signature": "c2ln"}})]}),
        (ROUTER, {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2ln"}], "tool_calls": [bash()]}),
    ],
)
async def test_reasoning_in_the_chat_format_goes_back_unchanged(wire, model, message):
    _, sent = await two_steps(wire, model, chat(**message))

    assert {key: sent["messages"][2].get(key) for key in message} == message
