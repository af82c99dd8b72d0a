"""Small work is cheap."""

import json

from tests.support.crew import APPROVE, Crew, bash, edit, finish, plan, rework, task, write
from tests.support.scripted_model import call, text_of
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
    _, told, assignment = map(text_of, world.asked("T1")[0].messages)
    assert told.startswith("[Wakeline]") and "The work of T1." in assignment
    assert "calc.py, whole:" in told and "2\t    return a * b" in told
    assert script in told and "AssertionError: 66" in told
    assert "AS COMMITTED" in world.asked("plan")[-1].text and "AS COMMITTED" not in told
    assert told.endswith("not shown: notes.txt")
    assert "a * b" not in json.dumps(world.data(result.session, "agent.findings_shared"))
    exported = json.loads(world.cli("export", result.session, "--format", "atif").stdout)
    steps = [step for agent in exported["subagent_trajectories"] for step in agent["steps"]]
    assert [step["source"] for step in steps if step["message"] == told] == ["system"]
    assert world.cli("replay", result.session, "--check").code == 0


def test_a_later_task_gets_nothing_stale_the_goal_is_sent_once_and_one_request_learns_from_both_tasks(world):
    world.configure(reflect=True)
    world.project({"notes.txt": "As at first\n", "lib/a.py": "A = 1\n", "lib/AGENTS.md": "Use capitals.\n"})
    goal = "Rewrite the notes, and keep each line short. " * 6
    tasks = plan(task("T1", description=goal), task("T2", depends_on=["T1"]))
    planner = [call("Read", file_path="notes.txt"), call("Read", file_path="lib/a.py"), bash("cat notes.txt"), tasks]
    coders = {
        "T1": [write("notes.txt", "New\n"), finish(), write("notes.txt", "Newer\n"), finish()],
        "T2": [bash("printenv LOCALE"), bash("LOCALE=C printenv LOCALE"), write("more.txt", "x"), finish()],
    }
    learnt = call("submit_reflection", insights=[{"text": "Commands need LOCALE=C.", "task_id": "T2"}])
    crew = Crew(coders, plans=planner, reviews=[rework("Too terse."), APPROVE], reflections=[learnt])

    result = world.run(crew, "--test", "true", goal=goal)

    assert result.ending == (0, "verified")
    first, later = (world.asked(name)[0].text for name in coders)
    assert first.count("As at first") == 2 and "As at first" not in later
    assert all(text in later for text in ("lib/a.py, whole:", "Use capitals.", "cat notes.txt"))
    assert first.count(goal.strip()) == world.asked("review")[0].text.count(goal.strip()) == 1
    assert "| - T1: Sent back (peer): " in later and "Too terse." in later
    (reflection,) = world.asked("memory")
    assert "Too terse." in reflection.last and "`LOCALE=C printenv LOCALE` worked" in reflection.last
    curated = {each["task_id"]: each["insights"] for each in world.data(result.session, "PLAYBOOK_CURATED")}
    assert curated == {"T1": [], "T2": ["Commands need LOCALE=C."]}
    assert world.cli("replay", result.session, "--check").code == 0
