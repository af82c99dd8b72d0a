"""Small work is cheap."""

import json

from tests.support.crew import Crew, bash, edit, finish, plan, task
from tests.support.scripted_model import call
from tests.support.world import BROKEN_CALC


def test_a_clean_fix_has_the_planners_findings_and_needs_only_a_planner_and_a_reviewer(world):
    # To the guardian, every reply is as slow as one that takes minutes.
    world.configure("[limits]\nassess_seconds = 0.001\n", reflect=True)
    world.project({"calc.py": BROKEN_CALC, "notes.txt": "As committed\n"})
    script = "cat > /tmp/try.py <<END\nfrom calc import add\nassert add(2, 3) == 5, 11 * add(2, 3)\nEND\n"
    planner = [
        bash(f"{script}PYTHONPATH=. python /tmp/try.py"),
        bash("tr a-z A-Z < notes.txt > upper && mv upper notes.txt"),
        call("Read", file_path="calc.py"),
        call("Read", file_path="notes.txt"),
        plan(task("T1", kind="fix", files=["calc.py"])),
    ]
    tests = bash("python -m pytest -q")
    coder = [tests, edit("calc.py", "a * b", "a + b"), tests, bash("git diff"), finish()]

    result = world.run(Crew({"T1": coder}, plans=planner))

    assert result.ending == (0, "verified")
    assert [each["role"] for each in world.data(result.session, "agent.started")] == ["planner", "coder", "reviewer"]
    assert len(world.model.requests) == len(planner) + len(coder) + 1
    assert len(world.events(result.session, "TASK_REMEMBERED")) == 1
    told = world.asked("T1")[0].last
    assert "calc.py, whole:" in told and "2\t    return a * b" in told
    assert script in told and "AssertionError: 66" in told
    assert "AS COMMITTED" in world.asked("plan")[-1].text and "AS COMMITTED" not in told
    assert told.endswith("not shown: notes.txt")
    assert "a * b" not in json.dumps(world.data(result.session, "agent.findings_shared"))
    assert world.cli("replay", result.session, "--check").code == 0
