import threading

import httpx
import openai
import pytest

from tests.support.scripted_model import Answer, ScriptedModel, call, say

MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "first"}]},
    {"role": "assistant", "content": None},
    {"role": "tool", "content": "second"},
]


def ask(model):
    body = {"model": "a", "messages": MESSAGES, "tools": [{"function": {"name": "Read"}}]}
    return httpx.post(f"{model.url}/chat/completions", json=body, headers={"x-wakeline-role": "coder"}, trust_env=False)


def test_the_script_sees_the_request_and_its_call_comes_back_as_a_completion():
    with ScriptedModel(lambda asked: call("Read", file_path=asked.last)) as model:
        reply = ask(model).json()
    (asked,) = model.requests
    assert (asked.role, asked.task, asked.turn, asked.tools) == ("coder", None, 1, ("Read",))
    assert asked.text.split() == ["first", "second"]
    (made,) = reply["choices"][0]["message"]["tool_calls"]
    assert made["function"] == {"name": "Read", "arguments": '{"file_path": "second"}'}
    assert reply["usage"]["total_tokens"] > 0


def test_a_script_can_refuse_drop_the_connection_and_recover():
    answers = iter([Answer(status=429, headers={"Retry-After": "2"}, error="slow"), Answer(drop=True), say("hello")])
    with ScriptedModel(lambda asked: next(answers)) as model:
        refused = ask(model)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")
        assert refused.json()["error"]["message"] == "slow"
        with pytest.raises(httpx.RemoteProtocolError):
            ask(model)
        assert ask(model).json()["choices"][0]["message"]["content"] == "hello"


def test_a_fault_in_the_script_is_raised_when_the_model_closes():
    with pytest.raises(KeyError, match="missing"), ScriptedModel(lambda asked: asked.body["missing"]) as model:
        ask(model)


def stream(model, **more):
    client = openai.OpenAI(base_url=model.url, api_key="key", max_retries=0)
    return client.chat.completions.create(model="a", messages=MESSAGES, stream=True, **more)


@pytest.mark.parametrize("include_usage", [True, False])
def test_a_stream_carries_thinking_text_and_calls_in_pieces(include_usage):
    answer = Answer("Looking.", [("Read", {"file_path": "a"}), ("Bash", "{broken")], thinking="Hm.")
    with ScriptedModel(lambda _: answer) as model:
        chunks = list(stream(model, stream_options={"include_usage": include_usage}))
    choices = [choice for chunk in chunks for choice in chunk.choices]
    calls = [made for choice in choices for made in choice.delta.tool_calls or ()]
    assert "".join(getattr(choice.delta, "reasoning_content", "") for choice in choices) == "Hm."
    assert [choice.delta.content for choice in choices if choice.delta.content] == ["Look", "ing."]
    assert [made.function.name for made in calls if made.id] == ["Read", "Bash"]
    assert [made.function.arguments for made in calls if made.index == 1] == ["", "{bro", "ken"]
    assert choices[-1].finish_reason == "tool_calls"
    assert any(chunk.usage for chunk in chunks) == include_usage


def test_a_held_stream_shows_its_first_half_before_it_goes_on():
    hold = threading.Event()
    with ScriptedModel(lambda _: Answer("abcd", hold=hold)) as model:
        pieces = filter(None, (chunk.choices[0].delta.content for chunk in stream(model)))
        assert next(pieces) == "ab"
        hold.set()
        assert list(pieces) == ["cd"]


@pytest.mark.parametrize(
    ("interruption", "ending"),
    [("stall", "ReadTimeout"), ("cut", "RemoteProtocolError"), ("end", '"ab"'), ("error", "Overloaded")],
)
def test_a_stream_can_be_interrupted_midway(interruption, ending):
    body, lines = {"model": "a", "messages": MESSAGES, "stream": True}, []
    with ScriptedModel(lambda _: Answer("abcd", interruption=interruption, error="Overloaded")) as model:
        url, patience = f"{model.url}/chat/completions", 1 if interruption == "stall" else None
        try:
            with httpx.stream("POST", url, json=body, timeout=patience, trust_env=False) as reply:
                lines.extend(filter(None, reply.iter_lines()))
        except httpx.TransportError as fault:
            lines.append(repr(fault))
    assert '"ab"' in lines[1]
    assert ending in lines[-1]
