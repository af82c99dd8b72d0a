"""Every test in this folder has the marker `engines`. An engine starts when the first test asks for it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.engines import daemons, deployment_images, images
from tests.services.workspace.conftest import bench

__all__ = ["bench"]


def pytest_ignore_collect(config):
    """The engines' clients are slow to import."""
    return "not engines" in config.option.markexpr or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.engines)


@pytest.fixture(scope="session")
def docker_host():
    """The private engine's address. It is also in DOCKER_HOST, so that nothing reaches another engine."""
    folder = Path(tempfile.mkdtemp(prefix="engine-"))
    try:
        with daemons.docker_engine(folder) as address, pytest.MonkeyPatch.context() as patch:
            patch.setenv("DOCKER_HOST", address)
            patch.setenv("DOCKER_CONFIG", str(folder / "client"))
            patch.setenv("DOCKER_BUILDKIT", "0")
            patch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
            yield address
    finally:
        # The engine leaves this behind once a container has had the network `host`.
        if os.path.ismount(network := folder / "exec/netns/default"):
            subprocess.run(["umount", network], check=True)
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def engine(docker_host):
    """A client of the private engine."""
    import docker

    with closing(docker.DockerClient(docker_host)) as client:
        yield client
        for container in client.api.containers(all=True):
            client.api.remove_container(container["Id"], force=True, v=True)


@pytest.fixture(scope="session")
def base_image(engine):
    """The name of an image with bash, a few common tools, git and Debian's Python."""
    return images.import_image(engine, "wakeline-test-base", [*images.shell_tools(), *images.python_and_git()])


@pytest.fixture(scope="session")
def nats_image(engine):
    return deployment_images.nats(engine)


@pytest.fixture(scope="session")
def postgres_image(engine):
    return deployment_images.postgres(engine)


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    with daemons.kubernetes_api(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server
