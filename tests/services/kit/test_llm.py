from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from wakeline.contracts.agent import ModelFailed, ModelRequested
from wakeline.contracts.settings import Limits, Models, Price, Settings
from wakeline.launcher.demo.scripted_model import Answer, ScriptedModel, call, say
from wakeline.services.kit import llm
from wakeline.services.kit.conversation import reply_entry, result_entry
from wakeline.services.kit.loop import _prompt_caching
from wakeline.services.kit.schemas import tool_schemas

HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
CACHED = {"prompt_tokens": 1_000_000, "completion_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900_000}}


@pytest.fixture
def model(monkeypatch):
    with ScriptedModel(lambda _: model.answers.pop(0)) as model:
        monkeypatch.setenv("OPENAI_API_BASE", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
        yield model


async def complete(name="openai/a", messages=HELLO, **settings):
    hashes = dict.fromkeys(("system", "tools", "messages"), "0" * 64)
    request = ModelRequested(
        agent_id="a", task_id="T1", step=1, role="coder", model=name, parameters=_prompt_caching(name), **hashes
    )
    return await llm.complete(
        "s1", request, messages, tool_schemas(["Bash"]), Settings(models=Models(default=name), **settings)
    )


async def test_passing_faults_are_retried_and_retry_after_is_obeyed(model, monkeypatch):
    waits = []
    wait = llm._wait
    monkeypatch.setattr(llm, "_wait", lambda state: waits.append(wait(state)) or 0)
    model.answers = [
        Answer(status=429, headers={"Retry-After": "47"}),
        Answer(status=502),
        Answer(drop=True),
        say("Hi"),
    ]

    reply = await complete()

    assert (reply.text, len(model.requests)) == ("Hi", 4)
    assert waits[0] == 47 and 0 < waits[1] < waits[2] < 47
    assert (model.requests[0].session, model.requests[0].role, model.requests[0].task) == ("s1", "coder", "T1")


async def test_a_wait_past_the_limit_is_an_outage_at_once(model):
    model.answers = [Answer(status=429, headers={"Retry-After": "3600"})]

    assert (await complete(limits=Limits(outage_seconds=300))).kind == "outage"


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (401, "Incorrect API key", "setup"),
        (404, "The model does not exist", "setup"),
        (400, "Your credit balance is too low", "setup"),
        (400, "This model's maximum context length is 8192 tokens", "context"),
        (400, "That is not a valid model ID", "setup"),
        (400, "Failed to call a function. See failed_generation", "garbled"),
    ],
)
async def test_a_lasting_fault_is_not_retried(model, status, error, kind):
    model.answers = [Answer(status=status, error=error)]

    failure = await complete()

    assert isinstance(failure, ModelFailed)
    assert (failure.kind, len(model.requests)) == (kind, 1)


async def test_each_token_is_priced_once(model):
    model.answers = [Answer(text="Hi", usage=CACHED)] * 3

    own = await complete(prices={"openai/a": Price(input=1, output=4, cache_read=0.1)})
    listed = await complete("openai/gpt-4o-mini")
    unknown = await complete()

    assert own.cost_usd == pytest.approx(0.1 + 0.09 + 0.004)
    assert listed.cost_usd == pytest.approx(0.1 * 0.15 + 0.9 * 0.075 + 0.001 * 0.6)
    assert unknown.cost_usd is None


async def test_reasoning_goes_back_unchanged(model):
    model.answers = [
        Answer(calls=call("Bash", command="ls").calls, message_fields={"reasoning_content": "Hm."}),
        say(""),
    ]

    reply = await complete()
    await complete(messages=[*HELLO, reply_entry(reply).message, result_entry(1, reply.tool_calls[0], "ok").message])

    assert model.requests[1].messages[2]["reasoning_content"] == "Hm."


async def test_text_that_cannot_be_stored_is_mended(model):
    model.answers = [say("half \ud83d pair"), say("x" * 500_000)]

    broken, huge = await complete(), await complete()

    assert broken.text == "half ? pair"
    assert huge.cut_off and len(huge.text) < 10_000


async def test_claude_gets_cache_marks_and_its_signed_thinking_back(monkeypatch, anthropic):
    monkeypatch.setenv("ANTHROPIC_API_BASE", anthropic.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-scripted")
    name = "anthropic/claude-sonnet-4-5"

    reply = await complete(name, prices={name: Price(input=1, output=1, cache_read=0.1, cache_write=2)})
    await complete(name, [*HELLO, reply_entry(reply).message, result_entry(1, reply.tool_calls[0], "ok").message])

    sent = anthropic.bodies[1]
    assert sent["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" in str(sent["messages"][-1])
    assert sent["messages"][1]["content"][0] == THINKING
    assert reply.cost_usd == pytest.approx((10 + 5 + 0.1 * 1000 + 2 * 100) / 1e6)


THINKING = {"type": "thinking", "thinking": "Let me look.", "signature": "c2lnbmVk"}


@pytest.fixture
async def anthropic():
    async def messages(request):
        server.bodies.append(await request.json())
        usage = {
            "input_tokens": 10,
            "output_tokens": 5,
            "cache_read_input_tokens": 1000,
            "cache_creation_input_tokens": 100,
        }
        content = [THINKING, {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}}]
        reply = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "stop_reason": "tool_use"}
        return web.json_response({**reply, "content": content, "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/messages", messages)
    async with Server(app) as running:
        server = SimpleNamespace(url=str(running.make_url("")), bodies=[])
        yield server


def test_a_missing_key_or_provider_is_named(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)

    assert "ANTHROPIC_API_KEY" in llm.model_problem("anthropic/claude-sonnet-4-5")
    assert "PROVIDER/NAME" in llm.model_problem("mystery")
    assert llm.model_problem("ollama_chat/small") is None
