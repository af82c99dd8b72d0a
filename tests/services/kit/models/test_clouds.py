"""What Bedrock, Vertex and Azure are sent, and that their streams are read. Every credential here is made up."""

import base64
import json
import struct
import zlib

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.services.kit.models.completing import after, complete

PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
CLAUDE = "bedrock/us.anthropic.claude-sonnet-5-5"
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "ls"}}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": {"input_tokens": 1000}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm."}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "c2ln"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "content_block_start", "index": 1, "content_block": USE | {"input": {}}},
    {
        "type": "content_block_delta",
        "index": 1,
        "delta": {"type": "input_json_delta", "partial_json": '{"command":"ls"}'},
    },
    {"type": "content_block_stop", "index": 1},
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 100}},
    {"type": "message_stop"},
]
CONVERSE_EVENTS = {
    "messageStart": {"role": "assistant"},
    "contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "t1", "name": "Bash"}}},
    "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": '{"command":"ls"}'}}},
    "contentBlockStop": {"contentBlockIndex": 0},
    "messageStop": {"stopReason": "tool_use"},
    "metadata": {"usage": {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100}, "metrics": {"latencyMs": 1}},
}


def aws_stream(events):
    """In the binary framing of application/vnd.amazon.eventstream."""
    stream = b""
    for kind, event in events:
        fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        payload = json.dumps(event).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        stream += frame + struct.pack(">I", zlib.crc32(frame))
    return 200, stream, {"content-type": "application/vnd.amazon.eventstream"}


@pytest.fixture
def bedrock(wire, monkeypatch):
    for name, value in {
        "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_REGION_NAME": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    return wire


@pytest.fixture
def vertex(wire, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "shop", "client_email": "a@shop.example"}
    account |= {"private_key": key.decode(), "private_key_id": "k", "token_uri": f"{wire.url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    for name, value in {
        "VERTEXAI_CREDENTIALS": str(tmp_path / "account.json"),
        "VERTEXAI_PROJECT": "shop",
        "VERTEXAI_LOCATION": "global",
        "VERTEXAI_API_BASE": wire.url,
    }.items():
        monkeypatch.setenv(name, value)
    return wire


@pytest.mark.parametrize(("model", "base"), [(CLAUDE, {}), (f"bedrock/{PROFILE}", {"base_model": CLAUDE})])
async def test_claude_on_bedrock(bedrock, model, base):
    chunks = [("chunk", {"bytes": base64.b64encode(json.dumps(each).encode()).decode()}) for each in MESSAGE_EVENTS]
    bedrock.replies = [aws_stream(chunks)]
    parameters = base | {"base_url": bedrock.url}

    reply = await complete(model, parameters=parameters)
    await complete(model, after(reply), parameters=parameters)

    request, body = bedrock.requests[-1], bedrock.bodies[-1]
    assert request.path == f"/model/{model.partition('/')[2]}/invoke-with-response-stream"
    assert request.headers["Authorization"].startswith("AWS4-HMAC-SHA256")
    assert (body["max_tokens"], body["output_config"]) == (64_000, {"effort": "high"})
    assert body["thinking"]["block_binding"] and "binding" in str(body["anthropic_beta"])
    assert body["messages"][1]["content"] == [THINKING, USE] and body["system"][0]["cache_control"]
    assert reply.cost_usd == pytest.approx(0.0033)


async def test_a_profile_whose_model_is_not_named_gets_a_cache_and_room_to_write(bedrock):
    bedrock.replies = [aws_stream(CONVERSE_EVENTS.items())]

    reply = await complete(f"bedrock/{PROFILE}", parameters={"base_url": bedrock.url})

    body = bedrock.bodies[0]
    assert body["inferenceConfig"]["maxTokens"] == 32_000 and "cachePoint" in body["system"][-1]
    assert (reply.tool_calls[0].arguments, reply.usage.input_tokens) == ('{"command":"ls"}', 1000)


async def test_claude_on_vertex(vertex):
    vertex.replies = [MESSAGE_EVENTS]

    await complete("vertex_ai/claude-sonnet-5-5", after(await complete("vertex_ai/claude-sonnet-5-5")))

    request, body = vertex.requests[-1], vertex.bodies[-1]
    assert request.path.endswith(
        "/projects/shop/locations/global/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict"
    )
    assert request.headers["Authorization"].startswith("Bearer ") and "binding" in request.headers["anthropic-beta"]
    assert body["messages"][1]["content"] == [THINKING, USE] and body["max_tokens"] == 64_000


async def test_gemini_on_vertex(vertex):
    model, part = (
        "vertex_ai/gemini-3.1-pro-preview",
        {"functionCall": {"name": "Bash", "args": {}}, "thoughtSignature": "c2ln"},
    )
    usage = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 900,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 20,
    }
    vertex.replies = [
        [{"candidates": [{"finishReason": "STOP", "content": {"parts": [part]}}], "usageMetadata": usage}]
    ]

    reply = await complete(model)
    await complete(model, after(reply))

    request, body = vertex.requests[-1], vertex.bodies[-1]
    assert request.path.endswith("/publishers/google/models/gemini-3.1-pro-preview:streamGenerateContent")
    assert request.headers["Authorization"] == "Bearer made-up-token"
    assert body["contents"][1]["parts"] == [part] and body["systemInstruction"] and body["tools"]
    assert body["generationConfig"]["thinking_config"]["thinkingLevel"] == "HIGH" and "store" not in body
    assert reply.cost_usd == pytest.approx((100 * 2 + 900 * 0.2 + 25 * 12) / 1e6)


async def test_a_deployment_on_azure(wire, monkeypatch):
    monkeypatch.setenv("AZURE_API_KEY", "made-up")
    wire.replies = [(400, {"error": {"message": "No"}}, {})]

    await complete("azure/mine", parameters={"base_url": wire.url, "base_model": "azure/gpt-6.2-sol"})

    body = wire.bodies[0]
    assert wire.requests[0].path.endswith("/responses")
    assert (body["model"], body["store"], body["reasoning"]["effort"]) == ("mine", False, "high")
