"""The model proxy between a client and the strict providers."""

import asyncio
import gzip
import json
import os
import re
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import httpx2
import pytest
from starlette.routing import Mount, Router

from tests.support.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from tests.support.providers.provider import KEY, REASONING_TOKENS
from tests.support.scripted_model import Answer, Reply, ScriptedModel, call, say
from wakeline.contracts.agent import AgentStarted, ModelFailed, ModelReplied, Usage
from wakeline.contracts.base import Refused
from wakeline.contracts.model.spend import Meter
from wakeline.contracts.outside import MODEL_PATH, OutsideAgent
from wakeline.contracts.settings import Limits, Models, Price, Settings
from wakeline.event_store.secrets import Secrets
from wakeline.services.coder.outside.proxy import exchange, model_proxy
from wakeline.services.coder.outside.proxy.model_proxy import CALLS_AT_ONCE, ModelProxy
from wakeline.services.kit.models.parameters import ModelParameters
from wakeline.services.kit.service import Context

CLAUDE, GPT, GEMINI = "anthropic/claude-opus-5-5", "openai/gpt-5.4", "gemini/gemini-3.1-pro-preview"
MODELS = {Anthropic: CLAUDE, OpenAIResponses: GPT, OpenAIChat: GPT, Gemini: GEMINI}
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
COUNTED = Answer(text="Hello there, all of you", usage={"prompt_tokens": 1000, "completion_tokens": 100})


def request_for(kind, *, stream=True, text="Hi", **more):
    name, said = MODELS[kind].partition("/")[2], [{"role": "user", "content": text}]
    if kind is Gemini:
        method = "streamGenerateContent?alt=sse&key=dummy" if stream else "generateContent"
        return f"/v1beta/models/{name}:{method}", {"contents": [{"role": "user", "parts": [{"text": text}]}], **more}
    path, body = {
        Anthropic: ("/v1/messages?beta=true", {"messages": said, "max_tokens": 999}),
        OpenAIResponses: ("/v1/responses", {"input": said}),
        OpenAIChat: ("/v1/chat/completions", {"messages": said}),
    }[kind]
    return path, {"model": name, "stream": stream, **body, **more}


class Proxied:
    def __init__(self, kind, server, *, parameters=None, side_models=(), model=None, **settings):
        self.kind, self.server, self.events, self.is_open = kind, server, [], True
        model = model or MODELS[kind]
        settings.setdefault("prices", {each: Price(input=1, output=10) for each in (model, *side_models)})
        session = SimpleNamespace(settings=Settings(models=Models(default=model), **settings), meter=Meter())
        state = SimpleNamespace(session=session, agents={"a": SimpleNamespace(lost_calls=0)})
        context = Context("s1", SimpleNamespace(secrets=Secrets()), lambda: state, self.record, None, parameters or {})
        start = AgentStarted.model_construct(agent_id="a", task_id="T1", role="coder", model=model, outside="x")
        agent = OutsideAgent(command=("x",), provider=model.partition("/")[0], side_models=side_models)
        self.proxy = ModelProxy(context, start, agent, os.environ, self.admit)
        self.received = b""
        self.arrived = asyncio.Event()
        self.client = httpx2.AsyncClient(transport=httpx2.ASGITransport(self.app), base_url=f"http://a{MODEL_PATH}")

    async def app(self, scope, receive, send):
        async def watched(message):
            self.received += message.get("body", b"")
            self.arrived.set()
            await send(message)

        await Router([Mount(MODEL_PATH, self.proxy.app)])(scope, receive, watched)

    async def record(self, events):
        self.received_before_charge = self.received
        await asyncio.sleep(0)
        self.events += events

    @asynccontextmanager
    async def admit(self):
        if not self.is_open:
            raise Refused("closed", "The turn is over.")
        yield len(self.events) + 1

    async def ask(self, headers=None, **given):
        path, body = request_for(self.kind, **given)
        return await self.client.post(path, json=body, headers=headers)


@pytest.fixture
async def proxied(monkeypatch):
    def start(kind, *answers, server=None, **options):
        left = list(answers)
        server = stack.enter_context(server or kind(lambda _: left.pop(0) if len(left) > 1 else left[0]))
        for name in ("OPENAI_BASE_URL", "GOOGLE_API_KEY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(f"{kind.variables}_API_BASE", server.url)
        monkeypatch.setenv(f"{kind.variables}_API_KEY", KEY)
        made = Proxied(kind, server, **options)
        stack.push_async_callback(made.proxy.aclose)
        return made

    async with AsyncExitStack() as stack:
        yield start


def giving(body, content_type="application/json", **answer):
    server = ScriptedModel(None)
    server._server.reply = lambda *_: Reply(Answer(**answer), body, content_type=content_type)
    return server


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", MODELS)
async def test_a_call_gets_the_key_and_is_charged_once_before_its_reply_ends(proxied, kind, stream):
    it = proxied(kind, COUNTED)
    own = {"authorization": "Bearer its-own", "x-api-key": "its-own", "cookie": "its-own", "x-wakeline-task": "its-own"}
    reply = await it.ask(own | {"anthropic-beta": "oauth-2025-04-20, effort-2025-11-24"}, stream=stream, text=TOKEN)

    assert reply.status_code == 200 and "of you" in reply.text, reply.text
    ((event,), (sent,)) = it.events, it.server.requests
    assert isinstance(event, ModelReplied) and it.proxy.failure is None
    assert (event.usage, event.cost_usd) == (Usage(input_tokens=1000, output_tokens=100), 0.002)
    assert len(it.received_before_charge) < len(it.received) and bool(it.received_before_charge) == stream
    assert (sent.session, sent.role, sent.task) == ("s1", "coder", "T1")
    assert sent.headers["anthropic-beta"] == ("effort-2025-11-24" if kind is Anthropic else None)
    assert not [each for each in ("its-own", "dummy", TOKEN) if each in f"{sent.headers}{sent.path}{sent.body}"]
    assert sent.body.get("store") is (None if kind is Anthropic else False)


async def test_masking_keeps_signatures_and_the_cache_and_the_listed_price_is_used(proxied):
    it = proxied(Anthropic, replace(call("Write", content=TOKEN), thinking=f"Use {TOKEN}"), say("Done"), prices={})
    said = [{"role": "user", "content": f"token = {TOKEN}\n" + "Much to read. " * 400}]
    options = {"stream": False, "cache_control": {"type": "ephemeral"}}
    options["thinking"] = {"type": "adaptive", "display": "summarized"}
    content = (await it.ask(messages=said, **options)).json()["content"]
    result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": f"Wrote {TOKEN}"}
    said += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    await it.ask(messages=said, **options)

    assert it.server.refusals == it.server.altered == it.server.dropped == []
    assert TOKEN not in it.server.requests[-1].text
    first, second = it.events
    assert second.usage.cache_read_tokens == first.usage.cache_write_tokens > 1000
    assert first.usage.output_tokens > REASONING_TOKENS and 0 < second.cost_usd < first.cost_usd


@pytest.mark.parametrize("interruption", ["cut", "end", "error"])
@pytest.mark.parametrize("kind", MODELS)
async def test_a_stream_that_breaks_is_charged_and_ends_in_an_error(proxied, kind, interruption):
    it = proxied(kind, replace(COUNTED, interruption=interruption), COUNTED)
    assert '"error"' in (await it.ask()).text
    (event,) = it.events
    assert (event.kind, it.proxy.failure.kind) == ("interrupted", "outage")
    assert (event.cost_usd or 0) + event.assumed_usd > 0
    await it.ask()
    assert it.proxy.failure is None


async def test_cutting_off_charges_the_calls_in_flight_and_makes_no_other(proxied):
    it = proxied(Anthropic, replace(COUNTED, interruption="stall"))
    asked = [asyncio.create_task(it.ask()) for _ in range(CALLS_AT_ONCE + 2)]
    while it.received.count(b"text_delta") < CALLS_AT_ONCE:
        await it.arrived.wait()
        it.arrived.clear()
    await it.proxy.cut_off()

    assert [event.usage.input_tokens for event in it.events] == [1000] * CALLS_AT_ONCE
    assert sorted(reply.status_code for reply in await asyncio.gather(*asked)) == [200] * CALLS_AT_ONCE + [402] * 2
    assert len(it.server.requests) == CALLS_AT_ONCE and it.proxy.failure is None


@pytest.mark.parametrize("limit", [{"budget_usd": 0.005}, {"limits": Limits(steps_per_task=1)}])
async def test_a_call_waits_for_one_that_could_use_up_a_limit(proxied, limit):
    it = proxied(Anthropic, COUNTED, **limit)
    assert [reply.status_code for reply in await asyncio.gather(it.ask(), it.ask(), it.ask())] == [200] * 3
    assert [event.step for event in it.events] == [1, 2, 3]  # Each was admitted after the last one's charge.


@pytest.mark.parametrize("kind", MODELS)
async def test_the_users_limit_on_a_reply_holds(proxied, kind):
    it = proxied(kind, COUNTED, parameters={MODELS[kind]: ModelParameters(max_output_tokens=777)})
    assert (await it.ask()).status_code == 200
    assert re.search(r'[tT]okens": 777', json.dumps(it.server.requests[0].body))


async def test_a_call_whose_client_leaves_is_ended_and_charged(proxied):
    reached, loop, released = asyncio.Event(), asyncio.get_running_loop(), threading.Event()
    server = Anthropic(lambda _: (loop.call_soon_threadsafe(reached.set), released.wait(), COUNTED)[-1])
    it = proxied(Anthropic, server=server)
    messages = [{"type": "http.request", "body": json.dumps(request_for(Anthropic, text="word " * 800)[1]).encode()}]

    async def receive():
        return messages.pop() if messages else await reached.wait() and {"type": "http.disconnect"}

    scope = {"type": "http", "method": "POST", "path": "/model/v1/messages", "headers": [], "query_string": b""}
    await it.proxy.app(scope, receive, lambda _: asyncio.sleep(0))
    released.set()
    assert [event.assumed_usd for event in it.events] == [pytest.approx(0.001, rel=0.1)]


async def test_a_reply_that_breaks_off_is_assumed_to_have_reasoned_until_then(proxied, monkeypatch):
    monkeypatch.setattr(model_proxy, "time", SimpleNamespace(monotonic=iter([0, 100]).__next__))
    it = proxied(Anthropic, replace(COUNTED, interruption="cut"))
    await it.ask()
    (event,) = it.events
    assert event.usage.output_tokens < 10 and event.cost_usd + event.assumed_usd == pytest.approx(0.001 + 0.05)


async def test_a_silent_provider_is_cut(proxied):
    it = proxied(OpenAIChat, Answer(trickle=True), limits=Limits.model_construct(model_seconds=0.05))
    assert (await it.ask()).status_code == 502
    assert "limits.model_seconds" in it.proxy.failure.error and it.events[0].assumed_usd > 0


async def test_a_reply_with_no_count_and_no_price_still_counts_against_the_limits(proxied):
    whole = {"choices": [{"message": {"content": "word " * 800}, "finish_reason": "stop"}], "usage": None}
    server = giving(gzip.compress(json.dumps(whole).encode()), headers={"Content-Encoding": "gzip"})
    it = proxied(OpenAIChat, server=server, model="openai/unlisted", prices={})
    assert (await it.ask(model="unlisted")).json() == whole
    assert [(event.cost_usd, event.assumed_usd) for event in it.events] == [(None, pytest.approx(0.1, rel=0.1))]


async def test_the_servers_own_compaction_is_counted(proxied):
    counts = {"input_tokens": 10, "output_tokens": 1}
    rounds = [{"type": "compaction", "input_tokens": 500, "output_tokens": 50}, {"type": "message", **counts}]
    whole = {"type": "message", "content": [], "usage": counts | {"iterations": rounds}}
    it = proxied(Anthropic, server=giving(json.dumps(whole).encode()))
    await it.ask(stream=False)
    assert it.events[0].usage == Usage(input_tokens=510, output_tokens=51)


@pytest.mark.parametrize(
    ("answer", "status", "kind"),
    [
        (Answer(status=401, error=f"Bad key {KEY}, which ends in {KEY[-4:]}"), 402, "setup"),
        (Answer(status=400, error=f"prompt is too long for {KEY}"), 400, "context"),
        (Answer(status=429, headers={"retry-after": "7", "x-echo": KEY}), 429, "outage"),
        (Answer(status=307, headers={"location": "/elsewhere"}), 402, "setup"),
        (Answer(drop=True), 502, "outage"),
        (Answer(text="Hi", interruption="error", error=f"Busy: {KEY}"), 200, "outage"),
        (Answer(finish_reason="content_filter"), 200, "refused"),
    ],
)
async def test_a_failure_has_its_kind_and_never_shows_the_key(proxied, answer, status, kind):
    it = proxied(Anthropic, answer)
    reply = await it.ask()
    assert (reply.status_code, it.proxy.failure.kind, len(it.server.requests)) == (status, kind, 1)
    assert reply.headers.get("retry-after") == answer.headers.get("retry-after")
    assert KEY[-4:] not in f"{reply.text}{dict(reply.headers)}" and KEY not in f"{it.events}{it.proxy.failure}"
    assert [(type(event), event.usage is not None) for event in it.events] == [(ModelFailed, status == 200)]
    assert (it.events[0].kind, it.events[0].outside_kind) == ("interrupted", kind)


async def test_a_server_that_lacks_the_agents_api_is_named_and_no_setting_is_advised(proxied):
    it = proxied(OpenAIResponses, Answer(status=404, error="Not found"))
    await it.ask()
    assert it.proxy.failure.error.endswith("/responses, this agent cannot use it.")
    assert "api =" not in it.proxy.failure.error


async def test_what_is_not_admitted_never_reaches_the_provider(proxied, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_BODY_BYTES", 5000)
    it, zipped = proxied(Anthropic, COUNTED), {"content-encoding": "gzip"}
    replies = [
        await it.client.get("/v1/models"),
        await it.client.post("/v1/messages/batches", json={}),
        await it.client.post("/v1/messages", content=b"[" * 4000),
        await it.ask(model="claude-fable-5"),
        await it.ask(tools=[{"type": "web_search_20250305", "name": "web_search"}]),
        await it.ask(text="x" * 5000),
        await it.client.post("/v1/messages", content=gzip.compress(b" " * 5001), headers=zipped),
        await it.client.post("/v1/messages/count_tokens", json=request_for(Anthropic)[1]),
    ]
    it.is_open = False
    replies.append(await it.ask())
    assert [reply.status_code for reply in replies] == [404, 404, 400, 400, 400, 413, 413, 200, 402]
    assert it.server.requests == it.events == []


async def test_another_model_is_a_failure_only_for_an_agent_that_never_asks_for_its_own(proxied):
    it = proxied(OpenAIResponses, COUNTED)
    await it.ask(model="other")
    assert "admits only gpt-5.4, and not 'other'" in it.proxy.failure.error
    await it.ask()
    await it.ask(model="other")
    assert it.proxy.failure is None


async def test_a_side_model_goes_through_the_main_models_gateway(proxied, monkeypatch):
    gateway, side = Anthropic(lambda _: COUNTED, key="gateway-" + KEY[::-1]), "anthropic/claude-haiku-5"
    monkeypatch.setenv("GATEWAY_KEY", gateway.key)
    parameters = {CLAUDE: ModelParameters(base_url=gateway.url, api_key_env="GATEWAY_KEY", headers={"X-Team": "t"})}
    it = proxied(Anthropic, COUNTED, parameters=parameters, side_models=(side,))
    with gateway:
        assert (await it.ask(model="claude-haiku-5")).status_code == 200
    assert (it.server.requests, gateway.requests[0].headers["x-team"], it.events[0].model) == ([], "t", side)


async def test_a_subscriptions_token_is_not_passed_on(proxied, monkeypatch):
    it = proxied(Anthropic, COUNTED)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-" + "oat01-dummy")
    assert "subscription" in (await it.ask()).text
    assert it.server.requests == [] and it.proxy.failure.kind == "setup"
