import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server


@pytest.fixture
async def wire(monkeypatch):
    """Stands in for any provider. It answers with `replies`, each a body or a (status, body, headers), as they are."""

    async def answer(request):
        wire.bodies.append(await request.json())
        reply = wire.replies.pop(0) if len(wire.replies) > 1 else wire.replies[0]
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        text, kind = (body, "text/html") if isinstance(body, str) else (json.dumps(body), "application/json")
        return web.Response(status=status, text=text, headers=headers, content_type=kind)

    wire = SimpleNamespace(bodies=[], replies=[])
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with Server(app) as running:
        for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"):
            monkeypatch.setenv(f"{provider}_API_BASE", str(running.make_url("")))
            monkeypatch.setenv(f"{provider}_API_KEY", "sk-scripted")
        yield wire
