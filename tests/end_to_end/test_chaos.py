"""CHAOS_SEEDS=200 runs more seeds than CI does."""

import os

import pytest

from tests.support.chaos import FILES, Chaos, processes_of
from tests.support.waiting import until
from wakeline.contracts.integrity import SYSTEM_SESSION


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", "3"))))
@pytest.mark.usefixtures("every_check_runs")
def test_a_session_survives_kills_at_random_points(world, record_property, seed):
    chaos = Chaos(world, seed)

    chaos.play()

    record_property("faults", " ".join(fault for fault, _ in chaos.struck))
    events = [event for event in world.cli("events").lines if event["session_id"] != SYSTEM_SESSION]
    endings = [event["data"] for event in events if event["type"] == "SESSION_ENDED"]
    assert [ending["outcome"] for ending in endings] == ["verified"], chaos.said()
    branch = endings[0]["branch"]
    assert world.git("branch", "--format=%(refname:short)").split() == [branch, "main"]
    assert world.git("diff", "--name-only", "main", branch).split() == sorted(FILES)
    assert {path: world.git("show", f"{branch}:{path}") + "\n" for path in FILES} == FILES
    assert [event for event in chaos.announced() if event not in events] == []
    assert chaos.bought_again(events) == []
    assert world.cli("verify").code == 0
    assert world.cli("replay", events[0]["session_id"], "--check").code == 0
    until(lambda: not processes_of(world.folder), 20)
