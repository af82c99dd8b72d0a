from dataclasses import replace

import pytest

from tests.support.crew import Crew, edit, finish, plan, task, write
from tests.support.scripted_model import call
from tests.support.world import BROKEN_CALC

CACHED = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}}
DOCSTRING = edit("calc.py", "def sub(a, b):\n", 'def sub(a, b):\n    """Subtracts."""\n')


def test_a_small_follow_up_goes_on_in_its_coders_conversation_unless_that_asks_for_a_plan(world):
    world.project({"calc.py": BROKEN_CALC})
    coders = {
        "T1": [edit("calc.py", "a * b", "a + b"), finish()],
        "T2": [replace(each, usage=CACHED) for each in (DOCSTRING, finish())],
        "T3": [call("finish", summary="That is two tasks.", needs_plan=True)],
        "T4": [write("NOTES.md", "x\n"), finish()],
        "T5": [edit("calc.py", "return a - b", "return abs(a - b)"), finish()],
    }
    plans = [plan(task("T1", "Mend add", kind="fix")), plan(task("T4", kind="docs"))]
    first = world.run(Crew(coders, plans=plans))
    earlier = len(world.model.requests)

    waiting = world.cli("follow-up", first.session, "Add a docstring to sub", "--json")

    assert waiting.ending == (3, "waiting")
    assert [asked.role for asked in world.model.requests[earlier:]] == ["coder", "coder", "reviewer"]
    last, resumed = world.asked("T1")[-1], world.asked("T2")[0]
    assert (resumed.model, resumed.body["tools"]) == (last.model, last.body["tools"])
    assert resumed.messages[: len(last.messages)] == last.messages and "Add a docstring to sub" in resumed.last
    shown = world.cli("status", waiting.session).stdout
    assert (
        '+    """Subtracts."""' in shown and "Deliver 1 commit" in shown and "T2: docs, from the follow-up's" in shown
    )
    assert "a * b" not in shown and "T1" not in shown.partition("Deliver 1 commit")[2]
    assert ["coder", "$0.0021", "90%", "2", "2,000", "20"] in map(str.split, shown.splitlines())

    second = world.cli("resume", waiting.session, "--yes", "--json")

    assert second.ending == (0, "verified") and second.final["branch"] == first.final["branch"]
    roles = second.final["spend_by_role"]
    assert {role: each["model_calls"] for role, each in roles.items()} == {"coder": 2, "reviewer": 1}
    assert sum(each["cost_usd"] for each in roles.values()) == pytest.approx(second.final["cost_usd"])

    third = world.cli("follow-up", second.session, "Add notes", "--model", "openai/b", "--yes", "--json")

    assert third.ending == (0, "verified") and "That is two tasks." in world.asked("plan")[-1].last
    assert (world.asked("T3")[0].model, world.asked("T3")[0].turn, world.asked("T4")[0].turn) == ("b", 4, 0)
    goals = [line["goal"] for line in world.cli("sessions", "--json").lines]
    assert goals == ["Add notes", "Add a docstring to sub", "Improve the calculator"]

    misread = world.cli("follow-up", third.session, "Add comments to negative results", "--yes", "--json")

    assert misread.ending == (4, "unverified") and misread.final["reasons"][0].startswith("Not Shown: T5")
    assert "docs" not in world.git("log", "-1", "--format=%B", misread.final["branch"])
    assert world.cli("replay", misread.session, "--check").code == 0
