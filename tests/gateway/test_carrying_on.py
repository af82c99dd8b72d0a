"""Which commands carry a stopped session on. The worker here only records its claim."""

import asyncio

import httpx
import pytest

from tests.gateway.batch_story import added, begun
from tests.gateway.story import SETTINGS, TOKEN, created, gate, started
from wakeline.cli.terminal import outcome
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import BatchOpened, BatchStopped
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.model import fold
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.session import PauseRequested, SessionResumed, SessionSuspended
from wakeline.contracts.worker import Claimed, ResumeSession
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway

APPROVE = ("sessions/s1/gates/g/answer", {"approved": True})
FAIL_T1, CANCEL, UNPAUSE = ("sandboxes/s1.T1/fail", {}), ("sessions/s1/cancel", {}), ("sessions/s1/unpause", {})
AT_GATE = gate("g", "task", task_id="T1")


def paused(task_id=None, cause="pause"):
    return PauseRequested(task_id=task_id, cause=cause, reason=f"Held for {cause}.")


def stop(cause):
    return SessionSuspended(cause=cause, reason=f"Stopped for {cause}.")


def needing(task_id, other):
    spec = TaskSpec(id=task_id, title=f"After {other}", description="", depends_on=(other,))
    return TaskCreated(task_id=task_id, spec=spec, round=1)


class Server:
    def __init__(self, log):
        self.log, self.claims, self.refusal = log, 0, None

    async def resume(self, request):
        if self.refusal:
            raise self.refusal
        claim = SessionResumed(worker="up", epoch=request.carries_on + 1, settings=SETTINGS, carries_on=True)
        appended = await self.log.append("s1", "test", [claim])
        self.claims += 1
        return Claimed(session_id="s1", seq=appended.last_seq)

    async def post(self, path, body, key=None):
        reply = await self.http.post(f"/api/v1/{path}", json=body, headers={"Idempotency-Key": key} if key else {})
        assert reply.status_code == 200, reply.text
        return reply.json()


@pytest.fixture
async def server(log):
    server, headers = Server(log), {"Authorization": f"Bearer {TOKEN}"}
    async with (
        log.bus.serve(ResumeSession, server.resume, worker="up"),
        serve_gateway(Gateway(log, "up"), TOKEN) as url,
        httpx.AsyncClient(base_url=url, headers=headers, trust_env=False) as server.http,
    ):
        yield server


@pytest.mark.parametrize(
    ("story", "action", "effect", "note"),
    [
        ([AT_GATE, stop("gate")], APPROVE, "resumed", "goes on"),
        ([AT_GATE, stop("interrupt")], APPROVE, "resumed", "goes on"),
        ([AT_GATE], APPROVE, "resumed", "goes on"),
        ([AT_GATE, stop("gate")], FAIL_T1, "resumed", "goes on"),
        ([AT_GATE, paused("T2"), stop("gate")], APPROVE, "resumed", "Still paused: T2"),
        ([AT_GATE, paused(), stop("pause")], CANCEL, "resumed", "and ends"),
        ([paused(), paused("T2"), stop("pause")], UNPAUSE, "resumed", "Still paused: T2"),
        ([paused("T1"), paused("T2"), stop("pause")], UNPAUSE, "resumed", "No longer paused: T1, T2"),
        ([paused("T1", "budget"), stop("budget")], FAIL_T1, "resumed", "goes on"),
        ([AT_GATE, gate("h", "question", task_id="T2"), stop("gate")], APPROVE, "resumed", "goes on"),
        ([AT_GATE, gate("h", "plan"), stop("gate")], APPROVE, "waiting", "waits for an answer"),
        ([AT_GATE, paused(), stop("pause")], APPROVE, "waiting", "Held for pause"),
        ([AT_GATE, paused("T2", "budget"), stop("gate")], APPROVE, "waiting", "Held for budget"),
        ([AT_GATE, paused("T1"), paused("T2"), stop("gate")], APPROVE, "waiting", "T1, T2 are paused"),
        ([AT_GATE, stop("failure")], APPROVE, "waiting", "Stopped for failure"),
        ([stop("interrupt")], FAIL_T1, "waiting", "not running"),
        ([AT_GATE, stop("gate")], ("tasks/s1.T1/comments", {"text": "Hm"}), "waiting", "waits for an answer"),
    ],
)
async def test_only_what_ends_a_wait_carries_a_session_on_and_only_once(log, server, story, action, effect, note):
    await log.append("s1", "test", [started(), created("T1"), created("T2"), *story])

    first, repeat = await asyncio.gather(server.post(*action, "k"), server.post(*action, "k"))

    assert (first["effect"], server.claims) == (effect, effect == "resumed")
    assert note in first["note"] and repeat == first


async def test_an_answer_that_cannot_take_effect_is_kept_and_the_session_stays_in_sight(log, server):
    await log.append("s1", "test", [started(), created("T1"), AT_GATE, stop("gate")])
    server.refusal = Refused("setup", "OPENAI_API_KEY is not set")

    reply = await server.post(*APPROVE)

    assert reply["effect"] == "waiting" and "OPENAI_API_KEY is not set" in reply["note"]
    assert not fold.fold(await log.history("s1")).gates
    assert 'id="stranded-s1"' in (await server.http.get("/")).text
    assert "not running yet" in (await server.http.get("/sessions/s1")).text


@pytest.mark.parametrize(
    ("story", "action", "of_queue", "effect"),
    [
        ([AT_GATE, stop("gate")], APPROVE, [], "queued"),
        ([AT_GATE, stop("gate")], FAIL_T1, [], "queued"),
        ([paused(), stop("pause")], UNPAUSE, [], "queued"),
        ([AT_GATE, paused(), stop("pause")], APPROVE, [], "waiting"),
        ([AT_GATE, stop("gate")], APPROVE, [BatchStopped(cause="budget", reason="It is spent.")], "queued"),
    ],
)
async def test_a_session_of_the_queue_is_left_to_its_runner(log, server, story, action, of_queue, effect):
    await log.append("queue-1", "test", [BatchOpened(kind="queue", by="me"), added("Q1"), begun("Q1", "s1"), *of_queue])
    await log.append("s1", "test", [started(), created("T1"), *story], causation_id="queue-1/Q1")

    assert ((await server.post(*action))["effect"], server.claims) == (effect, 0)
    shown = outcome.result(SessionView(**(await server.http.get("/api/v1/sessions/s1")).json()))
    way_on = "resume s1" if effect == "waiting" else "queue run" if of_queue else "queue list"
    assert shown["next"] == [f"wakeline {way_on}"]
    assert ("has what it waited for" in shown["reasons"][0]) == (effect == "queued")
    assert ('id="resume"' in (await server.http.get("/sessions/s1")).text) == (effect == "waiting")


async def test_dropping_a_task_names_those_that_go_with_it_before_and_after(log, server):
    await log.append("s1", "test", [started(), created("T1"), needing("T2", "T1"), needing("T3", "T2"), created("T4")])
    named = "also drops T2 (After T1), T3 (After T2), which"

    for page in ("/sandboxes", "/sandbox/s1.T1", "/board?session_id=s1&move=T1&to=cancelled"):
        assert named in (await server.http.get(page)).text
    reply = await server.post(*FAIL_T1)

    assert reply["also_dropped"] == ["T2", "T3"] and named in reply["note"]
