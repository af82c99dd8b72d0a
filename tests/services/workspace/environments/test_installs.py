"""With no `setup`, real installers follow the manifests, from registries on loopback."""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.services.workspace.environments.test_environments import without_overlays
from tests.services.workspace.local.python_environments import PYPROJECT, install
from tests.services.workspace.network.browsing import answer
from tests.support.registries import npm_project, publish_to_npm, publish_wheel
from tests.support.repositories import make_repository, plant
from tests.support.web import serving
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.workspace import ChecksCompleted

TOOLS = Path(__file__).parents[4] / ".tools/bin"
RUNNER = """\
import importlib.util, os
def main():
    print(*(name for name in ("old", "new", "extra") if importlib.util.find_spec(name)), os.getenv("HTTP_PROXY"))
"""


@pytest.fixture
def registry(bench, tmp_path):
    bench.environ = {"HOME": str(tmp_path / "user"), "PATH": f"{TOOLS}:{os.environ['PATH']}"}
    with serving(tmp_path / "registry") as server:
        server.folder = tmp_path / "registry"
        yield server


async def writing(bench, files, workspace="w"):
    steps = (f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())
    return (await bench.bash("; ".join(steps), workspace)).tree


def virtualenv(place, *wheels):
    venv.create(place, symlinks=True)
    subprocess.run([TOOLS / "uv", "pip", "install", "-q", "--no-cache", "--python", place, *wheels], check=True)
    return place


def listing(folder):
    return sorted((str(path), path.lstat().st_mtime_ns) for path in folder.rglob("*"))


async def test_npm_adds_to_one_package_of_a_monorepo_and_holds_it_to_its_lock_file(bench, registry, tmp_path):
    old, new = (publish_to_npm(registry.folder, registry.host, name) for name in ("old", "new"))

    def in_web(files):
        return {f"web/{path}": text for path, text in files.items()}

    repo = make_repository(bench.repo, in_web(npm_project({"old": old})) | {"api/package.json": "{}"})
    plant(repo, {"web/node_modules/old/package.json": '{"name": "old", "version": "1.0.0"}', "api/node_modules/a": ""})
    plant(tmp_path / "user", {".npmrc": f"registry=http://{registry.host}\n"})
    untouched = listing(repo)
    await bench.start(test="test ! -e web/built && echo */node_modules/*", allowed=(registry.host,))

    swapped = await writing(bench, in_web(npm_project({"new": new}, scripts={"prepare": "touch built"})))
    assert (await bench.check(swapped)).test.output == "api/node_modules/a web/node_modules/new\n"
    assert registry.asked == ["/-/new-1.0.0.tgz"]

    unlocked = await writing(bench, {"web/package.json": npm_project({"new": new, "old": old})["package.json"]})
    refusal = (await bench.check(unlocked)).test
    assert "web/package.json" in refusal.cannot_run and "in sync" in refusal.cannot_run
    assert "Missing: old@1.0.0 from lock file" in refusal.output

    registry.asked.clear()
    released = await writing(
        bench, in_web(npm_project({"new": new}, version="2.0.0", scripts={"prepare": "touch built"}))
    )
    assert (await bench.check(released)).test.output == "api/node_modules/a web/node_modules/new\n"
    assert (registry.asked, [each for each in listing(repo) if each not in untouched]) == ([], [])


@pytest.mark.parametrize(("place", "overlays"), [("outside", True), ("inside", False)])
async def test_python_packages_are_added_to_what_the_user_has(bench, registry, tmp_path, monkeypatch, place, overlays):
    if not overlays:
        monkeypatch.setenv("PATH", bench.environ["PATH"])
        without_overlays(bench, tmp_path, monkeypatch)
    make_repository(bench.repo, {"requirements.txt": "old\n"})
    wheels = publish_wheel(tmp_path, "runner", RUNNER, script="run"), publish_wheel(tmp_path, "old")
    theirs = virtualenv(tmp_path / "env" if place == "outside" else bench.repo / ".venv", *wheels)
    publish_wheel(registry.folder, "new")
    publish_wheel(registry.folder, "extra")
    bench.environ |= {"VIRTUAL_ENV": str(theirs), "UV_DEFAULT_INDEX": f"http://me:hunter2@{registry.host}"}
    untouched = listing(theirs)
    await bench.start(test="run")

    tree = await writing(bench, {"requirements.txt": "new\n"})
    gate = await bench.request(bench.checks_of(tree), GateOpened)
    checks = await bench.request(answer(gate, True), ChecksCompleted)
    await bench.workspace("next", tree)

    assert (gate.hosts, checks.test.output) == ((registry.host,), "new None\n")
    assert (await bench.bash("uv pip install -q extra; env | grep hunter2; run", "next")).output[:10] == "new extra "
    await bench.resume()
    assert (await bench.bash("run", "next")).output.startswith("new extra ")
    assert listing(theirs) == untouched


async def test_an_agent_keeps_what_it_installed_and_gets_what_a_merge_brings(bench, registry, tmp_path):
    make_repository(bench.repo, {"requirements.txt": ""})
    virtualenv(bench.repo / ".venv", publish_wheel(tmp_path, "runner", RUNNER, script="run"))
    for name in ("new", "extra"):
        publish_wheel(registry.folder, name)
    plant(tmp_path / "user", {".config/uv/uv.toml": f'index-url = "http://{registry.host}"'})
    await bench.start(allowed=(registry.host,))
    await bench.workspace("other", bench.base)
    await bench.bash("uv pip install -q extra")

    await bench.workspace("w", await writing(bench, {"requirements.txt": "<<<<<<< ours\n"}, "other"))
    conflicted = (await bench.bash("run")).output
    await bench.workspace("w", await writing(bench, {"requirements.txt": "new\n"}, "other"))

    assert conflicted.startswith("extra ") and "requirements.txt cannot be installed" in conflicted
    assert (await bench.bash("run")).output.startswith("new extra ")


async def test_one_approval_does_for_a_registry_at_a_private_address(bench, registry, tmp_path):
    # The resolver reads this name as 127.0.0.1, and asks no server.
    name = f"0x7f000001:{registry.server_port}"
    publish_wheel(registry.folder, "new")
    plant(tmp_path / "user", {".pip/pip.conf": f"[global]\nindex-url = http://{name}\ntrusted-host = {name}\n"})
    bench.environ["PATH"] = f"{sys.base_prefix}/bin:/usr/bin"
    await bench.start({"requirements.txt": ""}, test="python3 -c 'import new, pip'")
    tree = await writing(bench, {"requirements.txt": "new\n"})

    gate = await bench.request(bench.checks_of(tree), GateOpened)
    checks = await bench.request(answer(gate, True), ChecksCompleted)

    assert gate.hosts == (name, registry.host) and f"0x7f000001 leads to {registry.host}, a private" in gate.flags[0]
    assert checks.test.passed and await bench.events(GateOpened) == [gate]


async def test_without_the_projects_own_tool_what_is_installed_follows_its_lock_file(bench, registry, tmp_path):
    def lock(version):
        return "".join(f'[[package]]\nname = "{name}"\nversion = "{version}"\n' for name in ("old", "for-windows"))

    make_repository(bench.repo, {"pdm.lock": lock("1.0")})
    virtualenv(bench.repo / ".venv", publish_wheel(tmp_path, "old"))
    # Of another length, since Python trusts old bytecode for a source of the same size and second.
    publish_wheel(registry.folder, "old", version="2.10")
    bench.environ |= {"PATH": f"{TOOLS}:/usr/bin:/bin", "UV_DEFAULT_INDEX": f"http://{registry.host}"}
    await bench.start(test="python3 -c 'import old; print(old.VERSION)'", allowed=(registry.host,))

    assert (await bench.check(await writing(bench, {"pdm.lock": lock("2.10")}))).test.output == "2.10\n"


async def test_with_no_sandbox_the_users_virtualenv_is_not_written(bench, registry, tmp_path):
    theirs = virtualenv(tmp_path / "env", publish_wheel(tmp_path, "runner", RUNNER, script="run"))
    publish_wheel(registry.folder, "new")
    bench.environ |= {"VIRTUAL_ENV": str(theirs), "UV_DEFAULT_INDEX": f"http://{registry.host}"}
    await bench.start({"requirements.txt": ""}, sandbox="none", test="run")

    checks = await bench.check(await writing(bench, {"requirements.txt": "new\n"}))

    assert checks.test.output == "new None\n"
    assert list(theirs.glob("lib/*/site-packages/new*")) == []


async def test_the_projects_installed_entry_points_follow_its_manifest(bench):
    def declaring(script):
        return {"pyproject.toml": f'{PYPROJECT}[project.scripts]\n{script} = "shop:{script}"\n'}

    shop = """from importlib.metadata import distributions
def new():
    print(*(point.value for each in distributions(name="shop") for point in each.entry_points))
"""
    repo = make_repository(bench.repo, declaring("old") | {"shop.py": shop, ".gitignore": "*.egg-info"})
    stale = "[console_scripts]\nold = shop:old\n"
    venv.create(repo / ".venv", symlinks=True)
    install(repo / ".venv", {"shop.pth": str(repo), "shop-1.0.dist-info/entry_points.txt": stale})
    plant(repo, {"Shop.egg-info/entry_points.txt": stale, ".venv/bin/old": "#!/bin/sh\n"})
    untouched = listing(repo)
    await bench.start(test="new && ! command -v old")

    checked = (await bench.check(await writing(bench, declaring("new")))).test

    assert (checked.output, checked.passed) == ("shop:new shop:new\n", True)
    assert listing(repo) == untouched
