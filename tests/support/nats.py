"""A real nats-server for tests that need a bus but not a whole host."""

import os
import shutil
import subprocess

from tests.support.ports import free_port
from tests.support.waiting import until


def run_nats_here(*arguments):
    program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "nats-server is not installed: run `make test`"
    return subprocess.Popen([program, *arguments], stderr=subprocess.DEVNULL)


class NatsServer:
    def __init__(self, folder, run=run_nats_here):
        self._run = run
        self.folder = folder
        self.port = free_port()
        self.process = None

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        for stale in self.folder.glob("*.ports"):
            stale.unlink()
        options = ["-a", "127.0.0.1", "-p", str(self.port), "-js", "-sd", self.folder, "--ports_file_dir", self.folder]
        self.process = self._run(*options)
        until(lambda: any(self.folder.glob("*.ports")))

    def kill(self):
        self.process.kill()
        self.process.wait()
