"""`run` through a gateway sends its request before it has imported the client."""

import json
import os
import signal
import subprocess
import threading

import pytest
from typer.testing import CliRunner

from tests.support.crew import Crew, finish, write
from tests.support.forking import WAKELINE, Forked, fork_hosts
from tests.support.repositories import make_repository
from tests.support.scripted_model import ScriptedModel
from wakeline.cli import app
from wakeline.cli.actions import head_start
from wakeline.contracts.session import MAX_GOAL_CHARS
from wakeline.gateway.client import Client

SECRET = "only-this-shell-knows-it-8f3a91c2"


@pytest.fixture
def repo(home, tmp_path, monkeypatch):
    """A checkout that the gateway of a running `wakeline up` sees."""
    fork_hosts(monkeypatch)
    with ScriptedModel(Crew({"T1": [write("NOTES.md", "x\n"), finish()]})) as model:
        variables = {
            "OPENAI_API_BASE": model.url,
            "OPENAI_API_KEY": "sk-scripted-0123456789",
            "WAKELINE_MODEL": "openai/a",
        }
        command = [*WAKELINE, "up", "--port", 0]
        with Forked(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as up:
            for assignment in up.stdout.readline().split()[1:]:
                monkeypatch.setenv(*assignment.split("="))
            yield make_repository(tmp_path / "repo", {"a.txt": "a\n"})
            up.terminate()
            up.wait()


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def events(kind):
    return [each["data"] for each in map(json.loads, cli("events").stdout.splitlines()) if each["type"] == kind]


def test_the_early_request_starts_one_session_that_is_masked_and_can_be_stopped(repo, monkeypatch):
    run = ("run", f"Use {SECRET}", "--repo", repo, "--test", "true", "--json")
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)

    refused = cli(*run, "--base", "nowhere")
    assert (refused.exit_code, refused.stdout) == (2, "") and "'nowhere' is not a branch" in refused.stderr

    with monkeypatch.context() as patched:  # Ctrl-C comes during the imports, and the usual request is never sent.
        main = threading.get_ident()
        patched.setattr(head_start, "import_large", lambda _: signal.pthread_kill(main, signal.SIGINT))
        patched.delattr(Client, "start")
        patched.delattr(Client, "sees")
        assert cli(*run, "--yes").exit_code == 3
    assert len(events("PAUSE_REQUESTED")) == 1

    with monkeypatch.context() as patched:  # Its reply is lost, so the usual request repeats it.
        reply = head_start.EarlyStart.reply

        async def lost(early):
            assert await reply(early)

        patched.setattr(head_start.EarlyStart, "reply", lost)
        assert cli(*run).exit_code == 3

    url = os.environ["WAKELINE_URL"]
    for unusable in (f"{url}/#token=x", f"{url}/?a=b", url.replace("//", "//me:password@")):
        with monkeypatch.context() as patched:
            patched.setenv("WAKELINE_URL", unusable)
            assert cli(*run, "--yes").exit_code == 2
    assert len(events("SESSION_STARTED")) == 2

    # Only the masked goal fits, so the gateway accepts what the command refuses.
    refused = cli("run", f"Use {SECRET} ".ljust(MAX_GOAL_CHARS + 1, "x"), *run[2:], "--yes")
    assert refused.exit_code == 2 and "is now paused" in refused.stderr
    assert len(events("PAUSE_REQUESTED")) == 2

    goals = [each["goal"] for each in events("SESSION_STARTED")]
    assert len(goals) == 3 and all(goal.startswith("Use ") and SECRET not in goal for goal in goals)
