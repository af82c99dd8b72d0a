"""The client against servers that refuse what each provider refuses."""

import base64
import io
import logging

import pytest
from PIL import Image

from tests.services.kit.models.completing import HELLO, Caller, after, complete
from tests.support.providers import Anthropic, DeepSeek, Gemini, OpenAIChat, OpenAIResponses, OpenRouter
from tests.support.providers.gemini import NO_QUOTA
from tests.support.scripted_model import Answer, say
from wakeline.contracts.settings import Limits
from wakeline.services.kit.agents.conversation import ContextEntry, Conversation, tokens_in
from wakeline.services.kit.models.client import ModelClient

SERVERS = {
    "anthropic/claude-sonnet-5-5": Anthropic,
    "anthropic/claude-haiku-4-5": Anthropic,
    "anthropic/claude-opus-9": Anthropic,
    "openai/gpt-6.2-sol": OpenAIResponses,
    "openai/gpt-4.1": OpenAIChat,
    "openai/unlisted": OpenAIChat,
    "gemini/gemini-3.1-pro-preview": Gemini,
    "deepseek/deepseek-v4-pro": DeepSeek,
    "openrouter/anthropic/claude-sonnet-5.5": OpenRouter,
}
ONE_OF_EACH = ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "openai/gpt-4.1", "gemini/gemini-3.1-pro-preview"]
TWO_CALLS = Answer(
    text="I will look.", thinking="Hm, é.", calls=[("Bash", {"command": "ls é"}), ("Read", {"file_path": "a"})]
)


@pytest.mark.parametrize("model", SERVERS)
async def test_replies_go_back_exactly_as_they_came(serve, model):
    server = serve(SERVERS[model], TWO_CALLS, say("Done."), TWO_CALLS, say("Bye."))
    caller, messages = Caller(model), HELLO

    for _ in range(4):
        messages = after(reply := await caller.complete(messages), messages)
        assert reply.declined == () and reply.usage.input_tokens and not reply.cut_off

    assert server.refusals == server.altered == []
    assert [(call["function"]["name"]) for call in messages[1]["tool_calls"]] == ["Bash", "Read"]
    assert messages[1]["content"] == "I will look." and all(
        request.body.get("stream", True) for request in server.requests
    )
    assert sum(map(tokens_in, messages)) < 400


@pytest.mark.parametrize("model", SERVERS)
async def test_a_model_takes_over_from_any_other(serve, model):
    first = "gemini/gemini-3.1-pro-preview" if "gemini" not in model else "anthropic/claude-sonnet-5-5"
    serve(SERVERS[first], Answer(thinking="So.", calls=[("Bash", {"command": "pwd"})] * 2))
    server = serve(SERVERS[model], TWO_CALLS)
    messages = (
        Conversation.of(ContextEntry.of(1, each) for each in after(await complete(first))).for_another_model().messages
    )

    for _ in range(2):
        messages = after(await complete(model, messages), messages)

    assert server.refusals == server.altered == []


@pytest.mark.parametrize("model", SERVERS)
async def test_a_reply_is_heard_while_it_is_written(serve, model):
    serve(SERVERS[model], TWO_CALLS)
    caller = Caller(model)

    await caller.complete()

    assert "".join(piece for kind, piece in caller.heard if kind == "text") == "I will look."
    assert ("Hm, é." in caller.thinking) == (SERVERS[model] is not OpenAIChat)


@pytest.mark.parametrize(
    ("model", "role", "expected"),
    [
        ("anthropic/claude-sonnet-5-5", "coder", {"output_config": {"effort": "high"}, "max_tokens": 64_000}),
        ("anthropic/claude-sonnet-5-5", "memory", {"output_config": {"effort": "low"}}),
        ("anthropic/claude-haiku-4-5", "planner", {"thinking": {"type": "enabled", "budget_tokens": 16_384}}),
        ("openai/gpt-6.2-sol", "reviewer", {"reasoning": {"effort": "high", "summary": "auto"}, "store": False}),
        ("openai/gpt-6.2-sol", "guardian", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("openai/gpt-4.1", "coder", {"store": False, "reasoning_effort": None}),
        ("gemini/gemini-3.1-pro-preview", "reviewer", {"store": False}),
        ("openai/unlisted", "coder", {"store": None, "max_tokens": None, "reasoning_effort": None}),
        ("deepseek/deepseek-v4-pro", "coder", {"thinking": {"type": "enabled"}, "max_tokens": 64_000}),
        (
            "openrouter/anthropic/claude-sonnet-5.5",
            "coder",
            {"reasoning": {"effort": "high"}, "provider": {"data_collection": "deny"}},
        ),
        (
            "gemini/gemini-3.1-pro-preview",
            "coder",
            {
                "generationConfig": {
                    "maxOutputTokens": 64_000,
                    "thinkingConfig": {"thinkingLevel": "HIGH", "includeThoughts": True},
                }
            },
        ),
    ],
)
async def test_the_defaults_of_each_model(serve, model, role, expected):
    server = serve(SERVERS[model], say("Hi"))

    await complete(model, role=role)

    assert {name: server.requests[0].body.get(name) for name in expected} == expected


@pytest.mark.parametrize("model", ONE_OF_EACH)
async def test_parameters_give_the_address_the_key_headers_and_extras(serve, monkeypatch, model):
    server = serve(SERVERS[model], say("Hi"), key="sk-of-the-gateway")
    for name in server.environment:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GATEWAY", server.key)
    monkeypatch.setenv("TEAM", "blue")
    given = {"base_url": server.url, "api_key_env": "GATEWAY", "headers": {"X-Team": "team ${TEAM}"}}

    reply = await complete(model, parameters=given | {"max_output_tokens": 7777, "extra": {"temperature": 1}})

    request = server.requests[0]
    assert reply.text == "Hi" and request.headers["X-Team"] == "team blue" and "7777" in str(request.body)
    assert request.body.get("generationConfig", request.body)["temperature"] == 1


@pytest.mark.parametrize("model", ONE_OF_EACH)
async def test_images_reach_the_model_from_the_goal_and_from_results(serve, model):
    server = serve(SERVERS[model], TWO_CALLS)
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
    image = {"name": "a.png", "media_type": "image/png", "data": base64.b64encode(file.getvalue()).decode()}
    goal = [HELLO[0] | {"images": [image]}]

    await complete(model, after(await complete(model, goal), goal, [image]))

    assert [len(request.images) for request in server.requests] == [1, 3] and server.refusals == []


@pytest.mark.parametrize("interruption", ["stall", "cut", "end", "error"])
@pytest.mark.parametrize("model", [*ONE_OF_EACH, "deepseek/deepseek-v4-pro"])
async def test_a_reply_that_breaks_off_is_never_taken_for_whole_and_is_counted(serve, caplog, model, interruption):
    server = serve(SERVERS[model], Answer(text="One two three four " * 20, interruption=interruption))

    failure = await complete(model, limits=Limits(model_seconds=2 if interruption == "stall" else 600))

    assert (failure.kind, len(server.requests)) == ("interrupted", 1)
    assert (failure.cost_usd or failure.assumed_usd) > 0
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("model", ONE_OF_EACH)
async def test_a_refusal_is_final_and_gives_the_providers_explanation(serve, model):
    server = serve(SERVERS[model], Answer(finish_reason="content_filter", error="It looks like malware."))

    failure = await complete(model)

    assert (failure.kind, len(server.requests)) == ("refused", 1) and failure.cost_usd > 0
    assert ("malware" if "claude" in model else "") in failure.error


@pytest.mark.parametrize("finish_reason", [None, "length"])
@pytest.mark.parametrize("model", [*ONE_OF_EACH, "deepseek/deepseek-v4-pro"])
async def test_a_reply_of_reasoning_alone_is_bought_once_and_the_conversation_goes_on(serve, model, finish_reason):
    server = serve(SERVERS[model], Answer(thinking="Hm.", finish_reason=finish_reason), say("Hi"))

    empty = await complete(model)
    following = await complete(model, after(empty))

    assert empty.cost_usd > 0 and empty.cut_off == bool(finish_reason)
    assert (following.text, len(server.requests), server.refusals) == ("Hi", 2, [])


@pytest.mark.parametrize("model", SERVERS)
async def test_an_overflow_is_known_in_each_format(serve, model):
    serve(SERVERS[model], say("Hi"), context_window=10)

    assert (await complete(model)).kind == "context"


async def test_a_quota_of_nothing_is_not_waited_for(serve):
    server = serve(Gemini, NO_QUOTA)

    assert ((await complete("gemini/gemini-3.1-pro-preview")).kind, len(server.requests)) == ("setup", 1)


async def test_a_default_that_is_refused_is_left_out_from_then_on(serve):
    server = serve(OpenAIResponses, say("Hi"), verified=False)
    caller = Caller("openai/gpt-6.2-sol")

    replies = [await caller.complete(), await caller.complete()]

    assert [reply.declined for reply in replies] == [("summary",)] * 2 and len(server.refusals) == 1


async def test_what_the_user_has_set_is_never_left_out(serve):
    server = serve(OpenAIChat, say("Hi"))

    failure = await complete("openai/gpt-6.2-sol", parameters={"api": "chat", "effort": "high"})

    assert failure.kind == "setup" and "reasoning_effort" in failure.error and len(server.requests) == 1


@pytest.mark.parametrize(
    "model", ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "gemini/gemini-3.1-pro-preview"]
)
async def test_reasoning_that_the_provider_no_longer_takes_does_not_strand_a_conversation(serve, model):
    serve(SERVERS[model], TWO_CALLS)
    messages = after(await complete(model))
    serve(SERVERS[model], say("Hi"))  # As another account, which did not sign it.

    assert after(await complete(model, messages))[1]["content"] == "Hi"


async def test_claude_reads_its_cache_and_a_long_one_is_priced_as_such(serve):
    server = serve(Anthropic, TWO_CALLS)
    caller, messages = Caller("anthropic/claude-sonnet-5-5"), [{"role": "user", "content": "word " * 4000}]

    first = await caller.complete(messages, cache="long")
    second = await caller.complete(after(first, messages), cache="long")

    assert server.requests[0].body["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert second.usage.cache_read_tokens == first.usage.cache_write_tokens == first.usage.input_tokens
    assert first.cost_usd == pytest.approx((first.usage.input_tokens * 4 + first.usage.output_tokens * 10) / 1e6)


@pytest.mark.parametrize(("role", "marks"), [("reviewer", True), ("guardian", False), ("memory", False)])
async def test_a_request_that_is_never_repeated_is_not_written_to_the_cache(serve, role, marks):
    server = serve(Anthropic, say("Hi"))

    await complete("anthropic/claude-sonnet-5-5", role=role)

    assert ("cache_control" in str(server.requests[0].body)) == marks


@pytest.mark.parametrize(("role", "count"), [("coder", 2), ("reviewer", 1)])
async def test_a_conversation_keeps_its_cache_key_in_any_session_and_reviews_share_one(serve, role, count):
    server = serve(OpenAIResponses, say("Hi"))

    reply = await complete("openai/gpt-6.2-sol", role=role)
    follow_up = Caller("openai/gpt-6.2-sol", role=role)
    follow_up.client = ModelClient("another", {})
    await follow_up.complete(after(reply))
    await complete("openai/gpt-6.2-sol", [{"role": "user", "content": "Another task"}], role=role)

    first, later, other = (each.body["prompt_cache_key"] for each in server.requests)
    assert first == later and len({first, other}) == count


async def test_the_cost_that_a_provider_reports_is_the_cost(serve):
    serve(OpenRouter, say("Hi"), cost=0.125)

    replies = [await complete(model) for model in ("openrouter/new/model", "openrouter/openai/gpt-6.2-sol")]

    assert [(reply.cost_usd, reply.assumed_usd) for reply in replies] == [(0.125, 0)] * 2


async def test_a_reasoning_model_works_on_chat_completions_without_reasoning(serve):
    server = serve(OpenAIChat, say("Hi"))

    reply = await complete("openai/gpt-6-luna", parameters={"api": "chat"})

    assert (reply.text, server.requests[-1].body["reasoning_effort"]) == ("Hi", "none")
