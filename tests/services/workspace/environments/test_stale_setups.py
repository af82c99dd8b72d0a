import json
import shutil

from tests.services.workspace.episodes import another_session
from tests.support.repositories import make_repository
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.git.checkout import absence, inspect_repository
from wakeline.services.workspace.git.clone import Clone


async def test_a_task_that_breaks_what_the_setup_script_calls_fails_its_checks(bench):
    await bench.start({"bin/setup": '. "$(dirname "$0")/deps.sh"', "bin/deps.sh": ""}, setup="sh bin/setup", test=":")
    assert (await bench.check(bench.base)).test.passed

    broken = await bench.bash("echo exit 7 > bin/deps.sh")

    assert "exited with 7" in (await bench.check(broken.tree)).test.cannot_run


async def test_another_repository_at_the_same_path_gets_a_setup_of_its_own(bench):
    commands = {"setup": "ls > ~/seen", "test": "cat ~/seen"}
    await bench.start({"private": ""}, **commands)
    first = bench.repository
    assert absence(first) is None
    shutil.rmtree(bench.repo)
    make_repository(bench.repo, {"public": ""})

    await another_session(bench, **commands)

    assert (await bench.check(bench.base)).test.output.split() == ["public"]
    assert "another repository has taken the place" in absence(first)


def test_a_setup_depends_on_what_its_scripts_name_and_not_on_the_sources(tmp_path):
    reached = {
        "Makefile": "deps:\n\tsh tools/deps.sh\nlint:\n\truff app.py\n",
        "tools/deps.sh": "# See README.md\r\nsh tools/deps.sh; cat tools/pins\r\n",
        "tools/pins": "",
        "requirements.txt": "\ufeff-r base.txt\n",
        "base.txt": "",
        "web/package.json": json.dumps({"main": "index.js", "scripts": {"postinstall": 'node "patch.js"'}}),
        "web/patch.js": "",
    }
    repo = make_repository(tmp_path / "repo", {**reached, "app.py": "", "README.md": "", "web/index.js": ""})
    clone = Clone(tmp_path / "cache", inspect_repository(repo, None))
    clone.prepare()

    assert layers.inputs(clone, clone.entries(clone.repository.base_tree), "make deps", "") == set(reached)
