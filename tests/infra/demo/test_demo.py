import json
import os
import re
import subprocess

import pytest

from tests.support.forking import WAKELINE
from tests.support.scripted_model import ScriptedModel, say
from wakeline.cli.demo.command import DemoFolder

USERS_KEY = "sk-users-own-0123456789abcdef"


def test_the_demo_delivers_a_reviewed_branch_whatever_the_user_has_set_up(tmp_path):
    users_home = tmp_path / "users-home"
    users_home.mkdir()
    (users_home / "config.toml").write_text("not toml")
    with ScriptedModel(lambda asked: say("The user's provider.")) as provider:
        users = {"WAKELINE_HOME": str(users_home), "OPENAI_API_KEY": USERS_KEY, "OPENAI_BASE_URL": provider.url}
        env = {**os.environ, **users, "TMPDIR": str(tmp_path)}
        demo = subprocess.run([*WAKELINE, "demo"], env=env, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert provider.requests == [] and [path.name for path in users_home.iterdir()] == ["config.toml"]
    assert "SCRIPTED" in demo.stderr and "To use a real one" in demo.stdout
    *parallel, dependent = re.findall(r"^  [0-9a-f]{7,} (\w+).*: (.*)", demo.stdout, re.MULTILINE)
    assert sorted(kind for kind, _ in parallel) == ["feat", "fix"] and "receipt" in dependent[1]

    looks = re.findall(r"^  (git -C .*|WAKELINE_HOME=.*)", demo.stdout, re.MULTILINE)
    patch, status, events = (subprocess.check_output(look, shell=True, text=True) for look in looks)
    assert "raise ValueError" in patch and "verified" in status.lower() and "unknown" not in status
    recorded = [json.loads(line) for line in events.splitlines()]
    verdicts = [event["data"]["verdict"] for event in recorded if event["type"] == "REVIEW_SUBMITTED"]
    assert sorted(verdicts) == ["approve"] * 6 + ["rework"]
    judgements = [event["data"]["judgement"] for event in recorded if event["type"] == "CHECKS_JUDGED"]
    assert any("test_no_cent_is_lost" in name for judgement in judgements for name in judgement["fixed"])


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "WAKELINE_URL", "HTTP_PROXY", "GIT_DIR"])
def test_no_key_or_setting_of_the_users_reaches_the_demo(name, tmp_path, monkeypatch):
    monkeypatch.setenv(name, USERS_KEY)
    assert USERS_KEY not in DemoFolder(tmp_path).environment("unused").values()
