import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.waiting import eventually
from wakeline.event_store.helper_process import HelperEnded, HelperFailed, HelperProcess, Threads


async def test_a_failure_a_crash_or_a_cancelled_call_does_not_harm_the_next_call():
    helper = HelperProcess("the test", {"GIVEN": "yes"})
    assert await helper.call(os.getenv, "GIVEN") == "yes"
    assert await helper.call(os.getenv, "HOME") is None
    assert await helper.call(os.write, 1, b"noise") == 5
    with pytest.raises(HelperFailed, match="invalid literal"):
        await helper.call(int, "x")
    with pytest.raises(HelperEnded) as ended:
        await helper.call(os._exit, 7)
    assert ended.value.status == 7

    hanging = asyncio.create_task(helper.call(time.sleep, 600))
    assert await helper.call(bytes, 3_000_000, threads=Threads(2)) == bytes(3_000_000)
    hanging.cancel()
    assert await helper.call(abs, -1, threads=Threads(2)) == 1
    await helper.stop()
    assert not helper.is_running


async def test_a_helper_that_holds_the_gil_ends_when_its_parent_is_killed():
    program = """
import asyncio, os
from wakeline.event_store.helper_process import HelperProcess
async def main():
    helper = HelperProcess("the test", {})
    print(await helper.call(os.getpid), flush=True)
    await helper.call(sum, range(10**11))
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        helper = psutil.Process(int(parent.stdout.readline()))
        spent = helper.cpu_times().user
        await eventually(lambda: helper.cpu_times().user > spent + 0.03)
        parent.kill()

    def has_ended():
        try:
            return helper.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(has_ended)
