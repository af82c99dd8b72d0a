import pytest

from tests.services.workspace.network.previewing import SERVER, fetch, ports
from tests.support.waiting import eventually
from tests.support.web import serving
from wakeline.contracts.base import Refused
from wakeline.contracts.preview import MAX_RESPONSE_BYTES, ReadPreviewBody


async def refusal(asking):
    with pytest.raises(Refused) as refused:
        await asking
    return refused.value.code


async def test_only_the_agents_own_server_is_shown_and_while_its_command_runs(bench, tmp_path):
    database = {"start": "python3 server.py 5432", "ready": ": </dev/tcp/127.0.0.1/5432"}
    await bench.start({"server.py": SERVER}, services={"database": database})
    await bench.say(bench.use("Bash", command="python3 server.py 8000"))
    assert await eventually(lambda: ports(bench)) == (8000,)

    sent = bytes(range(256)) * 1000
    chunk = response = await fetch(bench, 8000, target="/12", body=sent, headers=(("Mood", "glad"), ("Host", "other")))
    body = chunk.body
    while chunk.more:
        chunk = await bench.log.bus.ask(ReadPreviewBody(session_id=bench.id, more=chunk.more))
        body += chunk.body

    assert (response.status, body == sent * 12) == (201, True)
    assert dict(response.headers)["seen"] == "localhost:8000 glad" and "connection" not in dict(response.headers)
    assert await refusal(bench.log.bus.ask(ReadPreviewBody(session_id=bench.id, more=response.more))) == "not_found"
    assert await refusal(fetch(bench, 8000, target=f"/{MAX_RESPONSE_BYTES + 1}", body=b"x")) == "too_large"
    assert await refusal(fetch(bench, 8000, target="/1 HTTP/1.1\r\nMood: bad")) == "invalid"
    assert await refusal(fetch(bench, 8000, target="/crash")) == "bad_gateway"
    with serving(tmp_path) as of_the_host:
        assert [await refusal(fetch(bench, port)) for port in (5432, of_the_host.server_port)] == ["not_found"] * 2
    assert (of_the_host.asked, await ports(bench, "unknown")) == ([], ())


async def test_there_is_no_preview_without_a_sandbox(bench, tmp_path):
    await bench.start({"a": ""}, sandbox="none")
    with serving(tmp_path) as of_the_host:
        assert await refusal(ports(bench)) == await refusal(fetch(bench, of_the_host.server_port)) == "unconfined"
    assert of_the_host.asked == []
