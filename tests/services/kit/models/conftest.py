import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from wakeline.contracts.settings import Limits
from wakeline.services.kit.models import client


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A route that ignores its base URL must fail here, and not reach the real provider."""
    resolve = socket.getaddrinfo

    def guarded(host, *rest, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"{host} is not one of the test's own servers"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
async def wire(monkeypatch):
    """Stands in for any provider. Each of `replies` is a body or a (status, body, headers). A list is streamed."""

    async def answer(request):
        if request.path == "/token":
            return web.json_response({"access_token": "made-up-token", "token_type": "Bearer", "expires_in": 3600})
        wire.bodies.append(await request.json())
        wire.requests.append(request)
        reply = wire.replies.pop(0) if len(wire.replies) > 1 else wire.replies[0]
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        if isinstance(body, list):
            events = (f"event: {each['type']}\n" if "type" in each else "" for each in body)
            body = "".join(f"{name}data: {json.dumps(each)}\n\n" for name, each in zip(events, body, strict=True))
            return web.Response(text=body, content_type="text/event-stream")
        if isinstance(body, bytes):
            return web.Response(status=status, body=body, headers=headers)
        text, kind = (body, "text/html") if isinstance(body, str) else (json.dumps(body), "application/json")
        return web.Response(status=status, text=text, headers=headers, content_type=kind)

    wire = SimpleNamespace(bodies=[], requests=[], replies=[])
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with Server(app) as running:
        wire.url = str(running.make_url("")).rstrip("/")
        for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"):
            monkeypatch.setenv(f"{provider}_API_BASE", wire.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "sk-scripted")
        yield wire


@pytest.fixture
def serve(monkeypatch):
    """Starts a strict server that gives `answers` in turn, and points its provider's variables at it."""

    def start(kind, *answers, **options):
        left = list(answers)
        server = stack.enter_context(kind(lambda _: left.pop(0) if len(left) > 1 else left[0], **options))
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def waits(monkeypatch):
    """The waits before each retry. None is sat out, because each is made to outlast the limit."""
    waits, wait = [], client._wait
    monkeypatch.setattr(client, "_wait", lambda *failure: waits.append(wait(*failure)) or Limits().outage_seconds)
    return waits
