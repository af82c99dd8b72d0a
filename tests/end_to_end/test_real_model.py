"""Opt-in, with `make test-model MODEL=...`: the provider's own variables name the endpoint and the key."""

import os
import sys

import pytest
from typer.testing import CliRunner

from tests.support.crew import Crew, plan, task
from tests.support.repositories import git, make_repository
from tests.support.world import Result
from wakeline.cli import app

pytestmark = [pytest.mark.model, pytest.mark.timeout(3600)]

PRICES = '''def total(prices):
    """The sum of the prices."""
    result = 0
    for price in prices:
        result = price
    return result
'''
TESTS = """from prices import total


def test_total_of_nothing():
    assert total([]) == 0


def test_total_adds_every_price():
    assert total([2, 3, 4]) == 9
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    assert os.environ.get("MODEL"), "name the model: make test-model MODEL=PROVIDER/NAME"
    repo = make_repository(tmp_path / "shop", {"prices.py": PRICES, "test_prices.py": TESTS})
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").write_text("[limits]\nsteps_per_task = 15\nsteps_per_review = 8\nreplans = 0\n")
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")

    def run(mode):
        options = ["--repo", str(repo), "--model", os.environ["MODEL"], "--edit-mode", mode, "--yes", "--json"]
        result = CliRunner().invoke(app, ["run", "Fix the failing test", *options], catch_exceptions=False)
        print(result.stderr)
        assert git(repo, "status", "--porcelain") == ""
        return repo, Result(result.exit_code, result.stdout, result.stderr)

    return run


def test_a_real_model_fixes_a_failing_test_with_whole_files(run):
    repo, result = run("whole")

    assert result.ending == (0, "verified")
    assert git(repo, "diff", "--name-only", "main", result.final["branch"]).split() == ["prices.py"]


def test_whatever_a_real_model_does_with_tools_the_session_ends_cleanly(run):
    _, result = run("tools")

    assert result.ending in [(0, "verified"), (1, "failed"), (3, "waiting"), (4, "unverified")]
    assert "service failed" not in result.stderr


def test_the_guardian_watches_a_real_coder(world):
    """The plan is scripted, because a small model seldom makes one. Whatever is issued must have been heard."""
    model = os.environ["MODEL"]
    (world.home / "config.toml").write_text(
        f'[models]\ndefault = "openai/lead"\ncoders = ["{model}"]\n[limits]\nsteps_per_task = 16\nreplans = 0\n'
        "discoveries = 0\n"  # A second coder would evict the first from a small server's cache at each step.
    )
    world.project({"calc.py": None, "test_calc.py": None, "prices.py": PRICES, "test_prices.py": TESTS})
    fix = task("T1", "Fix total", description="total() in prices.py must add every price. Run pytest to see it fail.")

    result = world.run(Crew({}, plans=[plan(fix)]), goal="Fix the failing test")

    print(world.cli("replay", result.session).stdout)
    assert result.code in (0, 1, 3, 4) and "service failed" not in result.stderr
    unread = set()
    for event in world.events(result.session):
        if event["type"].startswith("STEERING_"):
            (unread.add if event["type"] == "STEERING_ISSUED" else unread.discard)(event["data"]["steering_id"])
        assert not (unread and event["type"] == "agent.model_requested" and event["data"]["role"] == "coder")
