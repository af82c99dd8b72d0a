import asyncio

import pytest

from tests.support.crew import Crew, assessment, bash, edit, finish, plan, task, write
from tests.support.scripted_model import Answer, call
from tests.support.waiting import until
from wakeline.cli.connection import connect
from wakeline.contracts.agent import UserMessage
from wakeline.contracts.base import Refused
from wakeline.launcher.this_machine import open_log

MARK = "[GUARDIAN INTERVENTION]"
CYCLE = [bash("cat calc.py"), bash("ls"), bash("git status --short")]
NOTES = Answer(calls=[*write("NOTES.md", "x\n").calls, *finish().calls])


def cycling(asked):
    return CYCLE[asked.turn % 3]


def assert_replays(world, session):
    checked = world.cli("replay", session, "--check")
    assert checked.code == 0, checked.stdout


def test_a_cycle_is_steered_within_twelve_steps_and_a_polling_agent_is_left_alone(world):
    job = bash("while [ ! -e go ]; do sleep 0.01; done; rm go", run_in_background=True)
    polling = [job, *[call("Monitor", id=1)] * 30, bash("touch go"), call("Monitor", id=1, wait_seconds=60), finish()]
    crew = Crew({"T1": [lambda asked: NOTES if MARK in asked.text else cycling(asked)], "T2": polling})

    result = world.run(crew, "--test", "true")

    assert result.ending == (0, "verified") and len(world.asked("T1")) <= 12
    assert world.asked("T1")[-1].last.startswith(MARK)
    story = world.data(result.session, "SIGNAL_RAISED", "STEERING_ISSUED", "STEERING_ACKNOWLEDGED", "STEERING_RESOLVED")
    assert {each["task_id"] for each in story} == {"T1"}
    assert (story[0]["kind"], len(story), story[-1]["result"]) == ("cycle", 4, "recovered")
    assert_replays(world, result.session)


def test_a_loop_that_ignores_nudges_is_rolled_back_and_given_to_the_other_model(world):
    def stubborn(asked):
        if asked.model == "b":
            return NOTES
        is_spoiling = asked.last.startswith(MARK) and asked.text.count(MARK) == 2
        return write("junk.txt", "x") if is_spoiling else cycling(asked)

    crew = Crew({"T1": [write("kept.txt", "x"), stubborn]}, guardians=[assessment(10, advice="Write the notes.")])

    result = world.run(crew, "--test", "true")

    assert result.ending == (0, "verified")
    assert world.git("diff", "--name-only", "main", result.final["branch"]).split() == ["NOTES.md", "kept.txt"]
    assert "junk.txt" in [each["path"] for each in world.data(result.session, "agent.file_edited")]
    assert "taking this task over" in world.asked("T1")[-1].text and "Write the notes." in world.asked("T1")[-1].last
    assert "cat calc.py" in world.asked("guardian")[0].last
    assert result.final["model_calls"] == len(world.model.requests)
    assert_replays(world, result.session)


def test_a_coder_that_drifts_without_a_signal_is_assessed_by_the_clock(world):
    world.configure("[limits]\nassess_seconds = 0.05\nassess_steps = 1\n")

    def wander(asked):
        until(lambda: world.call("events", asked.session).stdout.count('"STEERING_ISSUED"'))
        return bash("cat test_calc.py")

    guardians = [assessment(40, "It is reading the wrong files.", advice="Write NOTES.md."), assessment(95)]
    result = world.run(Crew({"T1": [bash("ls"), wander, NOTES]}, guardians=guardians), "--test", "true")

    assert result.ending == (0, "verified")
    assert f"{MARK} It is reading the wrong files. Write NOTES.md." in world.asked("T1")[2].last
    assert_replays(world, result.session)


def test_a_silent_coder_loses_its_task_and_its_late_writes_are_refused(world):
    world.configure("[limits]\nheartbeat_seconds = 1\nmodel_seconds = 4\noutage_seconds = 0\n")
    coder = [write("kept.txt", "x"), lambda asked: Answer(trickle=True) if asked.model == "a" else NOTES]

    result = world.run(Crew({"T1": coder}), "--test", "true")

    assert result.ending == (0, "verified") and world.delivered(result, "kept.txt") == "x"
    assert [each["agent_id"] for each in world.data(result.session, "AGENT_STUCK")] == ["T1.coder"]
    assert_replays(world, result.session)

    async def write_late():
        async with connect() as connection, open_log(connection.host, connection.secrets) as log:
            late = UserMessage(agent_id="T1.coder", task_id="T1", origin="loop", text="Still here.")
            await log.append(result.session, "coder", [late])

    with pytest.raises(Refused, match=r"has taken .*T1\.coder"):
        asyncio.run(write_late())


def test_a_discovery_runs_beside_its_parent_from_its_files_and_one_outside_the_goal_is_proposed(world):
    needed = {"type": "missing_requirement", "title": "Add square", "description": "It is missing."}
    tidy = {"type": "technical_debt", "title": "Rename the module", "description": "calc is vague."}

    def finish_once_the_child_works(asked):
        until(lambda: world.asked("D1"))
        return finish()

    parent = [
        edit("calc.py", "def sub", "def mul(a, b):\n    return a * b\n\n\ndef sub"),
        call("report_discovery", **needed, inherit_workspace=True),
        call("report_discovery", **tidy),
        finish_once_the_child_works,
    ]
    child = [
        write("square.py", "from calc import mul\n\n\ndef square(a):\n    return mul(a, a)\n"),
        write("test_square.py", "from square import square\n\n\ndef test_square():\n    assert square(3) == 9\n"),
        finish(),
    ]

    result = world.run(Crew({"T1": parent, "D1": child}, plans=[plan(task("T1"))]))

    assert result.ending == (0, "verified")
    assert world.git("log", "--format=%s", f"main..{result.final['branch']}").split("\n") == [
        "feat: add square",
        "chore: do T1",
    ]
    assert "Found, and not started: D2, Rename the module" in result.final["reasons"]
    assert_replays(world, result.session)


def test_a_budget_stops_the_session_and_a_larger_one_continues_it(world):
    costly = Answer(calls=bash("ls").calls, usage={"prompt_tokens": 1000, "completion_tokens": 250_000})
    crew = Crew({"T1": [costly, NOTES]})

    result = world.run(crew, "--test", "true", "--budget", "1")
    assert (result.ending, result.final["cause"], len(world.asked("T1"))) == ((3, "waiting"), "budget", 1)
    assert (world.cli("resume", "--yes").code, len(world.asked("T1"))) == (3, 1)
    assert world.cli("resume", "--budget", "2", "--yes", "--json").ending == (0, "verified")


def test_a_message_at_the_final_gate_is_planned_and_not_lost(world):
    crew = Crew({"T1": [NOTES], "T2": [write("MORE.md", "y"), finish()]}, plans=[plan(task("T1")), plan(task("T2"))])
    session = world.run(crew, "--test", "true", "--gates", "final", yes=False).session

    world.cli("message", session, "Add more notes.")
    result = world.cli("resume", "--yes", "--json")

    assert world.delivered(result, "MORE.md") == "y" and "Add more notes." in world.asked("plan")[1].text
