"""An outside agent's process when Wakeline is killed."""

from tests.end_to_end.test_moving import move_home
from tests.end_to_end.test_outside_coders import FINISH, FIX, PLANS, configure, prompts
from tests.support.chaos import processes_of
from tests.support.crew import Crew
from tests.support.waiting import until
from tests.support.world import CALC

__all__ = ["move_home"]


def stuck(name):
    """Leaves a daemon and half of a change, and never ends. Both processes are known by `name`."""
    return "bash", f"touch half.txt; setsid bash -c 'exec -a {name} sleep 600' & exec -a {name} sleep 600"


def both_run(name):
    return [each.cmdline()[0] for each in processes_of(name)].count(str(name)) == 2


def stored(world):
    return [each for each in world.cli("events").lines if each["type"] == "agent.conversation_stored"]


def test_nothing_outlives_a_kill_and_the_conversation_moves_with_the_session(world, move_home):
    """With no sandbox, where the kernel does not end them."""
    mark, archive = world.folder / "agent/child", world.folder / "session.jsonl"
    configure(world, {"was cut off": [("recall",), FINISH], "": [FIX, stuck(mark)]})
    world.script(Crew({}, plans=PLANS))
    process = world.spawn("run", "Fix add", "--repo", world.repo, "--coder", "scripted", "--sandbox", "none", "--yes")
    until(lambda: both_run(mark))
    session = until(lambda: stored(world))[0]["session_id"]

    process.kill()
    until(lambda: not processes_of(world.folder / "agent"))

    assert world.cli("export", session, "-o", archive).code == 0
    config = (world.home / "config.toml").read_text()
    move_home()
    (world.home / "config.toml").write_text(config)
    assert world.cli("import", archive).code == 0
    result = world.cli("resume", session, "--yes", "--json", "--sandbox", "none")

    assert result.ending == (0, "verified") and world.delivered(result, "calc.py") == CALC
    assert "Mend add" in prompts(world, session)[0][0]
    assert not processes_of(world.folder / "agent")
