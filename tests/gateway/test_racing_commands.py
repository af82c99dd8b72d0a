"""Commands that arrive together are decided again on what the others recorded."""

import asyncio

import pytest

from tests.gateway.story import created, gate, hosted, started
from wakeline.contracts.conductor import GateWithdrawn, TaskFailed
from wakeline.contracts.session import PauseRequested, SessionSuspended
from wakeline.event_store.client import Log


async def test_links_that_race_never_make_a_cycle(log, http):
    await log.append("s1", "test", [started(), *map(created, ("T1", "T2", "T3"))])
    ring = {"T1": "T2", "T2": "T3", "T3": "T1"}

    replies = await asyncio.gather(
        *(
            http.post(f"/api/v1/tasks/s1.{one}/link", json={"kind": "depends_on", "other_id": other})
            for one, other in ring.items()
        )
    )

    assert sorted(reply.status_code for reply in replies) == [200, 200, 409]
    assert any("cycle" in reply.text for reply in replies)


@pytest.mark.parametrize(
    ("route", "body", "overtaken_by", "why"),
    [
        ("unpause", {}, SessionSuspended(cause="pause", reason=""), "has stopped"),
        ("interventions", {"kind": "stop", "text": "Now."}, TaskFailed(task_id="T1", reason=""), "no unfinished task"),
        ("gates/q/answer", {"approved": False}, GateWithdrawn(gate_id="q"), "is not open"),
    ],
)
async def test_a_command_that_is_overtaken_is_refused_and_records_nothing(
    log, http, monkeypatch, route, body, overtaken_by, why
):
    await log.append("s1", "test", [started(), created("T1"), gate("q", "question"), PauseRequested(reason="")])
    append = Log.append

    async def append_second(self, *arguments, **options):
        monkeypatch.setattr(Log, "append", append)
        await log.append("s1", "test", [overtaken_by])
        return await append(self, *arguments, **options)

    monkeypatch.setattr(Log, "append", append_second)
    async with hosted(log):
        reply = await http.post(f"/api/v1/sessions/s1/{route}", json=body)

    assert (reply.status_code, why in reply.text) == (409, True)
    assert (await log.history("s1"))[-1].event == overtaken_by
