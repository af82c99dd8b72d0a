"""A real nats-server for tests that need a bus but not a whole host."""

import json
import os
import shutil
import subprocess

from tests.support.waiting import until


class NatsServer:
    def __init__(self, folder):
        self.folder = folder
        self.port = -1
        self.process = None

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "nats-server is not installed: run `make test`"
        self.folder.mkdir(parents=True, exist_ok=True)
        options = ["-a", "127.0.0.1", "-p", str(self.port), "-js", "-sd", self.folder, "--ports_file_dir", self.folder]
        self.process = subprocess.Popen([program, *options], stderr=subprocess.DEVNULL)
        ports = until(lambda: "".join(path.read_text() for path in self.folder.glob(f"*_{self.process.pid}.ports")))
        self.port = int(json.loads(ports)["nats"][0].rpartition(":")[2])

    def kill(self):
        self.process.kill()
        self.process.wait()
