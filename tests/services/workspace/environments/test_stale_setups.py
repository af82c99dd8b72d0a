import json
import shutil

from tests.services.workspace.episodes import another_session
from tests.support.repositories import git, make_repository, plant
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.git.checkout import has_identity, inspect_repository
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
    assert has_identity(first)
    shutil.rmtree(bench.repo)
    make_repository(bench.repo, {"public": ""})

    await another_session(bench, **commands)

    assert (await bench.check(bench.base)).test.output.split() == ["public"]
    assert not has_identity(first)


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


BUILDER = {"build.py": "import helper", "helper.py": "print('clean')", "app.py": "", "db/1.sql": "1\n"}
BUILD = {"setup": "{ python3 build.py; cat db/*; ls; date +%N; } >~/made; git status", "test": "cat ~/made"}


async def test_a_setup_runs_again_for_what_it_opened_and_a_tasks_result_serves_no_other_session(bench):
    await bench.start(BUILDER, **BUILD)
    first = (await bench.check(bench.base)).test.output

    async def made_after(command):
        return (await bench.check((await bench.bash(command)).tree)).test.output

    assert await made_after("echo new >app.py") == first
    assert (await made_after("sed -i s/clean/spoilt/ helper.py")).startswith("spoilt\n")
    assert (await made_after("sed -i s/spoilt/clean/ helper.py; echo 2 >db/2.sql")).startswith("clean\n1\n2\n")
    assert "planted" in await made_after("rm db/2.sql; touch planted new.lock")

    git(bench.repo, "commit", "--allow-empty", "-m", "Later")
    await another_session(bench, **BUILD)
    assert (await bench.check(bench.base)).test.output == first
    assert "planted" not in await made_after("touch new.lock")


async def test_what_another_branch_built_serves_only_the_history_that_has_it(bench):
    repo = make_repository(bench.repo, BUILDER)

    async def made_with(name):
        plant(repo, {name: ""})
        git(repo, "add", ".")
        git(repo, "commit", "-m", name)
        await another_session(bench, **BUILD)
        return (await bench.bash("cat ~/made")).output

    git(repo, "switch", "-c", "theirs")
    assert "planted" in await made_with("planted")
    git(repo, "switch", "-")
    own = await made_with("own")
    assert "planted" not in own and await made_with("later") == own
