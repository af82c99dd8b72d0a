"""The real docker-compose.yml, Dockerfile and make-secrets.sh, in a copy of the repository."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.engines import deployment_images
from tests.engines.daemons import program
from tests.support.cluster import CALL_MODELS, NAMES
from tests.support.collector import collecting
from tests.support.crew import Crew, bash, finish
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.support.world import API_KEY

ROOT = Path(__file__).parents[2]
LOOK_AROUND = (
    "(id -u; grep -c : /proc/net/dev; grep CapEff /proc/self/status; cat /proc/*/environ | grep -ac NATS) >seen"
)

# What the private engine cannot do: it has no bridge, and cannot pull. So every container is on this machine's network,
# with a free port of loopback; NATS, PostgreSQL and the base image are made here; Qdrant and Jaeger are left out.
ON_LOOPBACK = """
    network_mode: host
    networks: !reset []
    ports: !reset []
    extra_hosts: ["nats:127.0.0.1", "postgres:127.0.0.1"]"""
OVERRIDE = """
services:
  qdrant: {{profiles: [absent]}}
  jaeger: {{profiles: [absent]}}
  nats:{loopback}
    image: {nats_image}
    entrypoint: [env, PATH=/usr/sbin]
    healthcheck: {{test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/{nats}"]}}
  postgres:{loopback}
    image: {postgres_image}
    environment: {{PGPORT: "{postgres}"}}
"""
SERVICE_OVERRIDE = """
  {name}:{loopback}
    environment:
      WAKELINE_LISTEN_HOST: 127.0.0.1
      WAKELINE_LISTEN_PORT: "{port}"
      PGPORT: "{postgres}"
      OTEL_EXPORTER_OTLP_ENDPOINT: {collector}
      WAKELINE_MEMORY__QDRANT_URL: ""
"""


class Stack:
    def __init__(self, folder):
        self.folder, self.secrets = folder, folder / "secrets"
        shutil.copytree(
            ROOT,
            folder,
            symlinks=True,
            ignore=shutil.ignore_patterns(".?*_cache", ".git", ".venv", ".tools", "secrets"),
        )

    def make_secrets(self):
        return subprocess.run(["sh", self.folder / "infra/make-secrets.sh"], capture_output=True, check=False)

    def try_compose(self, *arguments):
        command = [program("docker-compose"), *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def compose(self, *arguments):
        done = self.try_compose(*arguments)
        assert done.returncode == 0, (done.stdout + done.stderr)[-3000:] + self.try_compose("logs", "-n", "9").stdout
        return done.stdout

    def override(self, **values):
        """Gives the gateway's URL."""
        ports = {name: free_port() for name in (*NAMES, "nats", "postgres")}
        values |= {"loopback": ON_LOOPBACK, "nats": ports["nats"], "postgres": ports["postgres"]}
        services = "".join(SERVICE_OVERRIDE.format(name=name, port=ports[name], **values) for name in NAMES)
        (self.folder / "docker-compose.override.yml").write_text(OVERRIDE.format(**values) + services)
        for file in self.secrets.iterdir():
            text = file.read_text().replace("0.0.0.0:4222", f"127.0.0.1:{ports['nats']}")
            file.write_text(text.replace("@nats:4222", f"@nats:{ports['nats']}"))
        return f"http://127.0.0.1:{ports['gateway']}"


@pytest.fixture
def stack(world, docker_host):
    return Stack(world.folder / "checkout")


def test_each_container_gets_only_its_own_secrets_and_two_ports_are_published_on_loopback(stack):
    assert "secrets/" in stack.try_compose("config").stderr
    assert (stack.make_secrets().returncode, stack.make_secrets().returncode) == (0, 2)
    (stack.secrets / "models.env").write_text(f"OPENAI_API_KEY={API_KEY}\n")
    services = json.loads(stack.compose("config", "--format", "json"))["services"]

    def having(variable):
        return {name for name, service in services.items() if variable in service.get("environment", {})}

    assert set(services) == {*NAMES, "nats", "postgres", "qdrant", "jaeger"}
    published = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())}
    assert published == {("gateway", "127.0.0.1"), ("jaeger", "127.0.0.1")}
    assert having("OPENAI_API_KEY") == set(CALL_MODELS)
    assert (having("WAKELINE_STORE_URL"), having("WAKELINE_TOKEN")) == ({"event_store"}, {"gateway"})
    assert all(services[name]["environment"]["WAKELINE_NATS_URL"].startswith(f"nats://{name}:") for name in NAMES)
    assert [file.name for file in stack.secrets.iterdir() if file.stat().st_mode & 0o077] == ["config.toml"]


@pytest.mark.timeout(1200)
def test_the_compose_file_finishes_a_session_in_a_sandbox(
    world, stack, engine, nats_image, postgres_image, monkeypatch
):
    world.project({"wakeline.toml": 'test = "test -e calc.py"\nsetup = "mkdir -p ~/kept"\n'})
    world.script(Crew({"T1": [bash(LOOK_AROUND), finish()]}))
    assert stack.make_secrets().returncode == 0
    (stack.secrets / "config.toml").write_text((world.home / "config.toml").read_text() + 'embedder = "none"\n')
    (stack.secrets / "models.env").write_text(f"OPENAI_API_KEY={API_KEY}\nOPENAI_API_BASE={world.model.url}\n")
    monkeypatch.setenv("BASE", deployment_images.python(engine))
    monkeypatch.setenv("WAKELINE_TOKEN", (stack.secrets / "client.sh").read_text().rpartition("=")[2].strip())

    with collecting() as collector:
        url = stack.override(nats_image=nats_image, postgres_image=postgres_image, collector=collector.url)
        monkeypatch.setenv("WAKELINE_URL", url)
        try:
            stack.compose("up", "--build", "--detach", "--wait", "--wait-timeout", "600")
            result = world.cli("run", "Look around", "--repo", world.repo, "--yes", "--json")

            assert result.ending == (0, "verified")
            assert world.delivered(result, "seen").split() == ["10001", "1", "CapEff:", "0" * 16, "0"]
            # Each service sends its spans on a timer of its own.
            until(lambda: len({span.service for span in collector.trace("task T1") or ()}) >= 4, 120)
            assert httpx.get(f"{url}/metrics", trust_env=False).status_code == 401
            assert [each.name for each in engine.containers.list() if each.attrs["RestartCount"]] == []
        finally:
            stack.compose("down", "--volumes")
