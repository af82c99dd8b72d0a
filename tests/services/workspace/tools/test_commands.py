import subprocess
import sys
import uuid

import psutil
import pytest

from tests.support.repositories import make_repository
from tests.support.waiting import eventually, until
from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.conductor import WorkspaceReleased

KINDS = pytest.mark.parametrize("sandbox", ["local", "none"])


@pytest.fixture
def sleeper():
    """A command that lasts, and that no other process has."""
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def running(command):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == command.split()]


async def test_any_output_reaches_the_model_as_short_plain_text(bench):
    await bench.start({"a": "a"})
    flood = await bench.bash("echo start; yes | head -c 200000000; echo end")
    garbled = await bench.bash(r"printf 'a\xffb\0c\033[31md\033]0;title\007e'; exit 3")
    reading = await bench.bash("cat; git log --format=%s; git commit --allow-empty")

    assert flood.output.startswith("start\n") and flood.output.endswith("end\n[Exit code 0]")
    assert "[... 199,98" in flood.output and len(flood.output) < 16_100
    assert (garbled.output, garbled.exit_code, garbled.is_error) == ("a\ufffdbcde\n[Exit code 3]", 3, True)
    assert "Start" in reading.output and "empty commit message" in reading.output
    assert (await bench.bash("echo \0")).is_error
    peak = await bench.bash("grep VmHWM /proc/$PPID/status")
    assert int(peak.output.split()[1]) < 100_000, "the runner's memory, in kB, does not grow with the output"


async def test_no_command_waits_for_a_person_or_changes_the_next_ones_variables(bench):
    await bench.start({"a": "a"})
    assert (await bench.bash("read -r answer </dev/tty")).exit_code == 1
    assert (await bench.bash("$PAGER a; $EDITOR a; cd /tmp; export A=1; set -e; exec true")).exit_code == 0
    assert (await bench.bash("false; echo $PWD$A; exit 7")).output == "/tmp\n[Exit code 7]\n[Bash is in /tmp.]"


@KINDS
async def test_a_timeout_ends_the_whole_process_tree_and_no_other_job(bench, sandbox, sleeper):
    await bench.start({"a": "a"}, sandbox=sandbox)
    await bench.bash("sleep 600", run_in_background=True)
    await bench.bash(f"(env -i setsid {sleeper}1 &)")
    await eventually(lambda: running(f"{sleeper}1"))
    daemons = "; ".join(f"({way} {sleeper} &)" for way in ("setsid", "env -i", "env -i setsid"))
    result = await bench.bash(f"echo so far; {daemons}; {sleeper}", timeout=1)

    assert result.is_error and result.output.startswith("so far\n[Timed out after 1 s")
    assert not running(sleeper) and running(f"{sleeper}1")
    assert "status: running" in (await bench.call("Monitor", id=1)).output


@KINDS
async def test_a_child_left_behind_does_not_hold_the_call_and_ends_with_the_workspace(bench, sandbox, sleeper):
    await bench.start({"a": "a"}, sandbox=sandbox)
    assert (await bench.bash(f"setsid {sleeper} &")).exit_code == 0
    await eventually(lambda: running(sleeper))
    await bench.say(bench.use("Bash", command=f"{sleeper}; true"))
    await eventually(lambda: len(running(sleeper)) == 2)

    assert (await bench.request(WorkspaceReleased(workspace_id="w"), ToolCompleted)).is_error
    await eventually(lambda: not list((bench.cache / "sessions/s1").iterdir()))
    assert not running(sleeper)


async def test_monitor_waits_for_a_pattern_or_the_end_and_finish_stops_jobs(bench, sleeper):
    await bench.start({"a": "a"})
    await bench.bash("echo ready; until [ -e go ]; do sleep 0.01; done; printf ééé; exit 2", run_in_background=True)
    ready = await bench.call("Monitor", id="1", wait_seconds=600, pattern="^ready$")
    await bench.bash("touch go")
    ended = await bench.call("Monitor", id="1", wait_seconds=600, tail_bytes=5)
    await bench.bash(sleeper, run_in_background=True)
    await bench.call("finish", summary="done")

    assert "status: running" in ready.output and "pattern: matched" in ready.output
    assert "failed (exit code 2)" in ended.output and ended.output.endswith("output:\néé")
    assert "status: killed" in (await bench.call("Monitor", id="2")).output and not running(sleeper)
    assert "no job" in (await bench.call("Monitor", id="3")).output
    assert "regular expression" in (await bench.call("Monitor", id="1", pattern="(")).output


HOST = """
import asyncio, os, sys
from pathlib import Path
from wakeline.contracts.settings import Containers, Limits
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import open_provider
from wakeline.services.workspace.sandboxes.confinement import PassedSecrets
from wakeline.services.workspace.workspace import Workspace

async def main(folder, kind, command):
    clone = Clone(folder / "home/cache", inspect_repository(folder / "repo", None))
    clone.prepare()
    provider = open_provider(Confinement(kind, Limits(), Containers()), clone, os.environ, folder / "home")
    backend = provider.backend(folder / "home/cache/w")
    workspace = Workspace(None, clone, backend, "w", PassedSecrets())
    await workspace.reset(clone.repository.base_tree)
    await workspace.sandbox.start("job", command, workspace.environ({}))
    await workspace.sandbox.wait("job", 600)

asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
"""


@KINDS
def test_no_process_survives_kill_9_of_the_host(tmp_path, sandbox, sleeper):
    make_repository(tmp_path / "repo", {"a": "a"})
    with subprocess.Popen([sys.executable, "-c", HOST, tmp_path, sandbox, f"setsid {sleeper} & {sleeper}"]) as host:
        try:
            until(lambda: len(running(sleeper)) == 2)
        finally:
            host.kill()
    until(lambda: not running(sleeper))
