"""A request that goes straight to its server is the one that litellm would have sent."""

import asyncio
import json
import ssl
import subprocess
import sys

import pytest

from tests.services.kit.models.completing import HELLO, Caller
from wakeline.services.kit.models.apis import direct
from wakeline.services.kit.models.apis.streams import server_sent, without_nulls
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.parameters import ModelParameters

CALL = {"id": "call_1", "type": "function", "function": {"name": "Bash", "arguments": '{"command": "ls é"}'}}
MESSAGES = [
    *HELLO,
    {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "ok"},
]
OF_THE_HTTP_CLIENT = ("accept", "connection", "content-length", "user-agent", "x-stainless", "http-referer", "x-title")
DIRECT = ["anthropic/claude-sonnet-5-5", "anthropic/claude-haiku-4-5", "openai/gpt-6.2-sol", "openai/org/unlisted"]
DIRECT += ["gemini/gemini-3.1-pro-preview", "gemini/gemini-2.5-flash", "openrouter/openai/gpt-6.2-sol"]
DIRECT += ["openrouter/anthropic/claude-sonnet-5.5", "openrouter/deepseek/unlisted"]


def sent(wire):
    request = wire.requests[-1]
    headers = {name.lower(): value for name, value in request.headers.items()}
    kept = {name: value for name, value in headers.items() if not name.startswith(OF_THE_HTTP_CLIENT)}
    return request.path_qs, kept, without_nulls(wire.bodies[-1])


@pytest.mark.parametrize("model", DIRECT)
@pytest.mark.parametrize(
    "parameters",
    [{}, {"effort": "low", "cache": "long", "max_output_tokens": 5000}, {"stream": False, "headers": {"X-Team": "a"}}],
    ids=["defaults", "chosen", "unstreamed"],
)
async def test_a_direct_request_is_what_litellm_sends(wire, monkeypatch, model, parameters):
    wire.replies.append((500, "down", {}))
    assert not ModelEndpoint(model, ModelParameters(**parameters)).needs_litellm

    await Caller(model, parameters).complete(MESSAGES)
    straight = sent(wire)
    monkeypatch.setattr(ModelEndpoint, "needs_litellm", True)
    await Caller(model, parameters).complete(MESSAGES)

    assert len(wire.requests) == 2 and straight == sent(wire)


@pytest.mark.parametrize(
    ("model", "parameters", "variable"),
    [
        ("openai/unlisted", {"extra": {"temperature": 0}}, "UNUSED"),
        ("openai/unlisted", {}, "OPENAI_ORGANIZATION"),
        ("anthropic/claude-sonnet-5-5", {}, "SSL_CERTIFICATE"),
        ("openai/gpt-4.1", {}, "UNUSED"),
        ("openai/o3-tuned", {"base_url": "http://127.0.0.1:8080/v1"}, "UNUSED"),
        ("openai/claude-sonnet-5-5", {"base_url": "http://127.0.0.1:8080/v1"}, "UNUSED"),
        ("openai/o1-pro", {}, "UNUSED"),
        ("openrouter/openai/gpt-6.2-sol", {}, "OR_APP_NAME"),
        ("vertex_ai/gemini-3.1-pro-preview", {}, "UNUSED"),
        ("bedrock/us.anthropic.claude-sonnet-5-5", {}, "UNUSED"),
    ],
)
def test_what_litellm_would_change_goes_through_litellm(monkeypatch, model, parameters, variable):
    monkeypatch.setenv(variable, "set")

    assert ModelEndpoint(model, ModelParameters(**parameters)).needs_litellm


@pytest.mark.parametrize(
    ("model", "variables"),
    [
        ("gemini/gemini-3.1-pro-preview", {"GOOGLE_API_KEY": "the-first"}),
        ("openrouter/openai/gpt-6.2-sol", {"OR_API_KEY": "the-second"}),
        ("openrouter/openai/gpt-6.2-sol", {"OR_API_KEY": "the-second", "OPENROUTER_API_KEY": ""}),
    ],
)
async def test_of_two_variables_the_key_comes_from_the_one_that_litellm_reads(wire, monkeypatch, model, variables):
    wire.replies.append((500, "down", {}))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    await Caller(model).complete()
    straight = sent(wire)
    monkeypatch.setattr(ModelEndpoint, "needs_litellm", True)
    await Caller(model).complete()

    assert straight == sent(wire)


async def test_an_error_inside_a_choice_is_reported_in_the_provider_s_words(wire):
    error = {"code": 400, "message": "The prompt is too long"}
    wire.replies.append({"choices": [{"message": {"content": ""}, "finish_reason": "error", "error": error}]})

    assert (await Caller("openrouter/openai/gpt-6.2-sol", {"stream": False}).complete()).kind == "context"


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/messages"])
async def test_a_base_url_may_have_a_part_of_the_path(wire, ending):
    wire.replies.append((500, "down", {}))

    await Caller("anthropic/claude-sonnet-5-5", {"base_url": f"{wire.url}/proxy{ending}"}).complete()

    assert wire.requests[0].path == "/proxy/v1/messages"


async def test_a_redirect_is_followed_on_its_own_host_alone(wire):
    elsewhere = wire.url.replace("127.0.0.1", "localhost")
    wire.replies += [(307, "", {"Location": "/moved"}), (307, "", {"Location": f"{elsewhere}/v1/messages"})]

    failed = await Caller("anthropic/claude-sonnet-5-5").complete()

    assert [request.path for request in wire.requests] == ["/v1/messages", "/moved"]
    assert (failed.kind, failed.error) == ("setup", "the server redirects to http://localhost: correct its address")


def chunk(content, ending=None):
    return {"choices": [{"delta": {"content": content}, "finish_reason": ending}]}


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("eos", {"cut_off": False}),
        ("MAX_TOKENS", {"cut_off": True}),
        ("model_length", {"cut_off": True}),
        ("sensitive", {"kind": "refused"}),
        ("abort", {"kind": "interrupted"}),
    ],
)
async def test_a_server_s_own_word_for_an_ending_is_understood(wire, ending, outcome):
    wire.replies.append([chunk("Hi"), chunk(None, ending)])

    assert (await Caller().complete()).model_dump(include=set(outcome)) == outcome


async def test_content_may_come_as_a_list_of_parts(wire):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    wire.replies.append([chunk([thought]), chunk([{"type": "text", "text": "Hi"}], "stop")])
    caller = Caller()

    assert ((await caller.complete()).text, caller.thinking) == ("Hi", "Hm.")


async def test_a_stream_is_over_when_it_says_so_though_its_server_keeps_it_open():
    async def raw():
        yield b"data: {}\n\ndata: [DONE]\n\n"
        await asyncio.Event().wait()

    assert [event async for event in server_sent(raw())] == [{}]


@pytest.mark.parametrize("value", [2**64, json.loads("[" * 300 + "]" * 300)], ids=["large", "deep"])
async def test_any_arguments_that_a_model_wrote_can_be_sent_back(wire, value):
    wire.replies.append((500, "down", {}))
    call = CALL | {"function": {"name": "Read", "arguments": json.dumps({"offset": value})}}

    await Caller("anthropic/claude-sonnet-5-5").complete([*HELLO, MESSAGES[1] | {"tool_calls": [call]}, MESSAGES[2]])

    assert wire.bodies[0]["messages"][1]["content"][-1]["input"] == {"offset": value}


async def test_the_proxy_for_the_scheme_is_used_whatever_else_is_set(wire, monkeypatch, tmp_path):
    wire.replies.append([chunk("Hi", "stop")])
    socks = wire.url.replace("http", "socks5")
    variables = {"http_proxy": wire.url, "all_proxy": socks, "no_proxy": "", "SSL_CERT_FILE": str(tmp_path / "gone")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    reply = await Caller(parameters={"base_url": "http://models.invalid/v1"}).complete()

    assert (reply.text, wire.requests[0].host) == ("Hi", "models.invalid")


def test_a_system_with_no_certificates_can_still_check_a_provider_s(monkeypatch):
    monkeypatch.setattr(direct.httpx2, "create_ssl_context", lambda **_: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    assert direct._certificates.__wrapped__("").get_ca_certs()


async def test_a_key_that_cannot_be_sent_is_named_and_not_quoted(wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-first\nsecond")

    failed = await Caller().complete()

    assert failed.kind == "setup" and failed.error.startswith("OPENAI_API_KEY holds a character")


def test_a_direct_call_does_not_import_litellm():
    program = """if True:
        import asyncio, os, sys
        from tests.services.kit.models.completing import complete
        from tests.support.scripted_model import ScriptedModel, say
        with ScriptedModel(lambda _: say("Hi.")) as model:
            os.environ |= {"OPENAI_API_BASE": model.url, "OPENAI_API_KEY": "sk-scripted"}
            print(asyncio.run(complete()).text, "litellm" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Hi. False\n"
