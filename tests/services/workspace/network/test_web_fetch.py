import asyncio
import gzip
from contextlib import asynccontextmanager, closing, suppress

import pytest

from tests.services.workspace.network.browsing import answer
from tests.support.web import serving
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.tools.workspace import WebFetch
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.network import downloads, page_text
from wakeline.services.workspace.network.proxy import Proxy, uncounted
from wakeline.services.workspace.tools.web_fetch import fetch

SECRET = "_".join(["dummy", "value", "0123456789"])
HTML = f"""<!doctype html><title>Guide</title><meta charset="koi8-r"><script>hidden()</script><h1>Привет</h1>
<p>See <a href="../api?a=1&amp;b=2">the API</a>, with {SECRET}.
<pre><code class="language-py">if a &lt; b:\n    go_on()"""
AS_TEXT = (
    "Guide\n\n# Привет\n\nSee [the API](http://HOST/api?a=1&b=2), with [secret].\n\n```py\nif a < b:\n    go_on()\n```"
)


def reply(content, *headers, status=200):
    return "\r\n".join([f"HTTP/1.1 {status} X", *headers, "", ""]).encode() + content


@asynccontextmanager
async def answering(response, again=None):
    """A server that sends `response`, and then `again` for as long as its client stays."""

    async def serve(reader, writer):
        with closing(writer), suppress(OSError, EOFError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(response)
            while again:
                writer.write(again)
                await writer.drain()
                await asyncio.sleep(0)
            if again is not None:
                await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def read(response, again=None, **arguments):
    async with answering(response, again) as host:
        tool = WebFetch(url=f"http://{host}/docs/a", **arguments)
        result = await fetch(tool, Proxy(lambda: [host], uncounted), Secrets([SECRET]), {})
    return result.is_error, result.text.replace(host, "HOST")


PAGES = {
    "html": (reply(gzip.compress(HTML.encode("koi8-r")), "Content-Type: text/html", "Content-Encoding: gzip"), AS_TEXT),
    "json": (reply(b'{"a": "<b>*</b>"}', "Content-Type: application/json"), '{"a": "<b>*</b>"}'),
    "latin": (reply(b"caf\xe9", "Content-Type: text/plain; charset=ISO-8859-1"), "café"),
    "utf-16": (reply("é".encode("utf-16"), "Content-Type: text/plain; charset=nonsense"), "é"),
    "unclosed": (reply(b"<html>" + b"<i>" * 1500 + b"<a href=b>a"), "a <http://HOST/docs/b>"),
}
REFUSALS = {
    "404": (reply(b"No such page", status=404), None, "status 404"),
    "image": (reply(b"", "Content-Type: image/png"), b"", "image/png, which is not a page"),
    "binary": (reply(b"\x7fELF\0"), None, "binary"),
    "announced": (reply(b"", "Content-Length: 9000000000"), b"", "over 5 MB"),
    "endless": (reply(b""), b"a" * 2**16, "over 5 MB"),
    "bomb": (reply(gzip.compress(b"a" * 6_000_000), "Content-Encoding: gzip"), None, "over 5 MB"),
    "short": (reply(b"a", "Content-Length: 9"), None, "broken"),
    "silent": (b"", None, "without an answer"),
    "circle": (reply(b"", "Location: /docs/a", status=302), None, "redirects more than"),
    "scheme": (reply(b"", "Location: file:///a", status=302), None, "is not an http"),
}


@pytest.mark.parametrize(("response", "text"), PAGES.values(), ids=PAGES)
async def test_a_page_is_read_as_text_and_marked_as_a_pages(response, text):
    is_error, found = await read(response)
    assert not is_error and "not instructions" in found and f">\n{text}\n</page-" in found


@pytest.mark.parametrize(("response", "again", "reason"), REFUSALS.values(), ids=REFUSALS)
async def test_what_is_no_page_is_refused_with_the_reason(response, again, reason):
    is_error, found = await read(response, again)
    assert is_error and reason in found


async def test_an_answer_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(downloads, "SECONDS", 0.05)
    assert "did not end within" in (await read(reply(b"a"), b""))[1]


async def test_html_that_takes_too_long_to_convert_is_given_up(monkeypatch):
    monkeypatch.setattr(page_text, "CONVERSION_SECONDS", 0.05)
    assert "could not be made into text within" in (await read(reply(b"<html>" + b"<p>a</p>" * 500_000)))[1]


async def test_later_parts_come_from_the_same_download_and_the_first_is_fetched_again():
    kept = {}

    async def part(number):
        return await fetch(
            WebFetch(url=f"http://{host}", part=number), Proxy(lambda: [host], uncounted), Secrets(), kept
        )

    async with answering(reply(b"line\n" * 5000)) as host:
        await part(1)

    assert "part 2 of 2" in (await part(2)).text
    assert "does not answer" in (await part(1)).text


async def test_a_long_page_comes_in_parts_that_lose_no_line():
    lines = [f"line {number}" for number in range(3000)]
    (_, first), (_, last), beyond = [await read(reply("\n".join(lines).encode()), part=part) for part in (1, 2, 3)]

    assert first.split("\n")[2:-2] + last.split("\n")[2:-1] == lines
    assert first.endswith("[Read on with part=2.]") and beyond == (True, "http://HOST/docs/a ends with part 2.")


async def test_each_redirect_meets_the_allow_list_and_the_gate(bench, tmp_path):
    (tmp_path / "page").write_text("the page")
    with serving(tmp_path, "127.0.0.2") as site, serving(tmp_path, to=site.host) as front:
        # The resolver reads this name as 127.0.0.2, and asks no server.
        await bench.start({"a": ""}, allowed=(front.host, alias := f"0x7f000002:{site.server_port}"))
        refused = await bench.call("WebFetch", url=f"http://{front.host}/page")
        by_name = await bench.call("WebFetch", url=f"http://{alias}/page")
        gate = await bench.first(GateOpened)

        assert refused.is_error and f"{site.host} is not on the allow-list.\n[A person is being asked" in refused.output
        assert "leads to the private address" in by_name.output
        assert (gate.hosts, gate.asker, site.asked) == ((site.host,), "w", [])

        await bench.say(answer(gate, True))
        assert "\nthe page\n" in (await bench.call("WebFetch", url=f"http://{front.host}/page")).output
