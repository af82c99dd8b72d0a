"""Runs a server, and ends its whole process group when either the server or Wakeline has gone, even by SIGKILL.

Run as a script, as the leader of a new group: `reaper.py PARENT_PID PROGRAM [ARGUMENT...]`.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

POLL_SECONDS = 0.25


def run(parent: int, command: list[str]) -> None:
    # The server gets the group's SIGTERM too, and may ignore it.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    while server.returncode is None and os.getppid() == parent:
        with suppress(subprocess.TimeoutExpired):
            server.wait(POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    run(int(sys.argv[1]), sys.argv[2:])
