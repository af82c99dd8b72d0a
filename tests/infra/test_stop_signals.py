import signal
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, contextlib, signal
from wakeline.launcher.stop_signals import on_stop_signal, stop_requests

async def main():
    with on_stop_signal(lambda: print("called", flush=True)), {inner}():
        signal.raise_signal(signal.SIGTERM)
        print("went on", flush=True)
        signal.raise_signal(signal.SIGTERM)

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("inner", "printed"), [("contextlib.nullcontext", "called\n"), ("stop_requests", "called\nwent on\n")]
)
def test_a_callback_runs_at_the_first_signal_whether_or_not_that_ends_the_process(inner, printed):
    ran = subprocess.run([sys.executable, "-c", PROGRAM.format(inner=inner)], capture_output=True, text=True)

    assert (ran.returncode, ran.stdout) == (-signal.SIGTERM, printed)
