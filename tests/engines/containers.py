"""A pytest plugin that moves the servers of `nats_server`, `run_nats` and `postgres` into containers.

`make test-engines` runs the store's whole suite with it: `pytest -p tests.engines.containers tests/event_store`.
"""

from contextlib import ExitStack, suppress
from functools import partial

import psycopg
import pytest
from testcontainers.core.container import DockerContainer

from tests.engines.conftest import docker_host, engine, nats_image, postgres_image
from tests.engines.daemons import program
from tests.support.postgres import Postgres
from tests.support.waiting import until

__all__ = ["docker_host", "engine", "nats_image", "postgres_image"]


class Container:
    """Stands in for a `Popen`. `folder` is mounted at its own path, so tests can read and delete the server's files."""

    def __init__(self, image, folder, command, network):
        volumes = [(str(folder), str(folder), "rw")]
        container = DockerContainer(image, command=list(map(str, command)), volumes=volumes, network_mode=network)
        self._running = ExitStack()
        self._container = self._running.enter_context(container)

    def finish(self):
        with self._running:
            assert self._container.get_wrapped_container().wait()["StatusCode"] == 0, self._container.get_logs()

    def kill(self):
        self._running.close()

    def wait(self):
        """`kill` has waited."""


class PostgresInContainer(Postgres):
    def __init__(self, image, folder):
        super().__init__(folder)
        self._container = partial(Container, image, folder, network="none")

    def start(self):
        def answers():
            with suppress(psycopg.OperationalError):
                return self.administer("SELECT 1")

        self._server = self._container(["postgres", "-D", self.folder / "data"])
        until(answers)

    def stop(self):
        self._server.kill()

    def _run(self, program, *arguments):
        self._container([program, "--pgdata", self.folder / "data", *arguments]).finish()


@pytest.fixture
def run_nats_in_container(nats_image, tmp_path):
    return lambda *arguments: Container(nats_image, tmp_path, [program("nats-server"), *arguments], "host")


@pytest.fixture(scope="session")
def postgres_in_container(postgres_image):
    return partial(PostgresInContainer, postgres_image)
