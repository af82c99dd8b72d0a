"""A change to the declared dependencies, in a project with no `setup`."""

import json

from tests.support.crew import Crew, bash, finish, write
from tests.support.registries import npm_project, publish_to_npm
from tests.support.repositories import make_repository, plant
from tests.support.web import serving


def node_test(claim):
    return f'require("node:test")("{len(claim)}", () => require("assert")({claim}));'


def test_a_package_that_a_coder_adds_is_installed_for_the_checks_and_survives_a_conflict(world, monkeypatch):
    use = bash("node -p 'require(\"shout\").toUpperCase()'")

    first = [write("notes.txt", "one\n"), finish()]
    second = [
        *(bash("npm install shout"), bash("npm install shout"), write("notes.txt", "two\n")),
        *(write("shout.test.js", node_test("require('shout') == 'shout'")), finish()),
        *(use, write("notes.txt", "one\ntwo\n"), finish()),
    ]
    files = npm_project({}) | {"old.test.js": node_test("1"), "notes.txt": "\n"}
    plant(make_repository(world.repo, files), {"node_modules/.package-lock.json": "{}"})
    with serving(world.folder / "registry") as registry:
        publish_to_npm(world.folder / "registry", registry.host, "shout")
        monkeypatch.setenv("npm_config_registry", f"http://{registry.host}")

        stopped = world.run(Crew({"T1": first, "T2": second}), "--test", "node --test")
        assert (stopped.ending, registry.asked) == ((3, "waiting"), [])
        assert world.cli("approve", stopped.session).code == 0
        result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified")
    assert [each["cause"] for each in world.data(result.session, "TASK_RETURNED")] == ["conflict"]
    assert "SHOUT" in world.asked("T2")[6].last
    assert "shout" in json.loads(world.delivered(result, "package.json"))["dependencies"]
    assert [path.name for path in (world.repo / "node_modules").iterdir()] == [".package-lock.json"]


def test_a_version_that_does_not_exist_is_not_verified_and_the_coder_is_told_why(world, monkeypatch):
    world.project({"requirements.txt": "pytest\n"})
    with serving(world.folder) as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{index.host}")
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.host}")
        monkeypatch.setenv("WAKELINE_ALLOWED_HOSTS", json.dumps([index.host]))

        result = world.run(Crew({"T1": [write("requirements.txt", "pytest==999.0\n"), finish()]}))

    assert result.ending == (1, "failed")
    assert "The checks will install" in world.asked("T1")[1].last
    told = str(world.asked("T1")[2].messages[-1])
    assert "requirements.txt cannot be installed" in told and "pytest==999.0" in told.partition("The installer")[2]
