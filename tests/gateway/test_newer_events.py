from tests.gateway.story import AGENT, created, started
from wakeline.contracts.agent import AgentMessage
from wakeline.contracts.conductor import TaskCreated


class NewerMessage(AgentMessage, wire=AgentMessage.WIRE, version=AgentMessage.VERSION + 1):
    pass


class NewerTask(TaskCreated, wire=TaskCreated.WIRE, version=TaskCreated.VERSION + 1):
    pass


async def test_only_a_session_whose_newer_event_the_gateway_needs_is_refused(log, http):
    await log.append("s1", "test", [started(), created("T1"), NewerMessage(**AGENT, step=1, text="")])
    await log.append("s2", "test", [started(), NewerTask(**dict(created("T2")))])

    for _ in ("from the store", "from the cache"):
        refused = await http.get("/api/v1/sessions/s2")
        assert (refused.status_code, refused.json()["code"]) == (503, "upgrade_needed")
    assert [task["task_id"] for task in (await http.get("/api/v1/tasks")).json()["tasks"]] == ["T1"]
    assert len((await http.get("/api/v1/events")).json()["events"]) == 5
    for path in ("api/v1/sessions", "api/v1/sessions/s1", "sessions/s1", "replay/s1", "board?session=s1", "timeline"):
        assert (await http.get(f"/{path}")).status_code == 200, path
