from contextlib import suppress

import pytest

from tests.contracts.samples import pinned
from tests.gateway.story import AGENT, created, envelopes, started
from wakeline.contracts.agent import AgentMessage
from wakeline.contracts.base import UpgradeNeeded
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.envelope import EVENTS, Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.session import SessionEnded
from wakeline.gateway.dashboard.details import SessionDetails
from wakeline.gateway.dashboard.replay import ReplayIndex
from wakeline.gateway.views.cached_session import CachedSession


class NewerMessage(AgentMessage, wire=AgentMessage.WIRE, version=AgentMessage.VERSION + 1):
    pass


class NewerTask(TaskCreated, wire=TaskCreated.WIRE, version=TaskCreated.VERSION + 1):
    pass


class NewerEnding(SessionEnded, wire=SessionEnded.WIRE, version=SessionEnded.VERSION + 1):
    pass


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_newer_version_of_any_type_is_refused_at_once_or_leaves_a_valid_view(is_whole):
    history = envelopes(started(), created("T1"))
    for wire, data in {sample["type"]: sample["data"] for sample in pinned()}.items():
        newer = {"seq": 3, "type": wire, "version": EVENTS[wire].VERSION + 1, "data": data | {"task_id": "T1"}}
        cached = CachedSession(is_whole, {kind: kind() for kind in (SessionDetails, ReplayIndex) if is_whole})
        with suppress(UpgradeNeeded):
            for envelope in (*history, Envelope(**history[-1].model_dump() | newer)):
                cached.add(envelope)

        assert SessionView.model_validate_json(cached.view.model_dump_json()).session_id == "s1", wire


async def test_only_a_session_whose_newer_event_the_gateway_needs_is_refused(log, http, client):
    await log.append("s1", "test", [started(), created("T1"), NewerMessage(**AGENT, step=1, text="")])
    await log.append("s2", "test", [started(), NewerTask(**dict(created("T2")))])
    await log.append("s3", "test", [started(), NewerEnding(outcome="failed", reasons=())])

    assert [session.session_id for session in await client.sessions(limit=9)] == ["s2", "s1"]
    for _ in ("from the store", "from the cache"):
        refused = await http.get("/api/v1/sessions/s2")
        assert (refused.status_code, refused.json()["code"]) == (503, "upgrade_needed")
    assert [task["task_id"] for task in (await http.get("/api/v1/tasks")).json()["tasks"]] == ["T1"]
    assert len((await http.get("/api/v1/events")).json()["events"]) == 7
    for path in ("api/v1/sessions", "api/v1/sessions/s1", "sessions/s1", "replay/s1", "board?session=s1", "timeline"):
        assert (await http.get(f"/{path}")).status_code == 200, path
