import asyncio

import pytest

from tests.services.workspace.outside.every_kind import lives_through_a_task
from wakeline.contracts.session import SeatTaken
from wakeline.services.workspace.outside import serving


@pytest.mark.parametrize("kind", ["local", "none"])
async def test_an_agent_lives_through_a_task(bench, coder, kind):
    await lives_through_a_task(bench, coder, kind)


async def test_an_agent_that_is_left_ends_with_its_children_and_its_changes(bench, coder, monkeypatch):
    monkeypatch.setattr(serving, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(serving, "MAX_SILENT_TICKS", 10**6)
    await bench.start({"a.txt": "a\n"})
    for vanish in (
        lambda: bench.say(SeatTaken(service="coder", worker="other", epoch=1)),
        lambda: asyncio.to_thread(monkeypatch.setattr, serving, "MAX_SILENT_TICKS", 0),
    ):
        process = await coder.start()
        await coder.run("setsid sleep 600 >/dev/null 2>&1 & echo half >a.txt")
        await vanish()
        assert await asyncio.wait_for(process.reader.read(), 60) == b""
        (result,) = await coder.step()
        assert (result.tree, result.snapshot) == (bench.base, None)
        assert (await bench.bash("cat a.txt; cat /proc/*/comm | grep -c sleep")).output.startswith("a\n0\n")
    assert await process.last_words() is None


async def test_the_app_streams_and_learns_of_a_disconnect(bench, coder):
    left = asyncio.Event()

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"first\n", "more_body": True})
        while (await receive())["type"] != "http.disconnect":
            pass
        left.set()

    await bench.start({"a.txt": "a\n"})
    process = await coder.start(app=app)
    read = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read(5))"
    assert await coder.run(f"python3 -c '{read}' {process.tools_url}") == "b'first'\n"
    await asyncio.wait_for(left.wait(), 60)
