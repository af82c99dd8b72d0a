"""The second host of a registry is at the gate of the first."""

import hashlib
import json
import socket
import tarfile
import threading
import zipfile
from contextlib import suppress

import pytest

from tests.services.workspace.network.browsing import answer, fetch
from tests.support.repositories import plant
from tests.support.web import serving
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.workspace.network import default_registries
from wakeline.services.workspace.network.default_registries import GRADLE_SAMPLE, hosts_behind, probe_urls
from wakeline.services.workspace.network.hosts import Host

OF_THE_PORTAL = "org/gradle/api/internal/artifacts/BaseRepositoryFactory.class"
CRATE = '[package]\nname = "{}"\nversion = "1.0.0"\n'


def publish_crate(folder, downloads):
    plant(folder, {"shout/Cargo.toml": CRATE.format("shout"), "shout/src/lib.rs": ""})
    with tarfile.open(folder / "shout.crate", "w:gz") as archive:
        archive.add(folder / "shout", "shout-1.0.0")
    digest = hashlib.sha256((folder / "shout.crate").read_bytes()).hexdigest()
    entry = {"name": "shout", "vers": "1.0.0", "deps": [], "cksum": digest, "features": {}}
    config = {"dl": f"http://{downloads.host}/{{crate}}.crate"}
    plant(folder, {"index/config.json": json.dumps(config), "index/sh/ou/shout": json.dumps(entry)})


async def test_one_approval_lets_cargo_fetch_from_its_index_and_its_download_host(bench, tmp_path):
    with serving(tmp_path / "web", "127.0.0.2") as index, serving(tmp_path / "web", "127.0.0.3") as downloads:
        publish_crate(tmp_path / "web", downloads)
        bench.environ |= {"CARGO_REGISTRIES_OWN_INDEX": f"sparse+http://{index.host}/index/"}
        await bench.start({"Cargo.toml": CRATE.format("app"), "src/lib.rs": ""}, test="cargo fetch --offline")
        added = await bench.bash("""printf '[dependencies.shout]\nversion = "1"\nregistry = "own"' >>Cargo.toml""")

        gate = await bench.request(bench.checks_of(added.tree), GateOpened)
        assert (gate.hosts, index.asked, downloads.asked) == ((index.host, downloads.host), ["/index/config.json"], [])
        checks = await bench.request(answer(gate, True), ChecksCompleted)

    assert checks.test.passed and downloads.asked == ["/shout.crate"], checks.test


async def test_gradles_own_registry_is_asked_where_it_redirects_but_not_one_that_the_repository_names(bench, tmp_path):
    with serving(tmp_path, "127.0.0.2", to="127.0.0.3:4000") as portal, serving(tmp_path, "127.0.0.4") as named:
        library = tmp_path / "user/.gradle/wrapper/dists/gradle-9-bin/a/gradle-9/lib/plugins"
        library.mkdir(parents=True)
        with zipfile.ZipFile(library / "gradle-dependency-management-9.jar", "w") as jar:
            jar.writestr(OF_THE_PORTAL, f"\x01\x00\x19http://{portal.host}/m2\x01")
        bench.environ |= {"HOME": str(tmp_path / "user"), "PATH": str(library)}
        theirs = {"settings.gradle": f"maven {{ url 'http://{named.host}/m2' }}"}
        await bench.start(theirs | {".npmrc": f"registry=sparse+http://{named.host}/a\n"})

        await bench.bash(f"{fetch(portal.host)}; {fetch(named.host)}; ./gradlew")

    assert (await bench.first(GateOpened)).hosts == (portal.host, "127.0.0.3:4000", named.host)
    assert (portal.asked, named.asked) == ([f"/m2/{GRADLE_SAMPLE}"], [])


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ('index = "sparse+https://m.test/a/"', "config.json"),
        ("<mirrorOf>*</mirrorOf><url>https://m.test/a</url>", GRADLE_SAMPLE),
        ('homepage = "https://m.test/a"', None),
        ('index = "sparse+https://m.test/a?b="', None),
        ('index = "sparse+https://m.test:8443/a"', None),
    ],
)
def test_only_a_registry_on_the_refused_host_is_asked(settings, path):
    assert probe_urls(settings, Host("m.test", 443)) == ([f"https://m.test/a/{path}"] if path else [])


def test_a_registry_that_never_ends_its_answer_is_given_up_on(monkeypatch):
    monkeypatch.setattr(default_registries, "REGISTRY_SECONDS", 0.3)
    is_over = threading.Event()

    def drip(server):
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while not is_over.wait(0.05):
                client.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, args=(server,), daemon=True).start()
        host = Host(*server.getsockname())
        assert hosts_behind([f"http://{host}/config.json"]) == [host]
    is_over.set()
