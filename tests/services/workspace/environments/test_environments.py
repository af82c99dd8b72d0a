import os
import shutil

import pytest

from tests.services.workspace.episodes import another_session
from tests.support.repositories import make_repository, plant
from wakeline.contracts.project_commands import SandboxService
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested

INSTALL = "mkdir -p node_modules; cp deps.lock node_modules/got; date +%N | tee ~/run > node_modules/run"
REPORT = "cmp ~/run node_modules/run && cat node_modules/got node_modules/run"


def without_overlays(bench, tmp_path, monkeypatch):
    """As with bubblewrap before 0.11."""
    script = f'#!/bin/sh\ncase "$*" in *--overlay-src*) exit 1 ;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    plant(tmp_path, {"old/bwrap": script})
    monkeypatch.setenv("PATH", str(tmp_path / "old"), prepend=os.pathsep)
    bench.environ["PATH"] = os.environ["PATH"]


@pytest.mark.parametrize("overlays", [True, False])
async def test_setup_runs_once_and_again_when_a_lock_file_changes(bench, tmp_path, monkeypatch, overlays):
    if not overlays:
        without_overlays(bench, tmp_path, monkeypatch)
    repo = make_repository(bench.repo, {"deps.lock": "one\n", "code": ""})
    plant(repo, {"node_modules/got": "the user's\n"})
    await bench.start(setup=INSTALL, test=REPORT)
    first = (await bench.check(bench.base)).test.output

    edited = await bench.bash("echo new > code; echo spoilt > node_modules/got && echo spoilt > ~/run")
    assert not edited.is_error and first.startswith("one\n")
    assert (await bench.check(edited.tree)).test.output == first

    locked = await bench.bash("echo two > deps.lock")
    second = (await bench.check(locked.tree)).test.output
    await bench.workspace("w", locked.tree)
    assert "the checks will run the set-up again" in locked.output
    assert second.startswith("two\n") and (await bench.bash(REPORT)).output.startswith(second)

    await another_session(bench, setup=INSTALL)
    assert (await bench.bash(REPORT)).output.startswith(first)
    assert (repo / "node_modules/got").read_text() == "the user's\n"


@pytest.mark.parametrize("place", ["dist", "node_modules/app"])
async def test_a_setup_that_builds_or_copies_the_code_is_not_reused_for_other_code(bench, place):
    await bench.start({"app.js": "old"}, setup=f"mkdir -p {place}; cp app.js {place}", test=f"cat {place}/app.js")
    edited = await bench.bash("printf new > app.js")
    assert (await bench.check(edited.tree)).test.output == "new"
    assert await bench.texts(edited.tree, f"{place}/app.js") == {}


async def test_a_link_that_a_setup_makes_shows_nothing_outside(bench, tmp_path):
    plant(tmp_path, {"outside/file": "private"})
    await bench.start({"a": ""}, setup=f"ln -s {tmp_path}/outside node_modules")
    assert "No such file" in (await bench.bash("cat node_modules/file")).output


async def test_a_broken_setup_fails_the_checks_with_its_output_and_is_told_to_the_agent(bench):
    await bench.start({"install.sh": "true"}, setup="sh install.sh", test="true")
    broken = await bench.bash("echo 'echo error: no such package; exit 3' > install.sh")

    result = (await bench.check(broken.tree)).test
    await bench.workspace("w", broken.tree)

    assert result.cannot_run == "the set-up `sh install.sh` exited with 3: error: no such package"
    assert not result.passed and "no such package" in result.output
    assert result.cannot_run in (await bench.bash("true")).output


async def test_with_no_sandbox_setup_runs_in_place_and_services_are_refused(bench):
    await bench.start({"deps.lock": "one"}, sandbox="none", setup="cp deps.lock $TMPDIR/got", test="cat $TMPDIR/got")
    assert (await bench.check(bench.base)).test.output == "one"
    await another_session(bench, sandbox="none", services={"db": SandboxService(start="sleep 600")}, test="true")
    assert "services need the sandbox" in (await bench.check(bench.base)).test.cannot_run


async def test_caches_can_be_written_but_stay_unchanged_and_show_no_credentials(bench, tmp_path):
    home = tmp_path / "user"
    bench.environ = {"HOME": str(home), "PATH": os.environ["PATH"], "UV_CACHE_DIR": str(tmp_path / "uv")}
    cached = [".cargo/registry/a", "go/pkg/mod/a", ".local/share/pnpm/store/a", ".npm/_cacache/a", "../uv/a"]
    private = [
        *(".npmrc", ".netrc", ".cargo/credentials.toml", ".config/pip/pip.conf", ".pyenv/versions/3/pip.conf"),
        *(".nvm/versions/node/v1/etc/npmrc", "go/pkg/mod/cache/vcs/x/config", "../uv/git-v0/db/x/config"),
    ]
    plant(home, dict.fromkeys(cached, "cached\n") | dict.fromkeys(private, "private\n"))
    plant(make_repository(bench.repo, {"a": ""}), {".venv/pyvenv.cfg": "", ".venv/pip.conf": "private\n"})
    await bench.start(setup="echo fetched > ~/.cargo/registry/b")

    changed = await bench.bash("(cd; for a in $(find . -name a); do cat $a; echo spoilt > $a; done; cat .cargo/*/b)")
    assert changed.output == "cached\n" * 5 + "fetched\n[Exit code 0]"
    assert (await bench.bash("grep -r private ~ .venv")).exit_code == 1
    assert {(home / path).read_text() for path in cached} == {"cached\n"}
    assert not (home / ".cargo/registry/b").exists()


async def test_services_outlast_the_tests_and_a_coders_finish(bench):
    service = SandboxService(start="echo $$ > $PID; exec sleep 600", ready="test -s $PID", env={"PID": "/tmp/pid"})
    is_up = "kill -0 $(cat $PID)"
    await bench.start({"a": ""}, services={"db": service}, test=is_up, lint=is_up)
    checks = await bench.check(bench.base)
    await bench.call("finish", summary="Done.")
    assert checks.test.passed and checks.lint.passed and not (await bench.bash(is_up)).is_error


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("echo FATAL: no room; exit 4", "exited with 4 before it was ready: FATAL: no room"),
        ("true", "must stay in the foreground"),
        ("sleep 600", "was not ready after 1 s: `echo silence; false` exited with 1: silence"),
    ],
)
async def test_a_service_that_does_not_get_ready_is_explained(bench, start, cause):
    services = {"db": SandboxService(start=start, ready="echo silence; false")}
    await bench.start({"a": ""}, services=services, test="true", limits=Limits(command_seconds=1))
    assert cause in (await bench.check(bench.base)).test.cannot_run


async def test_a_pass_serves_later_sessions_until_the_environment_changes(bench):
    plant(make_repository(bench.repo, {"a": ""}), {"node_modules/deep/er/x": "good"})
    test = "grep good node_modules/deep/er/x"

    async def check(run=1, **commands):
        await another_session(bench, **commands)
        checks = await bench.request(ChecksRequested.of(tree=bench.base, test=test, run=run), ChecksCompleted)
        return checks.test.passed, checks.cached

    assert [await check(), await check()] == [(True, False), (True, True)]
    assert [await check(run=2), await check(env={"A": "b"})] == [(True, False), (True, False)]
    plant(bench.repo, {"node_modules/deep/er/x": "bad"})
    assert [await check(), await check()] == [(False, False), (False, False)]
