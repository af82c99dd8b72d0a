from dataclasses import replace

import openai
import pytest

from tests.infra.providers.clients import CLIENTS, TWO_CALLS, client_of, events_of
from tests.support.providers import Anthropic, DeepSeek, Gemini, OpenAIChat, OpenAIResponses, OpenRouter
from tests.support.providers.anthropic_rules import BINDING_BETA
from tests.support.providers.gemini import NO_QUOTA, SIGNATURE_LENGTH
from tests.support.scripted_model import Answer, say

every_server = pytest.mark.parametrize("kind", CLIENTS)


@every_server
def test_one_script_runs_in_every_format_and_a_correct_client_is_never_refused(kind):
    with kind(lambda asked: say("Done.") if asked.turn == 2 else TWO_CALLS) as server:
        client = client_of(server)
        for _ in range(4):
            client.step()
    assert server.refusals == server.altered == []
    assert [(asked.turn, asked.last) for asked in server.requests[:3]] == [(0, "Go"), (1, "Read."), (2, "Read.")]
    asked = server.requests[1]
    assert (asked.model, asked.tools) == (client.model, ("Read",))
    assert [message["role"] for message in asked.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert [call["function"]["arguments"] for call in asked.messages[2]["tool_calls"]] == [
        '{"path": "a"}',
        '{"path": "b"}',
    ]


@every_server
def test_a_wrong_key_a_retired_model_and_a_long_prompt_never_reach_the_script(kind):
    with kind(lambda _: pytest.fail("It was asked."), context_window=1000) as server:
        stranger = client_of(server)
        stranger.headers = stranger.key_headers("wrong")
        assert stranger.post().status_code == (400 if kind is Gemini else 401)
        stranger.headers = {}
        assert stranger.post().status_code == (403 if kind is Gemini else 401)
        assert client_of(server, min(kind.retired)).post().status_code == 404
        overflow = client_of(server).post()
    if kind is OpenAIResponses:
        assert events_of(overflow)[-1]["response"]["error"]["code"] == "context_length_exceeded"
    else:
        assert (overflow.status_code, "1000" in overflow.text) == (400, True)
    assert len(server.refusals) == 4


@every_server
@pytest.mark.parametrize("interruption", ["end", "error"])
def test_an_interrupted_stream_holds_half_of_the_text(kind, interruption):
    with kind(lambda _: Answer("left,right", interruption=interruption, error="Overloaded")) as server:
        sent = client_of(server).post().text
    assert ("left," in sent, "right" in sent, "Overloaded" in sent) == (True, False, interruption == "error")


@every_server
def test_a_declined_conversation_stays_declined(kind):
    answers = iter([TWO_CALLS, Answer(finish_reason="content_filter"), say("Hello.")])
    with kind(lambda _: next(answers)) as server:
        client = client_of(server)
        client.step()
        word = {Anthropic: '"refusal"', Gemini: "PROHIBITED_CONTENT"}.get(kind, "content_filter")
        assert [word in client.post().text for _ in range(2)] == [True, True]
        assert word not in client_of(server).post().text
    assert len(server.refusals) == 1


def test_claude_interleaves_its_thinking_and_counts_the_cache_at_the_start():
    with Anthropic(lambda _: TWO_CALLS) as server:
        client = client_of(server)
        first, second = (client.step()[0]["message"]["usage"] for _ in range(2))
    kinds = [block["type"] for block in client.body["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "tool_use", "thinking", "redacted_thinking", "tool_use"]
    assert first["cache_creation"]["ephemeral_1h_input_tokens"] == second["cache_read_input_tokens"] > 1250
    assert first["input_tokens"] < second["input_tokens"] < 200


def test_claude_drops_stale_thinking_when_asked_and_reads_what_it_thinks_afterwards():
    with Anthropic(lambda _: TWO_CALLS) as server:
        client = client_of(server)
        client.step()
        client.body["messages"][0]["content"] = "A summary"
        client.body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        client.headers["anthropic-beta"] = BINDING_BETA
        client.step()
        dropped = client.step()[0]["message"]["input_transformations"]
    assert [block["path"] for block in dropped] == [f"messages.1.content.{at}" for at in (0, 3, 4)]


def test_claude_refuses_a_gap_in_its_thinking_but_drops_another_models_without_a_word():
    with Anthropic(lambda _: TWO_CALLS) as server:
        client = client_of(server)
        client.step()
        client.step()
        del client.body["messages"][1]["content"][3]
        assert "bound to a different conversation" in client.post().text
        client.body["model"] = "claude-opus-5-5"
        client.step()
    assert {block["reason"] for block in server.dropped} == {"model_binding_mismatch"}


def sdk(server):
    return openai.OpenAI(base_url=server.url, api_key=server.key, max_retries=0, _strict_response_validation=True)


def test_openais_sdk_reads_a_response_whose_optional_arguments_are_filled_unless_strict_is_off():
    with OpenAIResponses(lambda _: TWO_CALLS) as server:
        body = client_of(server).body
        del body["stream"], body["tools"][0]["strict"]
        with sdk(server).responses.stream(**body) as stream:
            response = stream.get_final_response()
    reasoning, message, call, *_ = response.output
    assert (reasoning.summary[0].text, message.phase) == ("Two files.", "commentary")
    assert call.arguments == '{"path": "a", "limit": 0}'
    assert response.usage.input_tokens_details.cache_write_tokens == response.usage.input_tokens
    assert response.usage.output_tokens > response.usage.output_tokens_details.reasoning_tokens > 0


def test_an_unverified_organisation_gets_no_summary():
    with OpenAIResponses(lambda _: TWO_CALLS, verified=False) as server:
        client = client_of(server)
        assert client.post().json()["error"]["param"] == "reasoning.summary"
        del client.body["reasoning"]["summary"]
        assert client.post().status_code == 200


@pytest.mark.parametrize("kind", [OpenAIChat, DeepSeek, OpenRouter])
def test_openais_sdk_reads_a_chat_stream_with_its_cached_tokens(kind):
    with kind(lambda _: TWO_CALLS) as server:
        first, second = ([*sdk(server).chat.completions.create(**client_of(server).body)][-1].usage for _ in range(2))
    assert (first.prompt_tokens_details.cached_tokens, second.prompt_tokens_details.cached_tokens) == (
        0,
        first.prompt_tokens,
    )
    assert getattr(first, "cost", None) == (server.cost if kind is OpenRouter else None)


def test_deepseek_takes_back_the_empty_reasoning_that_it_gave():
    with DeepSeek(lambda _: replace(TWO_CALLS, thinking="")) as server:
        client = client_of(server)
        client.step()
        client.step()
    assert server.requests[-1].body["messages"][2]["reasoning_content"] == ""


def test_geminis_signatures_are_long_and_are_not_context():
    answers = iter([say("Done."), say("Done."), NO_QUOTA])
    with Gemini(lambda _: next(answers), context_window=1400) as server:
        client = client_of(server)
        client.step()
        client.step()
        quota = client.post().json()["error"]
    last = client.body["contents"][1]["parts"][-1]
    assert (last["text"], len(last["thoughtSignature"])) == ("", SIGNATURE_LENGTH)
    assert (quota["status"], "limit: 0" in quota["message"]) == ("RESOURCE_EXHAUSTED", True)
