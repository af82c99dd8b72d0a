import asyncio
import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from tests.gateway.story import created, gate, started
from tests.support.crew import Crew, finish, write
from tests.support.forking import WAKELINE, Forked, fork_hosts
from tests.support.repositories import make_repository
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import until
from wakeline.cli import app
from wakeline.cli.connection import connect
from wakeline.contracts.session import MAX_GOAL_CHARS, SessionSuspended
from wakeline.launcher.this_machine import open_log

NOTE = [write("NOTES.md", "x\n"), finish()]


def cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def last_line(output):
    return json.loads(output.splitlines()[-1])


@pytest.fixture
def repo(home, tmp_path, monkeypatch):
    fork_hosts(monkeypatch)
    return make_repository(tmp_path / "repo", {"a.txt": "a\n"})


@pytest.fixture
def scripted(monkeypatch):
    @contextmanager
    def serve(reply):
        with ScriptedModel(reply) as model:
            monkeypatch.setenv("OPENAI_API_BASE", model.url)
            monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted-0123456789")
            monkeypatch.setenv("WAKELINE_MODEL", "openai/a")
            yield model

    return serve


def child(*arguments, **streams):
    return Forked([*WAKELINE, *arguments], **streams)


def test_bad_input_is_one_line_and_exit_2_and_starts_no_session(repo, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    for arguments, cause in (
        (["run", " ", "--repo", repo], "empty"),
        (["run", "caf\udce9", "--repo", repo], "unicode"),
        (["run", "x" * (MAX_GOAL_CHARS + 1), "--repo", repo], "limit is 50,000"),
        (["run", "Go", "--repo", tmp_path / "nowhere"], "nowhere"),
        (["run", "Go", "--repo", repo], "no model is configured"),
        (["run", "Go", "--repo", repo, "--model", "openai/a"], "OPENAI_API_KEY"),
        (["resume"], "no unfinished session"),
        (["status", "zz"], "no session 'zz'"),
    ):
        result = cli(*arguments)
        assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), result.output
        assert cause in result.stderr
    assert cli("events").stdout == ""


def test_version_is_that_of_the_package():
    result = cli("--version")

    assert (result.exit_code, result.stdout) == (0, f"wakeline {version('wakeline')}\n")


def test_doctor_names_what_is_missing_and_its_fix(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    result = cli("doctor")

    assert result.exit_code == 2
    assert "apt-get install git" in result.stdout and "wakeline init" in result.stdout
    assert "note embedder" in result.stdout and "could not be fetched" not in result.stderr


def test_outside_text_stays_text_and_an_ambiguous_name_is_refused(home):
    hostile = "[red]x[/red] \x1b]0;title\x07 \x9b2J \u202e"

    async def store():
        async with connect() as connection, open_log(connection.host, connection.secrets) as log:
            gates = [gate(name, title=hostile, text=hostile, flags=(hostile,)) for name in ("g1", "g2")]
            waits = SessionSuspended(cause="gate", reason=hostile)
            await log.append("aa1", "test", [started(hostile), created("T1", hostile), *gates, waits])
            await log.append("aa2", "test", [started()])

    asyncio.run(store())

    for arguments in (["sessions"], ["status", "aa1"], ["events", "aa1"], ["status", "aa1", "--json"]):
        shown = cli(*arguments).stdout
        assert "[red]x[/red]" in shown and not set(shown) & set("\x1b\x07\x9b\u202e"), arguments
    assert "could mean aa2, aa1" in cli("status", "aa").stderr
    assert "g1, g2" in cli("approve", "aa1").stderr
    assert cli("approve", "aa1", "g2").exit_code == 0


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, "waiting"), (signal.SIGKILL, "interrupted")])
def test_a_live_session_cannot_be_resumed_and_a_stopped_one_can(repo, scripted, stop, status):
    asked, released = threading.Event(), threading.Event()
    crew = Crew({"T1": NOTE})

    def slowly(request):
        if not asked.is_set():
            asked.set()
            released.wait(120)
        return crew(request)

    arguments = ("run", "Go", "--repo", repo, "--test", "true", "--yes", "--json")
    with scripted(slowly), child(*arguments, stdout=subprocess.PIPE) as run:
        until(asked.is_set)
        assert "still running" in cli("resume").stderr

        run.send_signal(stop)
        output, _ = run.communicate()
        released.set()

        if stop == signal.SIGINT:
            assert (run.returncode, last_line(output)["cause"]) == (3, "interrupt")
        assert last_line(cli("status", "--json").stdout)["status"] == status
        resumed = last_line(cli("resume", "--yes", "--json").stdout)
        assert resumed["outcome"] == "verified"
        assert "has ended" in cli("resume", resumed["session_id"]).stderr
    assert cli("replay", resumed["session_id"], "--check").exit_code == 0
    events = [json.loads(line) for line in cli("events", resumed["session_id"]).stdout.splitlines()]
    services = {"conductor", "planner", "coder", "reviewer", "workspace"}
    assert services <= {each["source"] for each in events} <= services | {"guardian", "memory"}
    assert {each["source"] for each in events if each["type"].startswith("SESSION_")} == {"conductor"}


def test_on_a_terminal_gates_are_asked_and_an_answer_from_elsewhere_is_noticed(repo, scripted):
    terminal, device = os.openpty()
    shown = bytearray()

    def prompted(times):
        while shown.count(b"Approve?") < times:
            shown.extend(os.read(terminal, 65536))

    arguments = ("run", "Go", "--repo", repo, "--test", "true")
    with scripted(Crew({"T1": NOTE})), child(*arguments, stdin=device, stderr=device, stdout=subprocess.PIPE) as run:
        os.close(device)
        prompted(1)
        assert cli("approve").exit_code == 0
        prompted(2)
        assert b"NOTES.md" in shown
        os.write(terminal, b"y\n")
        with pytest.raises(OSError):  # The terminal is read until its other end closes.
            prompted(3)

        assert run.wait() == 0
        assert b"Branch: feature/" in run.stdout.read()
    os.close(terminal)


def test_up_hosts_the_sessions_of_a_command_that_hosts_nothing(repo, scripted, tmp_path, monkeypatch):
    with scripted(Crew({"T1": NOTE})), child("up", "--port", 0, stdout=subprocess.PIPE, text=True) as up:
        for assignment in up.stdout.readline().split()[1:]:
            monkeypatch.setenv(*assignment.split("="))
        monkeypatch.setenv("WAKELINE_HOME", str(tmp_path / "unused"))
        monkeypatch.delenv("OPENAI_API_KEY")

        assert cli("run", "Go", "--repo", repo, "--test", "true").exit_code == 3
        assert cli("approve").exit_code == 0
        assert last_line(cli("resume", "--yes", "--json").stdout)["outcome"] == "verified"

        assert not (tmp_path / "unused").exists()
        up.terminate()
        assert up.wait() == 0
