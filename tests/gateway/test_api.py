import asyncio
import re
from contextlib import aclosing

import httpx
import pytest
from websockets.asyncio.client import connect

from tests.gateway.story import ENDED, TOKEN, created, gate, hosted, imported, note, started
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import API, MAX_BODY_BYTES, Answer, NewFork, NewMessage, Resumption, Steering
from wakeline.contracts.session import SessionSuspended
from wakeline.gateway.client import Client, Unreachable
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.routes import ENDPOINTS
from wakeline.gateway.server import MAX_CLIENT_FRAME_BYTES, serve_gateway


async def test_everything_but_the_health_check_needs_the_token(url, http):
    for wrong in ("", "Bearer wrong", f"Basic {TOKEN}", "Bearer é".encode()):
        headers = {"Authorization": wrong}
        assert (await http.get("/healthz", headers=headers)).status_code == 200
        for endpoint in ENDPOINTS:
            path = API + re.sub(r"\{.*?\}", "x", endpoint.path)
            assert (await http.request(endpoint.method, path, headers=headers)).status_code == 401
    async with Client.connect(url, "wrong") as stranger:
        with pytest.raises(Refused, match="token"):
            await anext(stranger.follow())


async def test_another_site_is_refused_even_with_the_token(url, http):
    for headers, status in (
        ({"Origin": url}, 200),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.invalid"}, 403),
    ):
        assert (await http.get(f"{API}/sessions", headers=headers)).status_code == status, headers


async def test_bad_input_gets_a_problem_that_names_the_cause_and_stores_nothing(log, http):
    await log.append("s1", "test", [started()])
    for method, path, body, status, cause in (
        ("POST", "/sessions", b'{"goal": " ", "repo": "/x"}', 422, "goal: it is empty"),
        ("POST", "/sessions", b'{"goal": "g", "repo": "/x"}', 422, "no worker"),
        ("POST", "/sessions", b'{"goal": "g", "repo": "/x", "worker": "gone"}', 503, "nothing answers"),
        ("POST", "/sessions/s1/messages", b'{"text": "a", "tsak": "T1"}', 422, "unknown key 'tsak'"),
        ("POST", "/sessions/s1/messages", b'{"text": "a", "task_id": "T9"}', 404, "no task 'T9'"),
        ("POST", "/sessions/s1/messages", b"{", 422, "Invalid JSON"),
        ("POST", "/sessions/s1/messages", b" " * (MAX_BODY_BYTES + 1), 413, "over the limit"),
        ("POST", "/sessions/s1/messages", b'\xef\xbb\xbf{"text": "%s"}\r\n' % (b"a" * 20_001), 422, "limit is 20,000"),
        ("POST", "/sessions/s2/cancel", b"", 404, "no session 's2'"),
        ("POST", "/sessions/s1/pause", b"", 409, "not running"),
        ("POST", "/sessions/s1/unpause", b"", 409, "has stopped"),
        ("POST", "/sandboxes/s1.T9/fail", b"", 404, "no task 'T9'"),
        ("GET", "/tasks/s2.T1", b"", 404, "no session 's2'"),
        ("GET", "/tasks?cursor=soon", b"", 422, "cursor"),
        ("GET", "/sandboxes?status=busy", b"", 422, "'awaiting_validation'"),
        ("GET", "/events?after=1&after=2", b"", 422, "after"),
        ("GET", "/events?after=-1", b"", 422, "after"),
        ("GET", f"/blobs/{'0' * 64}", b"", 404, "no blob"),
        ("GET", "/nothing", b"", 404, "Not Found"),
        ("DELETE", "/sessions", b"", 405, "Not Allowed"),
    ):
        response = await http.request(method, API + path, content=body)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), path
        assert cause in response.json()["detail"]
    assert await log.head() == 1


async def test_the_feed_closes_on_a_frame_that_is_too_large(url, http):
    async with connect(
        f"ws{url.removeprefix('http')}{API}/ws/events",
        additional_headers={"Authorization": http.headers["Authorization"]},
    ) as feed:
        await feed.send("x" * (MAX_CLIENT_FRAME_BYTES + 1))
        await feed.wait_closed()

    assert feed.close_code == 1009 and str(MAX_CLIENT_FRAME_BYTES) in feed.close_reason


async def test_of_many_answers_to_one_gate_exactly_one_is_recorded(log, client):
    await log.append("s1", "test", [started(), gate("task/T1")])

    answers = (client.answer("s1", "task/T1", Answer(approved=True, by=f"person {n}")) for n in range(8))
    results = await asyncio.gather(*answers, return_exceptions=True)

    assert [result.code for result in results if isinstance(result, Refused)] == ["conflict"] * 7
    assert len([event async for event in client.events(types=["GATE_ANSWERED"])]) == 1


async def test_a_message_answers_its_own_tasks_question_and_has_secrets_masked(log, client):
    await log.append("s1", "test", [started(), created("T1"), created("T2"), gate("q", "question", task_id="T1")])

    with pytest.raises(Refused, match="needs an answer"):
        await client.answer("s1", "q", Answer(approved=True))
    await client.message("s1", NewMessage(text="Hurry", task_id="T2"))
    await client.message("s1", NewMessage(text=f"Use {log.secrets.values[0]}", task_id="T1"))

    other, own = [envelope.event async for envelope in client.events(after=4)]
    assert (other.WIRE, own.WIRE, own.comment) == ("MESSAGE_SENT", "GATE_ANSWERED", "Use [secret]")


async def test_an_ended_session_cannot_be_steered(log, client):
    await log.append("s1", "test", [started(), ENDED])

    with pytest.raises(Refused, match="has ended"):
        await client.cancel("s1", Steering())


async def test_another_tools_run_is_listed_but_never_unfinished_steered_or_continued(log, client):
    await log.append("s1", "test", [imported()])

    assert [(one.status, one.repository) for one in await client.sessions(limit=5)] == [("imported", None)]
    assert await client.sessions(limit=5, unfinished=True) == []
    for ask, body in (
        (client.cancel, Steering()),
        (client.message, NewMessage(text="Go")),
        (client.resume, Resumption()),
        (client.fork, NewFork(at=1)),
    ):
        with pytest.raises(Refused, match="another tool's run"):
            await ask("s1", body)


async def test_only_a_pause_that_holds_a_live_session_can_be_lifted(log, client):
    await log.append("s1", "test", [started(), created("T1"), created("T2")])

    async with hosted(log):
        await client.pause("s1", Steering(task_id="T1"))
        with pytest.raises(Refused, match="T2 is not paused"):
            await client.unpause("s1", Steering(task_id="T2"))
        await client.pause("s1", Steering())
        with pytest.raises(Refused, match="the whole session is paused"):
            await client.unpause("s1", Steering(task_id="T1"))
        await client.unpause("s1", Steering())
        assert [pause.task_id for pause in (await client.session("s1")).pauses] == ["T1"]
        await client.unpause("s1", Steering())
        assert (await client.session("s1")).pauses == ()

        await client.pause("s1", Steering())
        await log.append("s1", "test", [SessionSuspended(cause="pause", reason="")])
        with pytest.raises(Refused, match="has stopped"):
            await client.unpause("s1", Steering())


async def test_a_running_session_is_interrupted_once_its_worker_stops_answering(log, client):
    await log.append("s1", "test", [started()])

    async with hosted(log):
        assert (await client.session("s1")).status == "running"
    assert (await client.session("s1")).status == "interrupted"
    assert [session.status for session in await client.sessions(limit=5)] == ["interrupted"]


async def test_sessions_and_events_come_in_pages(log, client, http):
    for name in ("a1", "a2", "b1"):
        await log.append(name, "test", [started(), *([ENDED] if name == "b1" else [])])

    first = (await http.get(f"{API}/sessions?limit=2")).json()
    second = (await http.get(f"{API}/sessions?limit=2&cursor={first['next_cursor']}")).json()
    assert [session["session_id"] for session in first["sessions"] + second["sessions"]] == ["b1", "a2", "a1"]
    assert second["next_cursor"] is None
    assert [session.session_id for session in await client.sessions(limit=1, unfinished=True)] == ["a2"]
    assert [session.session_id for session in await client.sessions(limit=9, prefix="a")] == ["a2", "a1"]

    await log.append("a1", "test", [note(str(n)) for n in range(1100)])
    assert [envelope.seq async for envelope in client.events(after=2)] == list(range(3, 1105))


async def test_the_feed_is_filtered_and_has_no_gap_or_repeat_across_a_restart(log):
    await log.append("s1", "test", [started(), note("stored")])
    async with serve_gateway(Gateway(log), TOKEN) as url:
        pass

    async with (
        Client.connect(url, TOKEN) as client,
        aclosing(client.follow(session_id="s1", types=["MESSAGE_SENT"])) as feed,
    ):
        async with serve_gateway(Gateway(log), TOKEN, httpx.URL(url).port):
            assert (await anext(feed)).data["text"] == "stored"
            await log.append("s2", "test", [note("elsewhere")])
            await log.append("s1", "test", [created("T1"), note("live")])
            assert (await anext(feed)).data["text"] == "live"
        await log.append("s1", "test", [note("missed")])
        async with serve_gateway(Gateway(log), TOKEN, httpx.URL(url).port):
            assert (await anext(feed)).data["text"] == "missed"

    async with Client.connect(url, TOKEN, patience=0) as impatient:
        with pytest.raises(Unreachable):
            await anext(impatient.follow())
