"""An outside agent in a real container."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.real import CLAUDE, CODEX
from tests.agents.test_real_agents import ON_ANTHROPIC, ON_OPENAI, codes_and_reworks, serve
from tests.end_to_end.test_cluster import cluster, standing_by, start_in_the_worst_order
from tests.end_to_end.test_outside_coders import FINISH, FIX, HELLO, PLANS, configure, replays
from tests.end_to_end.test_outside_processes import both_run, stuck
from tests.engines import images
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

__all__ = ["bench", "cluster", "coder", "serve", "world"]

TEST = "python3 -c 'import calc; assert calc.add(2, 3) == 5'"


@pytest.fixture(scope="module")
def debian_image(engine):
    """It has no Node and no agent."""
    tools = [*images.shell_tools(), *images.python_and_git(), Path("/usr/bin/sort"), Path("/usr/bin/rev")]
    return images.import_image(engine, "wakeline-test-debian", [*tools, *images.c_libraries()])


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("agent", "others"), [(CLAUDE, ON_OPENAI), (CODEX, ON_ANTHROPIC)], ids=["claude", "codex"])
def test_a_real_agent_is_copied_in_and_codes_and_reworks_a_task(world, serve, monkeypatch, debian_image, agent, others):
    monkeypatch.setenv("WAKELINE_CONTAINERS__DEFAULT_IMAGE", debian_image)

    result = codes_and_reworks(world, serve, monkeypatch, agent, others, "--test", TEST)

    assert {each["kind"] for each in world.data(result.session, "SANDBOX_SPAWNED")} == {"docker"}


def test_an_agent_that_lacks_a_library_is_started_once_and_the_session_waits(world, tmp_path):
    program = shutil.copy("/usr/bin/apt-get", tmp_path / "mine")
    world.configure(f'[agents.mine]\ncommand = ["{program}"]\n')

    result = world.run(Crew({}, plans=PLANS), "--coder", "mine", "--test", TEST)

    assert result.ending == (3, "waiting"), result.stderr
    assert [each["kind"] for each in world.data(result.session, "agent.turn_failed")] == ["setup"]
    assert "its sandbox lacks libapt" in result.stderr and "use an image that has it" in result.stderr, result.stderr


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

    write(tmp_path, {"script": "#!/usr/bin/perl\n"})
    coder.configure(command=(str(tmp_path / "script"),))
    with pytest.raises(Refused, match="the image has no perl"):
        await coder.start()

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
