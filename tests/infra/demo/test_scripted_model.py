import httpx
import pytest

from wakeline.launcher.demo.scripted_model import Answer, ScriptedModel, call, say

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
