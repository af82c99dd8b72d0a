import subprocess
import sys

import httpx

from tests.gateway.story import TOKEN, started
from wakeline.contracts.gateway import API


async def test_a_cookie_reads_only_its_own_port_and_acts_only_with_the_key(log, url):
    await log.append("s1", "test", [started()])
    async with httpx.AsyncClient(base_url=url, trust_env=False) as browser:
        for path in ("/", "/?token=wrong"):
            reply = await browser.get(path)
            assert reply.status_code == 401 and "Sign in" in reply.text
        assert (await browser.get(f"{API}/sessions?token={TOKEN}")).status_code == 401

        reply = await browser.get(f"{url}//sandboxes?token={TOKEN}&status=failed")

        place, _, key = reply.headers["location"].partition("#key=")
        assert place == "/sandboxes?status=failed" and TOKEN not in str(reply.headers.raw)
        assert "HttpOnly" in reply.headers["set-cookie"] and "SameSite=strict" in reply.headers["set-cookie"]
        for path, status in ((place, 200), ("/nowhere", 404), ("/sessions/s9", 404), ("/sandboxes?status=x", 422)):
            reply = await browser.get(path)
            assert reply.status_code == status and "text/html" in reply.headers["content-type"]
            assert "default-src 'none'" in reply.headers["content-security-policy"]
        for headers, status in (
            ({}, 403),
            ({"Wakeline-Key": next(iter(browser.cookies.values()))}, 403),
            ({"Wakeline-Key": key, "Origin": "http://127.0.0.1:1"}, 403),
            ({"Wakeline-Key": key, "Host": f"localhost:{httpx.URL(url).port}"}, 401),
            ({"Wakeline-Key": key, "Host": f"preview-{'0' * 32}.localhost"}, 404),
            ({"Wakeline-Key": key}, 200),
        ):
            reply = await browser.post(f"{API}/sessions/s1/messages", json={"text": "Hello"}, headers=headers)
            assert reply.status_code == status, headers
    assert len(await log.history("s1")) == 2


def test_a_gateway_loads_no_renderer_until_a_page_is_asked_for():
    code = "import sys, wakeline.gateway.server; print({'jinja2', 'pygments', 'markdown_it'} & sys.modules.keys())"

    assert subprocess.run([sys.executable, "-I", "-c", code], capture_output=True, text=True).stdout == "set()\n"
