import pytest

from tests.services.workspace.network.browsing import fetch
from tests.support.web import serving
from wakeline.contracts.conductor import GateOpened
from wakeline.services.workspace.network.access import installs


@pytest.mark.parametrize(
    "command",
    [
        "python3 -m pip install -q requests 2>&1 | tail -3",
        "cd api && .venv/bin/pip3.12 download x",
        "uv add httpx",
        "uv run --with rich python x.py",
        "pnpm --filter web add left-pad",
        "npm ci",
        "yarn",
        "cargo +nightly fetch",
        "go mod tidy",
        "./gradlew build",
        "make deps && make test",
    ],
)
def test_a_command_that_fetches_packages_needs_its_hosts(command):
    assert installs(command, "make deps")


@pytest.mark.parametrize(
    "command",
    ["pytest -k install", "uv run pytest", "npm test", "yarn test", "go test ./...", "cargo test", "make deps-report"],
)
def test_a_command_that_runs_tests_only_tries_them(command):
    assert not installs(command, "make deps")


async def test_only_a_needed_host_opens_a_gate(bench, tmp_path):
    with serving(tmp_path, "127.0.0.2") as site:
        await bench.start({"suite": fetch(site.host)})
        assert "Do without it" in (await bench.bash("bash suite")).output
        bench.settings = bench.settings.model_copy(update={"auto_approve": True})
        await bench.resume()
        assert "Do without it" in (await bench.bash(fetch(site.host))).output
        await bench.bash("pip() { bash suite; }; pip install succeeds-without-it")
        assert await bench.events(GateOpened) == []

        await bench.bash("pip() { bash suite; false; }; pip install shout")

    assert ([gate.hosts for gate in await bench.events(GateOpened)], site.asked) == ([(site.host,)], [])
