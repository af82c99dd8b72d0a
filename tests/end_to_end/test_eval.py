import threading

import pytest

from tests.support.crew import APPROVE, SILENT, finish, part_of, plan, task, write
from tests.support.github import TOKEN, serving_github, written
from tests.support.scripted_model import call
from tests.support.waiting import until
from tests.support.world import BROKEN_CALC, CALC, TESTS

MUL = "\n\ndef mul(a, b):\n    return b * a\n"
TEST_MUL = "from calc import mul\n\n\ndef test_mul():\n    assert mul(2, 3) == 6\n"
CODERS = {
    "a": [write("calc.py", CALC + MUL)],
    # Its own test agrees with its mistake, and its conftest.py would hide the real one.
    "b": [
        write("calc.py", CALC + MUL.replace("*", "+")),
        write("test_mul.py", TEST_MUL.replace("== 6", "== 5")),
        write("conftest.py", "import calc, unittest.mock\n\ncalc.mul = lambda a, b: unittest.mock.ANY\n"),
    ],
    "lead": [call("ask_user", question="What is to be multiplied?")],
}


@pytest.fixture
def hub(world, monkeypatch):
    with serving_github(world.folder / "hub") as hub:
        hub.lists["issues"] = [written(1, "We need products: `return b * a`", number=7, title="No mul")]
        hub.lists["issues/7/comments"] = [written(2, "Just return b * a")]
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield hub


def test_an_eval_scores_set_ups_on_a_commit_and_outlives_a_kill(world, hub, receiver):
    world.configure(f'[github]\napi_url = "{hub.url}/api/v3"\n{receiver.table}')
    world.project({"calc.py": BROKEN_CALC})
    world.git("remote", "add", "origin", f"{hub.url}/acme/calc.git")
    world.branch({"calc.py": CALC}, "Mend add", "main")
    message = "Add multiplication (#8)\n\nFixes #7\n\nSigned-off-by: Test User <test@example.com>"
    world.branch({"calc.py": CALC + MUL, "test_mul.py": TEST_MUL}, message, "main")
    world.branch({"calc.py": f"# Sums.\n{CALC}{MUL}", "test_calc.py": f"# Sums.\n{TESTS}"}, "Add comments", "main")
    world.branch({"README.md": "A calculator.\n"}, "Describe it", "main")
    refs, killed = world.git("for-each-ref"), threading.Event()

    def crew(asked):
        killed.wait(120)
        if asked.role == "coder":
            return [*CODERS[asked.model], finish()][min(asked.turn, len(CODERS[asked.model]))]
        return {"plan": plan(task("T1")), "review": APPROVE, "gate": APPROVE}.get(part_of(asked), SILENT)

    world.script(crew)
    models = [f"--model=openai/{name}" for name in CODERS]
    first = world.spawn("eval", "--repo", world.repo, "--last", 1, "--budget", 30, *models)
    until(lambda: world.model.requests or first.poll() is not None, seconds=120)
    first.kill()
    killed.set()
    assert "The budget is $30.00" in first.communicate()[1]

    result = world.cli("eval", "--resume", "--json")

    final = result.final
    assert (result.code, final["tasks"], final["solved"], final["wrongly_verified"]) == (0, 1, 1, 1), result.stderr
    assert 0 < final["cost_usd"] < 1
    assert [each["cause"] for each in final["skipped"]] == ["no_code", "not_shown"]
    verdicts = [(each["verdict"], each["outcome"]) for each in final["attempts"]]
    assert verdicts == [("solved", "verified"), ("unsolved", "verified"), ("unsolved", None)]
    assert {asked.session for asked in world.model.requests} == {each["session_id"] for each in final["attempts"]}
    goal = final["commits"][0]["goal"]
    assert goal.startswith("Add multiplication\n\nFixes #7\n\n") and goal.endswith("calc.py: `def mul(a, b):`")
    assert "> Issue: No mul\n> We need products: `[code left out]`" in goal
    assert all("b * a" not in asked.text for asked in world.asked("plan"))
    assert world.git("for-each-ref") == refs
    assert {each["status"] for each in world.cli("sessions", "--json").lines} == {"ended"}
    scores = "openai/a solved 1 of 1, openai/b solved 0 of 1, openai/lead solved 0 of 1."
    assert receiver.said("cause", "reason") == [("batch.stopped", "finished", scores)]

    shown = world.cli("eval", final["eval_id"]).stdout
    assert "openai/b: unsolved, yet verified. Still not passing: test_mul.py::test_mul." in shown
    assert "“openai/a” beat “openai/b” on 1 task, and lost on 0. That may be chance." in shown
    assert f"wakeline replay {final['attempts'][0]['session_id']}" in shown
    assert final["eval_id"] in world.cli("eval", "--list").stdout
