import asyncio
import os
import signal
from contextlib import ExitStack

import pytest

from tests.support import steady_checks
from tests.support.nats import NatsServer, run_nats_here
from tests.support.postgres import Postgres, private_postgres
from tests.support.steady_machine import skip_steady_toolchains
from tests.support.webhooks import receiving
from tests.support.world import World
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.event_store.service import serve_store
from wakeline.launcher.process import tune_process

# A shell ignores SIGINT in what it starts in the background, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
tune_process()
steady_checks.share_steady_checks()
skip_steady_toolchains()

KNOWN_SECRET = "sk-known-0123456789abcdef"


@pytest.fixture(scope="session", autouse=True)
def none_of_the_callers_settings():
    for name in [name for name in os.environ if name.startswith("WAKELINE_")]:
        del os.environ[name]


def in_containers(request):
    return request.config.pluginmanager.hasplugin("tests.engines.containers")


@pytest.fixture
def run_nats(request):
    """Starts a nats-server with the given arguments, whose files are under `tmp_path`."""
    return request.getfixturevalue("run_nats_in_container") if in_containers(request) else run_nats_here


@pytest.fixture
def nats_server(tmp_path, run_nats):
    server = NatsServer(tmp_path / "nats", run_nats)
    server.start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def postgres(request):
    kind = request.getfixturevalue("postgres_in_container") if in_containers(request) else Postgres
    with private_postgres(kind) as server:
        yield server


@pytest.fixture
def store_place(tmp_path):
    return tmp_path / "store"


@pytest.fixture
async def log(nats_server, store_place):
    """A client of a real store on a real bus. It knows the secret `log.secrets.values[0]`."""
    ready, finished = asyncio.Event(), asyncio.Event()

    async def keep_store():
        async with Bus.connect(nats_server.url) as bus, serve_store(bus, store_place):
            ready.set()
            await finished.wait()

    store = asyncio.create_task(keep_store())
    await asyncio.wait_for(ready.wait(), 30)
    async with Bus.connect(nats_server.url) as bus:
        yield Log(bus, Secrets([KNOWN_SECRET]))
    finished.set()
    await store


@pytest.fixture(scope="session")
def steady_results(tmp_path_factory):
    """One folder for all of xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "steady-checks"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def world(tmp_path, monkeypatch, steady_results):
    monkeypatch.setenv(steady_checks.FOLDER, str(steady_results))
    with ExitStack() as stack:
        yield World(tmp_path, monkeypatch, stack, warm=True)


@pytest.fixture
def receiver():
    """Of webhooks. Its `table` goes into the config."""
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def every_check_runs(world, monkeypatch):
    """For a test of how checks are run, cached or cut short. No result comes from another test."""
    monkeypatch.delenv(steady_checks.FOLDER)
