import asyncio
import threading

import pytest

from tests.support.crew import Crew, finish, plan, task, write
from tests.support.waiting import until
from wakeline.cli.actions.sessions import lift_pause
from wakeline.cli.connection import connect
from wakeline.contracts.base import Refused


async def lift(session_id, task_id):
    async with connect() as connection:
        return await lift_pause(connection, session_id, task_id, as_json=True)


def test_a_pause_holds_one_task_or_all_of_them_between_steps(world):
    first_is_paused = threading.Event()

    def pause_itself(asked):
        world.call("pause", asked.session, "--task", "T1", "--no-wait")
        first_is_paused.set()
        return write("one.txt", "1\n")

    def work_meanwhile(_):
        first_is_paused.wait(120)
        return write("two.txt", "2\n")

    def free_the_first_then_pause_all(asked):
        asyncio.run(lift(asked.session, "T1"))
        until(lambda: len(world.asked("T1")) == 2)
        world.call("pause", asked.session)
        return write("three.txt", "3\n")

    steps = {"T1": pause_itself, "T2": work_meanwhile, "T3": free_the_first_then_pause_all}
    tasks = plan(task("T1"), task("T2"), task("T3", depends_on=["T2"]))
    paused = world.run(Crew({id: [step, finish()] for id, step in steps.items()}, plans=[tasks]), "--test", "true")

    assert (*paused.ending, paused.final["cause"]) == (3, "waiting", "pause")
    story = [(each["type"], each["data"].get("task_id")) for each in world.events(paused.session)]
    held = story[story.index(("PAUSE_REQUESTED", "T1")) : story.index(("PAUSE_LIFTED", "T1"))]
    assert ("agent.model_replied", "T1") in held and ("TASK_COMPLETED", "T2") in held
    assert ("agent.model_requested", "T1") not in held
    stopping = story[story.index(("PAUSE_REQUESTED", None)) :]
    assert ("agent.model_replied", "T3") in stopping and ("agent.model_requested", "T3") not in stopping
    types = [type for type, _ in story]
    assert types.count("agent.model_requested") == types.count("agent.model_replied")

    with pytest.raises(Refused, match="leave out --task"):
        asyncio.run(lift(paused.session, "T1"))
    assert not asyncio.run(lift(paused.session, None))

    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified")
    assert [world.delivered(result, f"{name}.txt") for name in ("one", "two", "three")] == ["1\n", "2\n", "3\n"]
    assert [len(world.asked(id)) for id in steps] == [2, 2, 2]
