import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest

from tests.gateway.story import TOKEN, created, gate, started
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewSession
from wakeline.contracts.worker import Claimed, OpenSession
from wakeline.gateway.client import Client
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway

ORDER = NewSession(goal="Fix it", repo="/project", worker="w1")


@pytest.fixture(autouse=True)
async def worker(log):
    """Claims sessions as a worker does, and runs nothing."""

    async def claim(request):
        reserved = request.reserved
        appended = await log.append(
            reserved.session_id, "test", [started(request.start.goal)], causation_id=reserved.cause
        )
        return Claimed(session_id=reserved.session_id, seq=appended.last_seq)

    async with log.bus.serve(OpenSession, claim, worker="w1"):
        yield


async def test_a_key_gives_one_session_in_a_race_and_through_another_gateway(log, client):
    raced = await asyncio.gather(*(client.start(ORDER, key="k") for _ in range(6)))
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(serve_gateway(Gateway(log), TOKEN))
        other = await stack.enter_async_context(Client.connect(url, TOKEN))
        later = await other.start(ORDER.model_copy(update={"worker": "gone"}), key="k")

    assert raced == [later] * 6
    assert await log.head() == 1
    assert (await client.start(ORDER)).session_id != (await client.start(ORDER)).session_id


async def test_a_key_is_refused_for_another_request_even_in_a_race(log, client):
    orders = (ORDER, ORDER.model_copy(update={"goal": "Something else"}))

    results = await asyncio.gather(*(client.start(order, key="k") for order in orders), return_exceptions=True)

    assert [result.code for result in results if isinstance(result, Refused)] == ["key_reused"]
    for key in ("k" * 256, "clé"):
        with pytest.raises(Refused, match="1 to 255 printable ASCII"):
            await client.start(ORDER, key=key)
    assert await log.head() == 1


async def test_the_client_starts_one_session_when_the_reply_is_lost(log, url):
    lost = []

    async def lose_the_first(response):
        if not lost:
            lost.append(response.status_code)
            raise httpx.ReadError("the connection was cut")

    options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "event_hooks": {"response": [lose_the_first]}}
    async with httpx.AsyncClient(base_url=f"{url}/api/v1", trust_env=False, **options) as http:
        session = await Client(http, patience=30).start(ORDER)

    assert (lost, session.seq, await log.head()) == ([201], 1, 1)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("sessions/s1/messages", {"text": "Blue"}),
        ("sessions/s1/gates/q1/answer", {"approved": True, "comment": "Blue"}),
        ("sessions/s1/interventions", {"kind": "refocus", "text": "Blue"}),
        ("tasks/s1.T1/comments", {"text": "Blue"}),
        ("tasks/s1.T1/edit", {"title": "Blue"}),
        ("sandboxes/s1.T1/fail", {}),
    ],
)
async def test_a_repeated_request_is_recorded_once_and_never_answers_a_later_question(log, http, path, body):
    await log.append("s1", "test", [started(), created("T1"), gate("q1", "question", task_id="T1")])

    async def send():
        return (await http.post(f"/api/v1/{path}", json=body, headers={"Idempotency-Key": "k"})).json()

    first, *raced = await asyncio.gather(send(), send(), send())
    asked = await log.append("s1", "test", [gate("q2", "question", task_id="T1")])

    assert [*raced, await send()] == [first] * 3
    assert (first["seq"] + 1, await log.head()) == (asked.last_seq, asked.last_seq)
