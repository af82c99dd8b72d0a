"""Slow suites, flaky tests, proof of a fix, the final gate and a new project."""

import threading

from tests.support.crew import Crew, edit, finish, plan, task, write
from tests.support.repositories import git
from tests.support.world import CALC, PROJECT, TESTS

NOTE = [write("NOTES.md", "x\n"), finish()]
DIVIDE = CALC + "\n\ndef half(n):\n    return n // 2\n"
MEND = edit("calc.py", "n // 2", "n / 2")


def reasons(result):
    return " ".join(result.final["reasons"])


def test_a_fix_without_proof_goes_back_once_for_a_test_that_fails_on_the_old_code(world):
    world.project({"calc.py": DIVIDE})
    test = write("test_half.py", "from calc import half\n\n\ndef test_odd():\n    assert half(3) == 1.5\n")
    crew = Crew({"T1": [MEND, finish(), test, finish()]}, plans=[plan(task("T1", kind="fix"))])

    result = world.run(crew)

    assert result.ending == (0, "verified")
    assert "Not Shown: No test fails" in world.asked("T1")[2].last
    proof = {"statement": "fails before, passes now", "new_tests": ["test_half.py::test_odd"], "existing_tests": []}
    assert result.final["proof"] == proof
    assert "Shown: test_half.py::test_odd fails on the old code" in reasons(result)
    assert "Shown: test_half.py::test_odd" in world.asked("review")[0].last
    assert world.cli("replay", result.session, "--check").code == 0


def test_a_flaky_test_is_named_and_no_task_is_blamed(world, monkeypatch):
    # Sandboxes share nothing that they can write, so the coin is tossed outside, in a folder that they can read.
    coin = world.folder / "toolchain/bin/lib/coin"
    coin.parent.mkdir(parents=True)
    coin.write_text("heads")
    monkeypatch.setenv("PATH", str(coin.parents[1]), prepend=":")
    flaky = f"""import time


def test_coin():
    side = open({str(coin)!r}).read()
    while open({str(coin)!r}).read() == "tails":
        time.sleep(0.01)
    assert side == "heads"
"""
    world.project({"test_coin.py": flaky})

    def toss_then_finish(asked):
        coin.write_text("tails")
        threading.Thread(target=toss_again, args=(asked.session,), daemon=True).start()
        return finish()

    def toss_again(session):
        lines = world.spawn("events", session, "--follow").stdout
        for awaited in ("TASK_SUBMITTED", "CHECKS_UNDERWAY"):
            next(line for line in lines if awaited in line)
        coin.write_text("heads")

    result = world.run(Crew({"T1": [NOTE[0], toss_then_finish]}))

    assert result.ending == (0, "verified")
    assert result.final["flaky"] == ["test_coin.py::test_coin"] and "test_coin" in reasons(result)
    assert not world.events(result.session, "TASK_RETURNED")


def test_tasks_use_the_fast_command_and_the_whole_suite_catches_what_it_missed(world):
    world.project({"wakeline.toml": PROJECT["wakeline.toml"] + '[test_fast]\n"*.py" = "true"\n'})
    coders = {
        "T1": [edit("calc.py", "a - b", "0"), finish()],
        "R1": [edit("calc.py", "return 0", "return -b + a"), finish()],
    }

    result = world.run(Crew(coders, plans=[plan(task("T1")), plan(task("R1"))]))

    assert result.ending == (0, "verified")
    assert "test_sub" in world.asked("plan")[1].last
    judged = world.data(result.session, "CHECKS_JUDGED")
    assert all("`true` exited with 0" in each["judgement"]["summary"] for each in judged) and len(judged) == 2


def test_the_final_gate_shows_the_combined_change_and_a_rejection_adds_work(world):
    crew = Crew({"T1": NOTE, "T2": [write("MORE.md", "y\n"), finish()]}, plans=[plan(task("T1")), plan(task("T2"))])
    session = world.run(crew, "--test", "true", "--gates", "final", yes=False).session

    world.cli("reject", session, "-m", "Say more.")
    (gate,) = world.cli("resume", session, "--json").final["gates"]

    assert "Say more." in world.asked("plan")[1].last
    assert (gate["kind"], [file["path"] for file in gate["diff"]["files"]]) == ("final", ["MORE.md", "NOTES.md"])
    assert world.git("branch", "--format=%(refname:short)") == "main"
    world.cli("approve", session)
    assert world.cli("resume", session, "--json").ending == (0, "verified")


def test_the_plan_gate_shows_a_suite_that_cannot_load(world):
    world.project({"test_calc.py": "import not_installed\n" + TESTS})

    (gate,) = world.run(Crew({"T1": NOTE}), yes=False).final["gates"]

    assert "No module named 'not_installed'" in gate["text"] and gate["flags"]


def test_an_empty_repository_takes_the_plans_test_command(world):
    world.repo.mkdir()
    git(world.repo, "init", "--initial-branch=main")
    test = "from calc import add\n\n\ndef test_add():\n    assert add(1, 1) == 2\n"
    scaffold = [write("test_calc.py", test), finish(), write("calc.py", CALC), finish()]
    crew = Crew({"T1": scaffold}, plans=[plan(task("T1"), test="PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest")])

    result = world.run(crew)

    assert result.ending == (0, "verified")
    assert [returned["cause"] for returned in world.data(result.session, "TASK_RETURNED")] == ["checks"]
    assert "Only agent-written tests were run" in reasons(result) and result.final["weakened"] == []
