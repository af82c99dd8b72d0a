"""A sandbox that is stopped and continued while its tests run."""

from contextlib import suppress

import psutil

from tests.support.waiting import until
from tests.support.world import BROKEN_CALC, CALC, TESTS, wait_for

# Being continued stands for a time limit that has passed, so that nobody has to wait for one.
TIMED = """

def test_in_time():
    import os, pathlib, signal, time

    late = []
    signal.signal(signal.SIGCONT, lambda *_: late.append(True))
    pathlib.Path("waiting").touch()
    while not os.path.exists("go"):
        time.sleep(0.02)
    assert not late
"""


def test_a_new_test_that_fails_for_being_frozen_is_run_again(world):
    world.project({"calc.py": BROKEN_CALC})
    world.branch({"calc.py": CALC, "test_calc.py": TESTS + TIMED}, "chore: add")
    process = world.spawn("check", "--repo", world.repo, "--json", real_hosts=True)

    def waiting():
        with suppress(FileNotFoundError):
            return list(world.home.glob("cache/sessions/*/*/files/waiting"))

    def let_go():
        for mark in waiting() or ():
            with suppress(FileNotFoundError):
                mark.rename(mark.with_name("go"))
        return process.poll() is not None

    until(waiting)
    children = psutil.Process(process.pid).children(recursive=True)
    for act in (psutil.Process.suspend, psutil.Process.resume):
        for child in children:
            with suppress(psutil.NoSuchProcess):
                act(child)
    until(let_go, 180)

    result = wait_for(process)
    runs = [each for each in world.data(result.session, "CHECKS_COMPLETED") if each["frozen"]]
    assert result.ending == (0, "verified")
    assert ["test_calc.py::test_in_time"] in [each["test"]["failing"] for each in runs]
    assert world.cli("replay", result.session, "--check").code == 0
