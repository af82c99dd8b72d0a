"""A request that goes straight to its server is the one that litellm would have sent."""

import subprocess
import sys

import pytest

from tests.services.kit.models.completing import HELLO, Caller
from wakeline.services.kit.models.apis.streams import without_nulls
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.parameters import ModelParameters

CALL = {"id": "call_1", "type": "function", "function": {"name": "Bash", "arguments": '{"command": "ls é"}'}}
MESSAGES = [
    *HELLO,
    {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "ok"},
]
OF_THE_HTTP_CLIENT = ("accept", "connection", "content-length", "user-agent", "x-stainless")
DIRECT = ["anthropic/claude-sonnet-5-5", "anthropic/claude-haiku-4-5", "openai/gpt-6.2-sol", "openai/org/unlisted"]


def sent(wire):
    request = wire.requests[-1]
    headers = {name.lower(): value for name, value in request.headers.items()}
    kept = {name: value for name, value in headers.items() if not name.startswith(OF_THE_HTTP_CLIENT)}
    return request.path, kept, without_nulls(wire.bodies[-1])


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
    direct = sent(wire)
    monkeypatch.setattr(ModelEndpoint, "needs_litellm", True)
    await Caller(model, parameters).complete(MESSAGES)

    assert len(wire.requests) == 2 and direct == sent(wire)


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
        ("bedrock/us.anthropic.claude-sonnet-5-5", {}, "UNUSED"),
    ],
)
def test_what_litellm_would_change_goes_through_litellm(monkeypatch, model, parameters, variable):
    monkeypatch.setenv(variable, "set")

    assert ModelEndpoint(model, ModelParameters(**parameters)).needs_litellm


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
