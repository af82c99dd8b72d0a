import asyncio
import os

import psutil
import pytest

from tests.support.waiting import until
from wakeline.services.workspace.sandboxes.sandbox import ProcessTransport


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_a_start_that_is_cancelled_leaves_no_child_of_the_program(tmp_path):
    (noted := tmp_path / "pid").touch()
    script = f"sleep 100 >/dev/null 2>&1 & echo $! >{noted}; wait"
    starting = asyncio.create_task(ProcessTransport.start(["sh", "-c", script], os.environ))
    for _ in range(2):
        await asyncio.sleep(0)
    child = int(until(noted.read_text))

    starting.cancel()

    with pytest.raises(asyncio.CancelledError):
        await starting
    until(lambda: not is_running(child), 20)
