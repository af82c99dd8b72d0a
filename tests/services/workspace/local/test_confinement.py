import json
import socket
import subprocess
import sys

import pytest

from tests.services.workspace.local.python_environments import SITE_PACKAGES, environment, install
from tests.support.repositories import git, make_repository, plant
from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.settings import Limits

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


async def test_a_sandbox_has_toolchains_but_no_credentials_home_folder_or_network(bench, tmp_path):
    home = tmp_path / "user"
    bench.cache = home / "tools/wakeline/cache"
    bench.environ |= {"HOME": str(home), "PATH": f"{home}:{home}/.cargo/bin:{home}/tools:/usr/bin:/bin"}
    private = [".cargo/credentials.toml", ".ssh/id", "notes", "tools/wakeline/config.toml"]
    plant(home, dict.fromkeys(private, "private") | dict.fromkeys([".cargo/bin/a", "tools/b"], "echo tool"))
    plant(make_repository(bench.repo, {".gitignore": ".env"}), {".env": "private"})
    git(bench.repo, "remote", "add", "origin", "https://private:private@example.com/app?private")
    await bench.start(env={"GIVEN": "yes"})

    seen = await bench.bash(f"cd ~; cat {' '.join(private)}; cd -; cat .env; git remote -v; env | grep -e KEY -e GIVEN")
    assert "private" not in seen.output and "KEY" not in seen.output and "GIVEN=yes" in seen.output
    assert (await bench.bash("a; b; pwd")).output == f"tool\ntool\n{bench.repo}\n[Exit code 0]"
    assert (await bench.bash("touch ~/.cargo/bin/c")).is_error
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert (await bench.bash(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")).is_error


@pytest.mark.parametrize("sandbox", ["local", "none"])
async def test_file_tools_and_snapshots_do_not_reach_files_outside(bench, tmp_path_factory, sandbox):
    outside = tmp_path_factory.mktemp("outside")
    plant(outside, {"file": "private"})
    await bench.start({"folder/file": "public"}, sandbox=sandbox)
    linked = await bench.bash(f"rm -r folder; ln -s {outside} folder; ln -s {outside}/file link; mkfifo pipe; env")

    assert "OPENAI_API_KEY" not in linked.output
    assert await bench.texts(linked.tree, "folder/file", "link") == {}
    for path in ("link", "folder/file", f"{outside}/file", "pipe", "../" * 20 + f"{outside}/file"):
        assert (await bench.call("Read", file_path=path)).is_error
    for path in ("link", "folder/file", "pipe"):
        await bench.call("Write", file_path=path, content="changed")
    assert (outside / "file").read_text() == "private"


async def test_links_to_outside_files_are_not_searched(bench, tmp_path):
    plant(tmp_path, {"outside": "private"})
    await bench.start({"a": "a"}, sandbox="none")
    await bench.bash(f"ln -s {tmp_path}/outside link")
    assert (await bench.call("Grep", pattern="private")).output == "No matches."


@pytest.mark.parametrize("sandbox", ["local", "none"])
async def test_installed_dependencies_import_the_workspaces_code_and_stay_unchanged(bench, sandbox):
    repo = make_repository(bench.repo, {"src/app.py": "print('old')", "web/lib/x": "old", ".gitignore": "node_modules"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    plant(repo, {f".venv/lib/{PYTHON}/site-packages/app.pth": f"{repo}/src", "node_modules/.bin/tool": "echo tool"})
    (repo / "web/node_modules").mkdir()
    (repo / "web/node_modules/lib").symlink_to("../lib")
    await bench.start(sandbox=sandbox)

    await bench.bash("python -c 'import app'; sed -i s/old/new/ src/app.py web/lib/x; rm .venv/bin/activate")
    result = await bench.bash("python -c 'import app'; tool; cat web/node_modules/lib/x")

    assert result.output == "new\ntool\nnew\n[Exit code 0]"
    assert (repo / ".venv/bin/activate").exists()
    assert bench.repository.uncommitted == ()
    assert git(repo, "diff", "HEAD") == ""
    assert [bool(each.snapshot) for each in await bench.events(ToolCompleted)] == [True, False]


@pytest.mark.parametrize("sandbox", ["local", "none"])
async def test_an_active_virtualenv_outside_the_repository_imports_the_workspaces_code(bench, tmp_path, sandbox):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    plant(tmp_path, {f"env/lib/{PYTHON}/site-packages/app.pth": f"{bench.repo}/src"})
    bench.environ["VIRTUAL_ENV"] = str(tmp_path / "env")
    await bench.start({"src/app.py": "print('old')"}, sandbox=sandbox)
    assert (await bench.bash("sed -i s/old/new/ src/app.py; python -c 'import app'")).output.startswith("new")


async def test_the_workspaces_code_goes_before_a_copy_that_was_installed_from_the_checkout(bench):
    repo = make_repository(bench.repo, {"src/app.py": "print('workspace')"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    origin = json.dumps({"url": repo.as_uri(), "dir_info": {}})
    plant(repo / f".venv/lib/{PYTHON}/site-packages", {"app.py": "", "app-1.dist-info/direct_url.json": origin})
    await bench.start(test="python -c 'import app'")
    assert (await bench.check(bench.base)).test.output == "workspace\n"


async def test_a_vendor_folder_is_a_dependency_only_when_it_is_ignored(bench):
    repo = make_repository(bench.repo, {".gitignore": "/a/vendor/", "a/f": "", "b/f": ""})
    plant(repo, {"a/vendor/installed": "", "b/vendor/uncommitted": ""})
    await bench.start()
    assert (await bench.bash("ls */vendor/*")).output == "a/vendor/installed\n[Exit code 0]"


async def test_a_sandbox_gets_programs_and_not_the_files_beside_them(bench, tmp_path):
    home, repo = tmp_path / "user", make_repository(bench.repo, {"a": ""})
    folders = ("", "bin", "scripts", "scripts/kit/bin", "many", "other/bin", ".nvm/versions/node/v1/bin")
    bench.environ = {"HOME": str(home), "PATH": ":".join([".", *(str(home / each) for each in folders), "/usr/bin"])}
    tool = "#!/bin/sh\necho ran\n"
    working = {"bin/a": tool, "scripts/b": '#!/bin/sh\n. "${0%/*}/parts.sh"', "scripts/kit/bin/c": tool}
    working |= {f"many/d{n}": tool for n in range(30)} | {"linked/bin/e": tool, "other/bin/f": tool}
    plant(home, working | {"scripts/parts.sh": "echo ran", "scripts/secrets.sh": "#!/bin/sh\nexport A=private"})
    (home / "scripts/parts.sh").chmod(0o644)
    plant(home / "bin", {"g": '#!/bin/sh\n. "${0%/*}/common"; . "${0%/*}/parts/more.sh"; say'})
    plant(home / "bin", {"h": "#!/usr/bin/env python3\nimport os, helper\nfrom kit.words import *"})
    parts = {"common": "say() { echo ran; }", "parts/more.sh": "", "helper.py": "", "kit/words.py": "print('ran')"}
    plant(home / "bin", {name: f"# A part.\n{text}" for name, text in parts.items()})
    (home / "bin/e").symlink_to("../linked/bin/e")
    beside = [
        *("bin/.env", "bin/notes", "scripts/credentials.json", "scripts/app/settings.py", "scripts/kit/todo"),
        *(
            "other/lib/auth.toml",
            "other/lib/jmx.password",
            "bin/kit/settings.py",
            "bin/kit/notes",
            "bin/parts/db.yml",
            "scripts/lib/secrets.sh",
        ),
        *("scripts/lib/db.yml", "other/.git/config", "other/share/db.yml"),
        *("many/.env", "many/dump.sql", "many/old/a", "linked/.env", "linked/bin/deploy.yaml", "other/lib/.env"),
        *(".nvm/versions/node/v1/etc/.npmrc", ".nvm/versions/node/v1/bin/x.txt", ".volta/tools/image/node/1/etc/npmrc"),
        *(".pyenv/versions/3/envs/a/pip.conf", ".sdkman/candidates/maven/3/conf/settings.xml"),
    ]
    plant(home, dict.fromkeys(beside, "KEY=private\n"))
    inside = [".env", "pip.conf", "src/today", "bin/activate", "bin/activate.fish", f"{SITE_PACKAGES}/.env"]
    plant(environment(repo / ".venv"), dict.fromkeys(inside, "KEY=private\n") | {"etc/tool/rc": "echo ran"})
    install(repo / ".venv", {"../../../etc/tool/rc": "echo ran"})
    of_conda = ["conda-meta/state", "etc/conda/activate.d/mine.sh", ".condarc"]
    plant(environment(repo / ".pixi/envs/lint", conda=True), dict.fromkeys(of_conda, "KEY=private\n"))
    plant(
        repo / "node_modules",
        dict.fromkeys([".env", "keys.txt", ".bin/.npmrc", "@a/b/.env", ".pnpm/c/node_modules/c/.env"], "KEY=private\n"),
    )
    await bench.start()
    plant(home, {"bin/later.env": "KEY=private\n"})

    seen = await bench.bash("grep -rsl private ~ . /run/wakeline/site; a; b; c; d1; e; f; g; h; sh .venv/etc/tool/rc")
    active = await bench.bash("unset VIRTUAL_ENV; . .venv/bin/activate; echo $VIRTUAL_ENV; rm .venv/bin/activate")

    assert seen.output == "ran\n" * 9 + "[Exit code 0]"
    assert active.output == f"{repo}/.venv\n[Exit code 0]"


async def test_no_write_goes_to_memory_unseen(bench):
    environment(make_repository(bench.repo, {"a": ""}) / ".venv")
    writable = "findmnt -rn -O rw -t tmpfs,overlay -o TARGET,FSTYPE | sed -n 's/ tmpfs$//p'"
    lint = f"{writable}; stat -fc %b . .venv / | uniq | wc -l; head -c 60M /dev/zero >/dev/shm/a"
    await bench.start(lint=lint, limits=Limits(memory_mb=100))
    assert (await bench.check(bench.base)).lint.output.startswith("/dev/shm\n1\nhead: ")

    hold = "import os, time; os.write(os.memfd_create('a'), bytes(40_000_000)); b = b'x' * 20_000_000; time.sleep(600)"
    held = await bench.bash(f'head -c 45M /dev/zero >/dev/shm/a; python3 -c "{hold}"')
    assert "limits.memory_mb" in held.output
