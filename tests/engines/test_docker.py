import asyncio
import io
import subprocess

import pytest

from tests.engines import images, workers
from tests.services.workspace.network.browsing import answer, contacts
from tests.services.workspace.sandboxes.every_kind import SETUP, EveryKind
from tests.support.crew import Crew, bash, finish, write
from tests.support.repositories import make_repository
from tests.support.waiting import until
from tests.support.web import serving
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.settings import Containers
from wakeline.contracts.workspace import SandboxSpawned

DOWNLOAD = """python3 -c "import urllib.request as u; u.urlretrieve('http://{host}/page', '/page')" """


def sandboxes(engine):
    return engine.containers.list(all=True, filters={"label": "wakeline=sandbox"}, ignore_removed=True)


@pytest.fixture
async def bench(bench, engine, base_image):
    bench.containers = Containers(default_image=base_image)
    yield bench
    await bench.stop()
    assert sandboxes(engine) == []


@pytest.fixture
def world(world, base_image, monkeypatch):
    monkeypatch.setenv("WAKELINE_SANDBOX", "docker")
    monkeypatch.setenv("WAKELINE_CONTAINERS__DEFAULT_IMAGE", base_image)
    return world


class TestDocker(EveryKind):
    kind = "docker"


async def test_the_set_up_goes_into_a_volume_and_the_hosts_dependencies_stay_out(bench, engine):
    make_repository(bench.repo, {"a": ""})
    (bench.repo / "node_modules/of-the-host").mkdir(parents=True)
    await bench.start(sandbox="docker", setup=f"{SETUP}; echo $RANDOM$RANDOM >~/stamp")
    look = "id -u; ls node_modules; touch /wakeline/kept/layer.tar 2>/dev/null || tool; cat ~/stamp"
    first = (await bench.bash(look)).output
    assert first.startswith("65534\nfrom the set-up\n")
    (container,) = sandboxes(engine)
    assert {mount["Type"] for mount in container.attrs["Mounts"]} == {"volume"}
    (name,) = [mount["Name"] for mount in container.attrs["Mounts"] if not mount["RW"]]

    await bench.resume()
    assert (await bench.bash(look)).output == first

    await bench.stop()
    engine.volumes.get(name).remove()
    await bench.resume()
    again = (await bench.bash(look)).output
    assert again != first and "from the set-up" in again

    (name,) = [mount["Name"] for mount in sandboxes(engine)[0].attrs["Mounts"] if not mount["RW"]]
    (manifest,) = bench.cache.glob("environments/*/layer/layer.json")
    manifest.unlink()
    await bench.stop()
    assert name not in [volume.name for volume in engine.volumes.list()]


async def test_a_dockerfile_is_built_from_the_base_and_asks_for_its_hosts(bench, base_image, tmp_path):
    (tmp_path / "page").write_text("fetched\n")
    with serving(tmp_path, "127.0.0.2") as site:
        dockerfile = (
            f"FROM {base_image}\nWORKDIR /app\nCOPY . .\nRUN touch stale\nRUN {DOWNLOAD.format(host=site.host)}"
        )
        starting = asyncio.create_task(bench.start({"Dockerfile": dockerfile}, sandbox="docker"))
        gate = await bench.first(GateOpened)
        assert (gate.hosts, site.asked) == ((site.host,), [])
        await bench.request(answer(gate, True), SandboxSpawned)
        await starting
    assert await contacts(bench) == {("image", site.host, result): 1 for result in ("refused", "reached")}

    await bench.bash("echo broken >Dockerfile")
    await bench.resume()
    assert (await bench.bash("pwd; ls; cat /page")).output == "/app\nDockerfile\nfetched\n[Exit code 0]"


def test_no_container_survives_kill_9_of_its_worker(engine, base_image, tmp_path):
    volumes = engine.volumes.list()
    with workers.killed_afterwards(tmp_path, "docker", base_image):
        assert len(sandboxes(engine)) == 1
    until(lambda: not sandboxes(engine) and len(engine.volumes.list()) == len(volumes))


def test_a_session_is_verified_and_can_be_visited_and_bisected(world, engine):
    world.project({"wakeline.toml": "test = \"python3 -c 'import test_calc; test_calc.test_add()'\"\n"})
    result = world.run(Crew({"T1": [bash("id -un >who"), write("later", ""), finish()]}))
    assert (result.ending, world.delivered(result, "who")) == ((0, "verified"), "nobody\n")

    at = world.events(result.session, "agent.file_edited")[0]["seq"]
    shell = world.spawn("shell", result.session, "--at", at, "--", "pwd; cat who -; exit 7", stdin=subprocess.PIPE)
    assert (*shell.communicate("typed\n"), shell.returncode) == ("/wakeline/repo\nnobody\ntyped\n", "", 7)
    found = world.cli("bisect", result.session, "--test", "test ! -e /wakeline/repo/later", "--json")
    assert found.code == 0, found.stderr
    assert found.final["outcome"] == "found"
    assert sandboxes(engine) == []


@pytest.mark.parametrize(
    ("dockerfile", "cause"),
    [
        ("FROM wakeline-test-bare", "it has no git. A sandbox needs"),
        ("FROM {base}\nRUN rm /usr/bin/python3", "it has no python3. A sandbox needs"),
        ("FROM {base}\nRUN echo no luck; false", "no luck"),
        ("FROM {base}\nCOPY calc.py /src/\nENV PYTHONPATH=/src", "a copy of the project at /src/calc.py"),
    ],
)
def test_an_image_that_cannot_serve_is_refused_before_any_model_is_asked(world, engine, base_image, dockerfile, cause):
    images.import_image(engine, "wakeline-test-bare", images.shell_tools())
    world.project({"Dockerfile": dockerfile.format(base=base_image)})
    result = world.run(Crew({}), "--test", "true")
    assert (result.code, world.model.requests) == (2, [])
    assert cause in " ".join(result.stderr.split())


def test_a_base_image_cannot_have_the_engine_fetch_for_it(world, engine, base_image, tmp_path):
    with serving(tmp_path) as site:
        dockerfile = f"FROM {base_image}\nONBUILD ADD http://{site.host}/page /page"
        engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag="wakeline-test-onbuild", rm=True)
        world.project({"Dockerfile": "FROM wakeline-test-onbuild"})
        result = world.run(Crew({}), "--test", "true")
    assert (result.code, site.asked) == (2, [])
    assert "could fetch past the proxy" in " ".join(result.stderr.split())


def test_doctor_names_what_is_missing(world, monkeypatch, tmp_path):
    world.project({"wakeline.toml": 'image = "./absent"\n'})
    said = world.cli("doctor", "--repo", world.repo).stdout
    assert "ok   sandbox (docker)" in said and "the base commit has no such file" in " ".join(said.split())

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    assert "FIX  sandbox (docker): no Docker engine answers" in world.cli("doctor").stdout
    refused = world.run(Crew({}))
    assert (refused.code, "no Docker engine answers" in refused.stderr) == (2, True)
