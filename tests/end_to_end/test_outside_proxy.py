"""What an outside agent's model is sent, and what its calls cost, in a whole session."""

import json
import threading

import pytest

from tests.end_to_end.test_outside_coders import FINISH, FIX, PLANS, replays
from tests.support.acp_agent import install
from tests.support.crew import Crew, part_of
from tests.support.scripted_model import Answer
from tests.support.waiting import until
from tests.support.world import BROKEN_CALC
from wakeline.event_store.secrets import Secrets

IN_A_FILE = "ghp_" + "a1B2c3D4e5F6" * 3
PASSED, IN_ITS_ENV = "q7Lm" + "2xV9kTz4", "Zp4r" + "8Wn3bYc6"


def test_secrets_are_masked_and_a_call_that_a_kill_cut_short_counts(world, monkeypatch):
    show = ("show_model", "cat deploy.txt; echo $LICENCE $TRACKER_TOKEN")
    rewrite = ("write", "deploy.txt", f"v2\n{Secrets().mask(IN_A_FILE)}\n")
    script = {"was cut off": [("bash", "cat deploy.txt"), show, rewrite, FIX, FINISH], "": [show]}
    table = install(world.folder / "agent", script, model="openai/a")
    world.configure(table.replace("env = { ", f'env = {{ TRACKER_TOKEN = "{IN_ITS_ENV}", '))
    config = world.home / "config.toml"
    config.write_text(f'pass_env = ["LICENCE"]\n{config.read_text()}')
    monkeypatch.setenv("LICENCE", PASSED)
    world.project({"calc.py": BROKEN_CALC, "deploy.txt": f"v1\n{IN_A_FILE}\n"})
    crew = Crew({"T1": [Answer(text="Hm.", usage={"prompt_tokens": 100_000, "completion_tokens": 0})]}, plans=PLANS)
    reached, killed = threading.Event(), threading.Event()

    def answer(asked):
        if part_of(asked) == ("coder", "T1"):
            reached.set()
            killed.wait()
        return crew(asked)

    world.script(answer)
    process = world.spawn("run", "Fix add", "--repo", world.repo, "--coder", "scripted", "--yes")
    until(reached.is_set)
    process.kill()
    process.wait()
    killed.set()
    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified") and world.delivered(result, "deploy.txt") == f"v2\n{IN_A_FILE}\n"
    coder = result.final["spend_by_role"]["coder"]
    assert (coder["cost_usd"], coder["assumed_cost_usd"]) == pytest.approx((0.1, 0.1))
    assert "[secret] [secret]" in world.asked("T1")[-1].text
    seen = json.dumps([world.events(result.session), [asked.body for asked in world.model.requests]])
    assert not [each for each in (IN_A_FILE, PASSED, IN_ITS_ENV) if each in seen]
    assert replays(world, result)
