"""`wakeline service` processes on one NATS, each with a home folder of its own."""

import os
import re
import subprocess

import httpx

from tests.support.waiting import until

NAMES = ("workspace", "memory", "guardian", "reviewer", "coder", "planner", "conductor", "gateway", "event_store")
CALL_MODELS = ("planner", "coder", "reviewer", "guardian", "memory")
TOKEN = "cluster-token-7d41c0de9a"


class Member:
    def __init__(self, world, home, arguments, environ):
        self.home = home
        self._stderr = home.with_suffix(".log")
        with self._stderr.open("w") as stderr:
            self.process = world.spawn("service", *arguments, env=environ, stdout=subprocess.DEVNULL, stderr=stderr)

    @property
    def log(self):
        return self._stderr.read_text()

    @property
    def url(self):
        return self.says(r"dashboard are at (\S+)" if "gateway" in self.home.name else r"probes at (\S+)")[1]

    def says(self, pattern):
        until(lambda: re.search(pattern, self.log) or self.process.poll() is not None, 120)
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def probe(self, path):
        reply = httpx.get(self.url + path, trust_env=False, timeout=30)
        return reply.status_code, reply.json()["status"]

    def files(self, name):
        """Those of this name in the workspaces that it has made."""
        return list(self.home.glob(f"cache/sessions/*/*/files/{name}"))


class Cluster:
    def __init__(self, world, url_for):
        self.members = []
        self._world = world
        self._url_for = url_for

    def start(self, name, *flags):
        home = self._world.folder / f"{name}{len(self.members)}"
        home.mkdir()
        (home / "config.toml").write_text((self._world.home / "config.toml").read_text())
        environ = {**os.environ, "WAKELINE_HOME": str(home), "WAKELINE_NATS_URL": self._url_for(name)}
        if name == "gateway":
            environ["WAKELINE_TOKEN"] = TOKEN
        if name not in CALL_MODELS:
            del environ["OPENAI_API_KEY"]
        self.members.append(Member(self._world, home, [name, "--port", 0, *flags], environ))
        return self.members[-1]
