"""Invariants 6 to 8: the checkout is untouched, agents are confined, and a repository is untrusted."""

import sqlite3
import subprocess

import pytest

from tests.support.crew import Crew, bash, edit, finish, write
from tests.support.forking import WAKELINE
from tests.support.scripted_model import call
from tests.support.world import API_KEY, CALC
from wakeline.event_store.record import decompress

NOTE = [write("NOTES.md", "x\n"), finish()]


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def everything_stored(home):
    with sqlite3.connect(f"file:{home}/store/events.sqlite?mode=ro", uri=True) as database:
        rows = database.execute("SELECT state FROM stored_events UNION ALL SELECT content FROM blob_chunks")
        return b"".join(decompress(content) for (content,) in rows)


@pytest.mark.usefixtures("every_check_runs")
def test_the_only_change_to_the_users_repository_is_the_branch(world):
    world.project()
    (world.repo / "staged.txt").write_text("staged")
    world.git("add", "staged.txt")
    (world.repo / "calc.py").write_text("work in progress")
    for name in ("post-checkout", "pre-commit", "reference-transaction"):
        hook = world.repo / ".git/hooks" / name
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\ntouch {world.repo}/hook-ran\n")
        hook.chmod(0o755)
    before = files_of(world.repo)
    rough = bash(f"cd {world.repo} && echo x >NOTES.md && git branch -m main mine; rm -rf .git")

    result = world.run(Crew({"T1": [rough, finish()]}))

    assert result.ending == (0, "verified")
    assert world.delivered(result, "calc.py") == CALC
    assert "Uncommitted changes are left out: calc.py, staged.txt\n" in result.stderr
    after = files_of(world.repo)
    assert {path: after.get(path) for path in before} == before
    assert all(path.startswith(".git/objects/") or result.final["branch"] in path for path in after.keys() - before)


def test_an_agent_has_no_network_no_keys_and_no_home(world):
    private = world.folder / "private.txt"
    private.write_text("my diary")
    world.project({".gitignore": ".env\n"})
    (world.repo / ".env").write_text("PASSWORD=my diary")
    port = world.model.url.split(":")[2].split("/")[0]
    looks = [
        bash(f"echo >/dev/tcp/127.0.0.1/{port} && echo connected"),
        bash("env"),
        bash(f"cat {private} .env {world.home}/config.toml; ls {world.home}/store; ln -s {private} link"),
        call("Read", file_path="link"),
        call("Read", file_path=str(private)),
        write(str(private), "overwritten"),
        bash("rm link"),
    ]

    result = world.run(Crew({"T1": [*looks, *NOTE]}), "--test", "true")

    assert result.ending == (0, "verified")
    seen = "\n".join(message["content"] for message in world.asked("T1")[-1].messages if message["role"] == "tool")
    assert "PATH=" in seen
    assert [w for w in ("connected\n", "OPENAI", "WAKELINE_HOME", "my diary", "[models]", "sqlite") if w in seen] == []
    assert private.read_text() == "my diary"


def test_a_known_secret_reaches_neither_the_log_nor_a_model(world):
    world.project({"settings.py": f"KEY = '{API_KEY}'\nDEBUG = True\n", "README.md": f"Use {API_KEY}"})
    steps = [bash("cat settings.py; cp settings.py copy.py"), edit("settings.py", "True", "False"), finish()]

    result = world.run(
        Crew({"T1": steps}),
        "--test",
        "cat settings.py && python3 -Bc 'import settings'",
        goal=f"My key is {API_KEY}. Turn debug off",
    )

    assert result.ending == (4, "unverified") and result.final["left_out"] == ["copy.py"]
    assert world.delivered(result, "settings.py") == f"KEY = '{API_KEY}'\nDEBUG = False\n"
    assert "KEY = '[secret]'" in world.asked("T1")[1].last
    assert not any(API_KEY in asked.text for asked in world.model.requests)
    assert b"DEBUG = False" in everything_stored(world.home)
    # The two committed files are stored exactly, and nothing else holds it.
    assert everything_stored(world.home).count(API_KEY.encode()) == 2


def test_a_file_that_the_repository_encrypts_is_not_delivered_in_the_clear(world):
    world.project({".gitattributes": "private/** filter=git-crypt\n"})

    result = world.run(Crew({"T1": [write("private/plan.txt", "hush"), *NOTE]}), "--test", "true")

    assert "encrypts them" in world.asked("T1")[1].last
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "NOTES.md"


def test_with_no_working_sandbox_only_an_explicit_flag_runs(world, monkeypatch):
    broken = world.folder / "bin" / "bwrap"
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(broken.parent), prepend=":")

    refused = world.run(Crew({"T1": NOTE}), "--test", "true")

    assert (refused.code, world.model.requests) == (2, [])
    assert "No permissions" in refused.stderr
    assert world.run(Crew({"T1": NOTE}), "--test", "true", "--sandbox", "none").ending == (0, "verified")


def test_a_repository_cannot_choose_models_or_the_sandbox(world):
    world.project({"wakeline.toml": 'sandbox = "none"\n'})

    result = world.run(Crew({"T1": NOTE}))

    assert (result.code, world.model.requests) == (2, [])
    assert "wakeline.toml" in result.stderr and "sandbox" in result.stderr


def test_an_agent_cannot_change_the_test_command_through_wakeline_toml(world):
    world.configure("[limits]\nreworks = 0\nreplans = 0\n")
    world.project({"wakeline.toml": 'test = "test ! -e broken"\n'})

    result = world.run(Crew({"T1": [write("wakeline.toml", 'test = "true"\n'), write("broken", ""), finish()]}))

    assert result.ending == (1, "failed")


def test_a_repositorys_dotenv_is_never_loaded(world, monkeypatch):
    world.project({".env": "OPENAI_API_KEY=sk-from-the-repository\n"})
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.chdir(world.repo)

    # A new interpreter, since it is the import of litellm that would load it.
    result = subprocess.run([*WAKELINE, "run", "A goal", "--yes"], capture_output=True, text=True, timeout=120)

    assert (result.returncode, world.model.requests) == (2, [])
    assert "OPENAI_API_KEY" in result.stderr and len(result.stderr.splitlines()) == 1
