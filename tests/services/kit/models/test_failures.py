"""Errors and odd replies, as servers really send them."""

import json
import time
from email.utils import formatdate

import pytest

from tests.services.kit.models.completing import HELLO, Caller, after, complete
from wakeline.contracts.settings import Limits
from wakeline.services.kit.models.client import ModelClient

OPENAI, ROUTER = "openai/a", "openrouter/a/b"
CLAUDE, GEMINI = "anthropic/claude-sonnet-5-5", "gemini/gemini-3.1-pro-preview"
PAGE = "<!DOCTYPE html><html><title>Bad gateway</title></html>"
QUOTA = "You exceeded your current quota"


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def chat(finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": finish_reason}
    return {"id": "c", "object": "chat.completion", "created": 0, "model": "a", "choices": [choice]}


def bash(id="c1", arguments='{"command": "ls"}', **fields):
    return {"id": id, "type": "function", "function": {"name": "Bash", "arguments": arguments}, **fields}


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "a", "choices": [choice]}


def gemini(*parts, reason="STOP"):
    return [{"candidates": [{"finishReason": reason, "content": {"role": "model", "parts": parts}}]}]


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
        (ROUTER, 200, [error("Upstream is down", code=502)], "outage"),
        (CLAUDE, 200, [{"type": "error", **error("Overloaded", type="overloaded_error")}], "outage"),
        *((model, 200, PAGE, "outage") for model in (OPENAI, CLAUDE, GEMINI)),
        (CLAUDE, 529, error("Overloaded", type="overloaded_error"), "outage"),
        (GEMINI, 429, error(QUOTA, status="RESOURCE_EXHAUSTED"), "outage"),
        (GEMINI, 429, json.dumps([error(QUOTA, status="RESOURCE_EXHAUSTED")]), "outage"),
        (GEMINI, 200, json.dumps([error("API key not valid.", code=400)]), "setup"),
        (ROUTER, 402, error("Wait", metadata={"limit_source": "openrouter_in_flight_budget"}), "outage"),
        (ROUTER, 402, error("Add credits", metadata={"limit_source": "openrouter_credits"}), "setup"),
        (ROUTER, 400, error("Empty content", metadata={"error_type": "invalid_prompt"}), "setup"),
        (OPENAI, 400, error("Flagged", code="invalid_prompt"), "refused"),
        (ROUTER, 403, error("Flagged", metadata={"reasons": ["violence"], "flagged_input": "kill -9"}), "refused"),
        (GEMINI, 400, error("Request payload size exceeds the limit: 20971520 bytes."), "context"),
        (OPENAI, 413, PAGE, "context"),
        (OPENAI, 400, error("This model's maximum context length is 8192 tokens"), "context"),
        (OPENAI, 400, error("Your input exceeds the context window of this model."), "context"),
        (OPENAI, 429, error("Request too large for a on tokens per min"), "context"),
        (ROUTER, 400, error("This endpoint's maximum context length is 8192 tokens."), "context"),
        (CLAUDE, 400, error("prompt is too long: 210000 tokens > 200000 maximum"), "context"),
        (CLAUDE, 413, error("Too many bytes", type="request_too_large"), "context"),
        (OPENAI, 400, error("Failed to call a function. See failed_generation"), "garbled"),
        (GEMINI, 200, gemini(reason="MALFORMED_FUNCTION_CALL"), "garbled"),
    ],
)
async def test_only_a_fault_that_may_pass_is_retried(wire, waits, model, status, body, kind):
    wire.replies = [(status, body, {})]

    failure = await complete(model, limits=Limits())

    assert (failure.kind, len(wire.bodies), len(waits)) == (kind, 1, kind == "outage")
    assert "Traceback" not in failure.error and "\n" not in failure.error
    assert kind != "setup" or status == 200 or str(status) in failure.error or "401" in failure.error


@pytest.mark.parametrize("raw", ["No such tool", json.dumps(error("No such tool"))])
async def test_a_router_s_error_is_given_in_the_words_of_the_provider_behind_it(wire, raw):
    wire.replies = [(400, error("Provider returned error", code=400, metadata={"raw": raw}), {})]

    assert (await complete(ROUTER)).error == "No such tool (HTTP 400)"


async def test_gemini_s_events_may_come_as_one_list(wire):
    wire.replies = [json.dumps([*gemini({"text": "H"}, reason=None), *gemini({"text": "i"})])]

    assert (await complete(GEMINI)).text == "Hi"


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
        await complete(model, limits=Limits())

    assert waits[:3] == [47] * 3 and 8000 < waits[3] <= 9000
    assert all(0 < wait <= 1 for wait in waits[4:])


async def test_every_call_gets_an_id_of_its_own_and_arguments_that_are_encoded_once(wire):
    twice = '"{\\"command\\": \\"ls\\"}"'
    calls = [bash(), bash(arguments=twice), bash(None, {"command": "ls"}), bash(""), bash(7)]
    wire.replies = [chat(tool_calls=[*calls, {"id": "c9", "type": "custom", "custom": {"name": "Bash", "input": ""}}])]

    reply = await complete()

    assert reply.tool_calls[0].id == "c1" and len({call.id for call in reply.tool_calls} - {""}) == 6
    assert [call.arguments for call in reply.tool_calls] == [*['{"command": "ls"}'] * 5, ""]


async def test_calls_are_told_apart_when_a_server_gives_them_one_index_or_none(wire):
    start, rest = {"name": "Bash", "arguments": '{"command"'}, {"arguments": ': "ls"}'}
    pieces = [{"id": "a", "function": start}, {"function": rest}, {"id": "b", "function": start}, {"function": rest}]
    for index in ({}, {"index": 0}):
        wire.replies = [[*(chunk(tool_calls=[piece | index]) for piece in pieces), chunk("tool_calls")]]

        calls = (await complete()).tool_calls

        assert [(call.id, call.arguments) for call in calls] == [("a", '{"command": "ls"}'), ("b", '{"command": "ls"}')]


async def test_the_same_token_many_times_over_is_a_reply(wire):
    wire.replies = [[*[chunk(content="----")] * 300, chunk("stop")]]

    assert (await complete()).text == "----" * 300


async def test_a_server_that_counts_nothing_has_no_known_cost_but_is_counted(wire):
    for body in (chat(content="Hi"), [chunk(content="Hi"), chunk("stop")]):
        wire.replies = [body]

        reply = await complete("openai/gpt-4.1")

        assert (reply.text, reply.cost_usd, reply.usage.input_tokens) == ("Hi", None, 0) and reply.assumed_usd > 0


async def test_a_recitation_is_a_cut_and_no_refusal(wire):
    wire.replies = [gemini({"text": "We the"}, reason="RECITATION")]

    assert (await complete(GEMINI)).cut_by == "filter"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (OPENAI, {"reasoning_content": "Hm.", "tool_calls": [bash()]}),
        (OPENAI, {"tool_calls": [bash(extra_content={"google": {"thought_signature": "c2ln"}})]}),
        (ROUTER, {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2ln"}], "tool_calls": [bash()]}),
    ],
)
async def test_reasoning_in_the_chat_format_goes_back_unchanged(wire, model, message):
    wire.replies = [[chunk(**message), chunk("tool_calls")]]

    await complete(model, after(await complete(model)))

    assert {key: wire.bodies[-1]["messages"][2].get(key) for key in message} == message


@pytest.mark.parametrize(
    ("words", "option", "field"),
    [
        ("Unrecognized request argument supplied: stream_options", "usage", "stream_options"),
        ("max_tokens is too large: 32768", "limit", "max_tokens"),
    ],
)
async def test_a_server_that_refuses_a_default_is_asked_without_it(wire, words, option, field):
    wire.replies = [(400, error(words), {}), chat(content="Hi")]

    reply = await complete("openai/gpt-4.1")

    assert reply.declined == (option,) and [field in body for body in wire.bodies] == [True, False]


async def test_an_error_that_only_sounds_like_a_default_is_given_in_the_end(wire):
    wire.replies = [(400, error("No signature, and no effort."), {})]

    assert (await complete()).error == "No signature, and no effort. (HTTP 400)"


@pytest.mark.parametrize(
    ("model", "parameters", "status", "advice"),
    [
        ("anthropic/claude-sonnet-4-5", {}, 404, "2026-11-30"),
        ("openai/gpt-6.2-sol", {}, 404, 'api = "chat"'),
        (OPENAI, {"base_url": True}, 401, "api_key_env"),
    ],
)
async def test_an_error_says_what_to_change(wire, model, parameters, status, advice):
    wire.replies = [(status, error("No"), {})]

    assert advice in (await complete(model, parameters=dict.fromkeys(parameters, wire.url))).error


async def test_a_providers_key_never_goes_to_the_server_of_another_model(wire):
    wire.replies = [chat(content="Hi")]

    for model in ("openai/gpt-4.1", "openai/my-own"):
        await complete(model, parameters={"base_url": wire.url})

    assert ["sk-scripted" in request.headers["Authorization"] for request in wire.requests] == [True, False]


async def test_what_0_1_0_stored_of_a_replys_reasoning_goes_back(wire):
    block = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    call = bash(provider_specific_fields={"thought_signature": "c2ln"})
    result = {"role": "tool", "tool_call_id": "c1", "content": "ok"}
    wire.replies = [(400, error("No"), {})]

    for model, blocks in ((CLAUDE, [block]), (CLAUDE, [block, block]), (GEMINI, [])):
        reply = {"role": "assistant", "content": None, "tool_calls": [call], "thinking_blocks": blocks}
        await Caller(model).complete([*HELLO, reply, result])

    one, unordered, signed = wire.bodies
    assert [each["type"] for each in one["messages"][1]["content"]] == ["thinking", "tool_use"]
    assert [each["type"] for each in unordered["messages"][1]["content"]] == ["tool_use"]
    assert signed["contents"][1]["parts"][0]["thoughtSignature"] == "c2ln"


@pytest.mark.parametrize("model", ["litellm_proxy/x", "custom_openai/x", "together_ai/a/b", "hosted_vllm/x"])
async def test_no_usual_key_goes_to_an_address_of_the_users_own(wire, monkeypatch, model):
    monkeypatch.setenv("TOGETHERAI_API_KEY", "sk-scripted")
    wire.replies = [(400, error("No"), {})]

    await complete(model, parameters={"base_url": wire.url})

    assert "sk-scripted" not in str(wire.requests[0].headers)


async def test_a_process_that_lacks_the_key_or_the_address_sends_nothing(wire):
    keyless = await complete(parameters={"base_url": wire.url, "api_key_env": "NOT_SET_ANYWHERE"})
    elsewhere = Caller(parameters={"base_url": "http://127.0.0.1:1"})
    elsewhere.client = ModelClient("s1", {})

    assert "NOT_SET_ANYWHERE" in keyless.error and "base_url" in (await elsewhere.complete()).error
    assert wire.requests == []


async def test_an_output_limit_that_is_over_a_quota_is_left_out(wire):
    wire.replies = [(429, error("Request too large for it on tokens per min (TPM)"), {}), chat(content="Hi")]

    assert (await complete("openai/gpt-4.1")).declined == ("limit",)


MESSAGE = {"type": "message", "role": "assistant", "stop_reason": "end_turn", "usage": {"input_tokens": 9}}
SAID = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (ROUTER, chat(content="Hi")),
        (CLAUDE, MESSAGE | {"id": "m", "model": "claude", "content": [{"type": "text", "text": "Hi"}]}),
        ("openai/gpt-6.2-sol", {"id": "r", "created_at": 1, "status": "completed", "output": [SAID]}),
    ],
)
async def test_a_model_that_will_not_stream_is_asked_for_its_whole_reply(wire, model, body):
    wire.replies = [(400, error("This model doesn't support tool use in streaming mode."), {}), body]

    reply = await complete(model)

    assert (reply.text, reply.declined, bool(wire.bodies[1].get("stream"))) == ("Hi", ("stream",), False)


async def test_a_gateway_that_answers_a_stream_with_one_message_is_understood(wire):
    wire.replies = [MESSAGE | {"content": [{"type": "text", "text": "Hi"}]}]

    assert (await complete(CLAUDE)).text == "Hi"


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource"])
@pytest.mark.parametrize("model", [OPENAI, ROUTER])
async def test_an_ending_that_says_it_broke_is_no_reply(wire, model, reason):
    wire.replies = [[chunk(content="Half"), chunk(reason)]]

    assert (await complete(model)).kind == "interrupted"


@pytest.mark.parametrize(("said", "text"), [("<think>No.</think>\nYes.", "Yes."), ("\n<think>No.", "")])
async def test_reasoning_that_is_left_in_the_text_is_not_the_answer(wire, said, text):
    wire.replies = [[*(chunk(content=piece) for piece in said), chunk("stop")]]
    caller = Caller()

    assert ((await caller.complete()).text, caller.thinking) == (text, "No.")
