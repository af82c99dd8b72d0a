"""An outside agent in a real container."""

import shutil
import subprocess
import sys

import pytest

from tests.end_to_end.test_cluster import cluster, standing_by, start_in_the_worst_order
from tests.end_to_end.test_outside_coders import FINISH, FIX, HELLO, PLANS, configure, replays
from tests.end_to_end.test_outside_processes import both_run, stuck
from tests.engines.test_docker import bench, world
from tests.services.workspace.outside.conftest import coder
from tests.services.workspace.outside.every_kind import lives_through_a_task
from tests.services.workspace.outside.hosting import AGENT
from tests.services.workspace.outside.test_installation import write
from tests.support.chaos import processes_of
from tests.support.cluster import TOKEN
from tests.support.crew import Crew
from tests.support.waiting import until
from wakeline.contracts.base import Refused

__all__ = ["bench", "cluster", "coder", "world"]

TEST = "python3 -c 'import calc; assert calc.add(2, 3) == 5'"


async def test_an_agent_lives_through_a_task(bench, coder):
    await lives_through_a_task(bench, coder, "docker")


async def test_what_the_image_lacks_is_copied_in(bench, coder, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    write(packages, {"sdk/__init__.py": "", "sdk/.env": "x"})
    write(tmp_path, {"venv/bin/mine": f"#!HOME/venv/bin/python\nimport sdk\n{AGENT}"})
    coder.configure(command=(str(tmp_path / "venv/bin/mine"),))
    await bench.start({"a": ""}, sandbox="docker")
    await coder.start()
    assert await coder.run(f"ls -A /wakeline/agent{packages}/sdk") == "__init__.py\n"

    write(tmp_path, {"npm/lib/node_modules/mine/cli": "#!/usr/bin/env node\n", "npm/bin/node": ""})
    (tmp_path / "npm/bin/mine").symlink_to("../lib/node_modules/mine/cli")
    shutil.copy("/usr/bin/echo", tmp_path / "npm/bin/node")
    coder.configure(command=(str(tmp_path / "npm/bin/mine"),))
    said = await (await coder.start()).reader.read()
    assert said.decode() == f"/wakeline/agent{tmp_path}/npm/lib/node_modules/mine/cli\n"

    coder.configure(command=("no-such-agent",))
    with pytest.raises(Refused, match="neither the image nor this machine"):
        await coder.start()


def test_separate_services_finish_after_the_workspace_and_the_coder_are_killed(world, cluster, monkeypatch):
    first, second = (world.folder / "agent" / name for name in ("first", "second"))
    once_more = "bash", f"[ $(wc -l <starts) = 2 ] || {{ {stuck(second)[1]}; }}; rm starts"
    script = {
        "was cut off": [("bash", "echo >>starts"), once_more, ("model",), FINISH],
        "": [("model",), FIX, stuck(first)],
    }
    configure(world, script, model="openai/a")
    world.script(Crew({"T1": [HELLO]}, plans=PLANS))
    members = start_in_the_worst_order(cluster)
    monkeypatch.setenv("WAKELINE_URL", members["gateway"].url)
    monkeypatch.setenv("WAKELINE_TOKEN", TOKEN)
    run = cluster.command(
        "run", ["run", "Fix add", "--repo", world.repo, "--coder", "scripted", "--test", TEST, "--yes"]
    )

    for name, mark in (("workspace", first), ("coder", second)):
        until(lambda mark=mark: both_run(mark) or run.process.poll() is not None, 120)
        standing_by(cluster.start(name))
        members[name].process.kill()
        until(lambda mark=mark: not processes_of(mark))

    assert run.exit_code() == 0, run.log
    status = world.cli("status", "--json")
    assert world.git("diff", "--name-only", "main", status.final["ending"]["branch"]) == "calc.py"
    opened = world.data(status.session, "agent.conversation_opened")
    assert [each["how"] for each in opened] == ["new", "loaded", "loaded"]
    assert len(world.asked("T1")) == 2 and replays(world, status)
    assert {each["kind"] for each in world.data(status.session, "SANDBOX_SPAWNED")} == {"docker"}
