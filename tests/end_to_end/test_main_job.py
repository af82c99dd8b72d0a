import re
import threading
from itertools import groupby

import pytest

from tests.support.crew import APPROVE, Crew, bash, edit, finish, part_of, plan, rework, task, write
from tests.support.scripted_model import call
from tests.support.world import BROKEN_CALC, CALC, wait_for

FIX = edit("calc.py", "a * b", "a + b")


def after_meeting(barrier, answer):
    """Holds a reply until the other coders have asked too, which they can do only if they run at once."""

    def reply(_):
        barrier.wait(60)
        return answer

    return reply


@pytest.mark.usefixtures("every_check_runs")
def test_a_goal_becomes_a_reviewed_tested_branch(world):
    world.project({"calc.py": BROKEN_CALC, "AGENTS.md": "Never use lambdas.", "README.md": "A tiny calculator."})
    crew = Crew(
        {"T1": [bash("python -m pytest -q"), FIX, finish("Add instead of multiplying.")]},
        plans=[
            call("Read", file_path="calc.py"),
            plan(task("T1", "Fix add", kind=None, acceptance=["add(2, 3) is 5"])),
        ],
    )

    result = world.run(crew, goal="Fix the addition bug")

    assert result.ending == (0, "verified")
    branch = result.final["branch"]
    assert re.fullmatch(r"feature/\d{4}-\d\d-\d\d-fix-the-addition-bug", branch)
    assert world.delivered(result, "calc.py") == CALC
    assert world.git("diff", "--name-only", "main", branch) == "calc.py"
    assert world.git("log", "--format=%B", f"main..{branch}") == (
        f"fix: fix add\n\nAdd instead of multiplying.\n\nWakeline-Session: {result.session}\nWakeline-Task: T1"
    )

    planner, coder, (review,), gate = map(world.asked, ("plan", "T1", "review", "gate"))
    assert not gate, "the planner has nothing to add to one clean task"
    assert all(text in planner[0].text for text in ("Never use lambdas.", "A tiny calculator.", "pytest"))
    assert set(planner[0].tools) == {
        "Bash",
        "Monitor",
        "Read",
        "Glob",
        "Grep",
        "WebFetch",
        "search_code",
        "submit_plan",
    }
    assert "a * b" in planner[1].last
    assert "1 failed" in coder[1].last
    assert all(text in review.last for text in ("add(2, 3) is 5", "+    return a + b", "test_calc.py::test_add"))
    assert [asked.model for asked in (planner[0], coder[0], review)] == ["lead", "a", "b"]
    assert {asked.session for asked in world.model.requests} == {result.session}
    assert coder[2].messages[: len(coder[1].messages)] == coder[1].messages

    replies = world.data(result.session, "agent.model_replied")
    priced = sum(reply["usage"]["input_tokens"] + 4 * reply["usage"]["output_tokens"] for reply in replies) / 1e6
    assert abs(result.final["cost_usd"] - priced) < 1e-6 < priced


def test_a_step_takes_two_commits_and_replays_like_any_other(world):
    result = world.run(Crew({"T1": [*(bash(f"echo {n} > notes.txt") for n in range(10)), finish()]}))

    of_the_coder = [each for each in world.events(result.session) if each["data"].get("agent_id") == "T1.coder"]
    commits = [[each["type"] for each in events] for _, events in groupby(of_the_coder, lambda each: each["time"])]
    # Another service's event can come between a result and its step, but few do.
    assert commits.count(["agent.model_replied", "agent.tool_use"]) >= 5
    assert commits.count(["agent.tool_completed", "agent.file_edited", "agent.model_requested"]) >= 5
    assert world.cli("replay", result.session, "--check").code == 0


def test_parallel_tasks_in_one_file_both_land_and_a_dependent_task_sees_them(world):
    both = threading.Barrier(2)
    crew = Crew(
        {
            "T1": [after_meeting(both, edit("calc.py", "a + b", "b + a")), finish()],
            "T2": [after_meeting(both, edit("calc.py", "a - b", "-b + a")), finish()],
            "T3": [bash("cp calc.py both.txt"), finish()],
        },
        plans=[plan(task("T1"), task("T2"), task("T3", depends_on=["T1", "T2"]))],
    )

    result = world.run(crew)

    assert result.ending == (0, "verified")
    assert world.delivered(result, "both.txt") == CALC.replace("a + b", "b + a").replace("a - b", "-b + a")
    trailers = world.git("log", "--format=%(trailers:key=Wakeline-Task,valueonly)", f"main..{result.final['branch']}")
    assert sorted(trailers.split()) == ["T1", "T2", "T3"]
    assert [world.asked(task_id)[0].model for task_id in ("T1", "T2", "T3")] == ["a", "b", "a"]
    assert {asked.task: asked.model for asked in world.asked("review")} == {"T1": "b", "T2": "a", "T3": "b"}


def test_a_real_conflict_goes_back_to_a_coder_before_a_review_is_bought_for_it(world):
    def resolve(asked):
        assert "<<<<<<<" in asked.last and "one" in asked.last and "two" in asked.last
        return write("notes.txt", "one\ntwo\n")

    def coder(word):
        return [write("notes.txt", f"{word}\n"), finish(), bash("cat notes.txt"), resolve, finish()]

    world.project({"notes.txt": "nothing\n"})

    result = world.run(Crew({"T1": coder("one"), "T2": coder("two")}))

    assert result.ending == (0, "verified")
    assert world.delivered(result, "notes.txt") == "one\ntwo\n"
    assert [returned["cause"] for returned in world.data(result.session, "TASK_RETURNED")] == ["conflict"]
    story = [each["type"] for each in world.events(result.session, "TASK_RETURNED", "REVIEW_SUBMITTED")]
    assert story == [*["REVIEW_SUBMITTED"] * 2, "TASK_RETURNED", *["REVIEW_SUBMITTED"] * 2]


def test_tasks_that_merge_cleanly_but_break_together_go_back(world):
    def coder(name):
        return [write(f"{name}.flag", "x"), finish(), bash(f"mv {name}.flag {name}.done"), finish()]

    world.project({"check.sh": "test ! -e one.flag || test ! -e two.flag\n"})

    result = world.run(Crew({"T1": coder("one"), "T2": coder("two")}), "--test", "sh check.sh")

    assert result.ending == (0, "verified")
    assert [returned["cause"] for returned in world.data(result.session, "TASK_RETURNED")] == ["merge_checks"]
    assert world.git("ls-tree", "--name-only", result.final["branch"]).count(".flag") == 1


def test_each_no_goes_back_to_the_coder_with_its_reasons(world):
    steps = [
        *[edit("calc.py", "a - b", "a // b"), finish("All tests pass.")],
        *[edit("calc.py", "a // b", "a - b  # ok"), finish()],
        *[edit("calc.py", "# ok", "# subtract"), finish()],
        *[write("NOTES.md", "Documented.\n"), finish()],
    ]
    crew = Crew({"T1": steps}, reviews=[rework("Say what it does."), APPROVE], gates=[rework("Add notes."), APPROVE])

    result = world.run(crew)

    assert result.ending == (0, "verified")
    coder = world.asked("T1")
    assert "test_calc.py::test_sub" in coder[2].last
    assert "Say what it does." in coder[4].last
    assert "Add notes." in coder[6].last and {asked.model for asked in world.asked("gate")} == {"lead"}
    assert len(world.asked("review")) == 3, "no review is bought for code that fails its checks"
    assert world.git("rev-list", "--count", f"main..{result.final['branch']}") == "1"


def test_tasks_start_by_priority_up_to_the_limit(world):
    world.configure("[limits]\nparallel_tasks = 1\n")
    priorities = {"T1": "low", "T2": "critical", "T3": "medium"}
    crew = Crew(
        {task_id: [write(task_id, "x"), finish()] for task_id in priorities},
        plans=[plan(*(task(task_id, priority=priority) for task_id, priority in priorities.items()))],
    )

    result = world.run(crew, "--test", "true")

    order = world.data(result.session, "TASK_ASSIGNED", "TASK_COMPLETED")
    assert [event["task_id"] for event in order] == ["T2", "T2", "T3", "T3", "T1", "T1"]


def test_an_invalid_plan_is_explained_to_the_planner(world):
    plans = [plan(task("T1", depends_on=["T2"]), task("T2", depends_on=["T1"])), plan(task("T1"))]

    result = world.run(Crew({"T1": [write("x", "x"), finish()]}, plans=plans), "--test", "true")

    assert result.ending == (0, "verified")
    assert "cycle" in world.asked("plan")[1].last


def test_a_failed_task_is_replanned(world):
    world.configure("[limits]\nreworks = 0\n")
    crew = Crew(
        {"T1": [edit("calc.py", "a - b", "0"), finish()], "T2": [finish()], "T3": [write("x", "x"), finish()]},
        plans=[plan(task("T1"), task("T2", depends_on=["T1"])), plan(task("T3"))],
    )

    result = world.run(crew)

    assert result.ending == (0, "verified")
    assert "test_sub" in world.asked("plan")[1].last
    assert world.delivered(result, "calc.py") == CALC
    assert not world.asked("T2")


def test_two_runs_at_once_on_one_home_both_finish(world):
    both = threading.Barrier(2)

    def script(asked):
        if part_of(asked) == "plan":
            return after_meeting(both, plan(task("T1")))(asked)
        return [write("id.txt", asked.session), finish()][asked.turn] if asked.role == "coder" else APPROVE

    world.project()
    world.script(script)
    command = ("run", "Same goal", "--repo", world.repo, "--test", "true", "--yes", "--json")

    results = list(map(wait_for, [world.spawn(*command), world.spawn(*command)]))

    assert [result.ending for result in results] == [(0, "verified")] * 2
    assert [world.delivered(result, "id.txt") for result in results] == [result.session for result in results]
