"""`wakeline service` processes on one NATS, each with a home folder of its own."""

import os
import re
import subprocess
from contextlib import ExitStack

import httpx

from tests.support.forking import WAKELINE, Forked
from tests.support.ports import free_port
from tests.support.waiting import until
from wakeline.launcher.hosting.nats_server import find_nats_server

NAMES = ("workspace", "memory", "guardian", "reviewer", "coder", "planner", "conductor", "gateway", "event_store")
CALL_MODELS = ("planner", "coder", "reviewer", "guardian", "memory")
TOKEN = "cluster-token-7d41c0de9a"


class Member:
    def __init__(self, home, arguments, environ):
        self.home = home
        self._output = home.with_suffix(".log")
        environ = {**environ, "WAKELINE_HOME": str(home)}
        with self._output.open("a") as log:
            self.process = Forked([*WAKELINE, *arguments], stdout=log, stderr=log, env=environ)

    @property
    def log(self):
        return self._output.read_text()

    @property
    def url(self):
        return self.says(r'dashboard are at ([^"]+)' if "gateway" in self.home.name else r'probes at ([^"]+)')[1]

    def says(self, pattern):
        until(lambda: re.search(pattern, self.log) or self.process.poll() is not None, 120)
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def exit_code(self):
        return self.process.wait(120)

    def signal(self, number):
        self.process.send_signal(number)

    def probe(self, path):
        reply = httpx.get(self.url + path, trust_env=False, timeout=30)
        return reply.status_code, reply.json()["status"]

    def files(self, name):
        """Those of this name in the workspaces that it has made."""
        return list(self.home.glob(f"cache/sessions/*/*/files/{name}"))


class Cluster(ExitStack):
    def __init__(self, world):
        super().__init__()
        self.members = []
        self._world = world
        self._credentials = world.folder / "credentials"

    def configure_nats(self):
        """With a user for each service, as `wakeline nats-config` writes them."""
        assert self._world.cli("nats-config", self._credentials, "--server", f"127.0.0.1:{free_port()}").code == 0

    def start_nats(self):
        command = [find_nats_server(), "-c", self._credentials / "nats-1.conf", "-sd", self._credentials]
        self.callback(self.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

    def nats_url(self, name):
        return (self._credentials / f"{name}.env").read_text().strip().partition("=")[2]

    def start(self, name, *flags):
        environ = {**os.environ, "WAKELINE_NATS_URL": os.environ.get("WAKELINE_NATS_URL") or self.nats_url(name)}
        if name == "gateway":
            environ["WAKELINE_TOKEN"] = TOKEN
        if name not in CALL_MODELS:
            del environ["OPENAI_API_KEY"]
        return self.command(name, ["service", name, "--port", 0, *flags], environ)

    def command(self, name, arguments, environ=os.environ):
        home = self._world.folder / f"{name}{len(self.members)}"
        home.mkdir()
        (home / "config.toml").write_text((self._world.home / "config.toml").read_text())
        member = Member(home, arguments, environ)
        self.enter_context(member.process)
        self.members.append(member)
        return member
