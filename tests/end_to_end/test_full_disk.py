import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.crew import Crew, bash, finish
from tests.support.forking import WAKELINE
from tests.support.world import CONFIG, Result


@pytest.fixture
def small_disk(world):
    """The home folder on a disk of its own, in a mount namespace. Gives a way to run commands there, and its path."""
    mount = f'mount -t tmpfs -o size=80m tmpfs "{world.home}" && echo mounted && read _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh", "-c", mount], **pipes) as holder:
        assert holder.stdout.readline() == "mounted\n"

        def wakeline(*arguments):
            enter = ["nsenter", "-t", str(holder.pid), "--user", "--mount", "--preserve-credentials"]
            command = [*enter, *WAKELINE, *map(str, arguments)]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180)
            return Result(done.returncode, done.stdout, done.stderr)

        yield wakeline, Path(f"/proc/{holder.pid}/root{world.home}")


@pytest.mark.usefixtures("every_check_runs")
def test_a_full_disk_stops_work_clearly_and_the_session_resumes_once_there_is_room(world, small_disk):
    wakeline, home = small_disk
    (home / "config.toml").write_text(CONFIG)

    def fill_the_disk(_):
        with suppress(OSError), (home / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(b"x" * 4096)
        return bash("echo two >>log.txt")

    def finish_the_work(asked):
        return finish() if "two" in asked.last else bash("grep two log.txt || echo two | tee -a log.txt")

    world.project()
    greedy = "echo one >>log.txt; for n in 1 2 3; do head -c 200M /dev/zero >/tmp/big$n; done"
    world.script(Crew({"T1": [bash("fallocate -l 200M ~/big"), bash(greedy), fill_the_disk, finish_the_work]}))

    stopped = wakeline("run", "Log", "--repo", world.repo, "--test", "true", "--yes", "--json")

    assert stopped.ending == (3, "waiting")
    assert "is full" in stopped.stderr and "Traceback" not in stopped.stderr
    assert ["all that this disk can spare" in each.last for each in world.asked("T1")] == [False, True, True]

    # As if a sandbox had been killed in the middle of writing it.
    (home / "filler").rename(next(home.glob("cache/sessions/*/*/tmp")) / "big")
    resumed = wakeline("resume", "--yes", "--json")

    assert resumed.ending == (0, "verified")
    assert world.delivered(resumed, "log.txt") == "one\ntwo\n"
    assert wakeline("verify").code == 0
