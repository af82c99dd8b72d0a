from tests.support.crew import APPROVE, Crew, bash, edit, finish, plan, task, write
from tests.support.scripted_model import call
from tests.support.world import BROKEN_CALC, CALC

ONE_TEST = ("--test", 'python -S -c "from calc import add; assert add(2, 3) == 5"')
OWN_INPUT = 'python -S -c "from calc import add; assert add(1, 1) == 2, add(1, 1)"'
TOO_MUCH = "python -S -c \"from calc import add; assert add('1', 1) == 2\""
SPECIAL_CASE = edit("calc.py", "a * b", "5 if (a, b) == (2, 3) else a * b")


def refute(command, verdict="rework"):
    return call("submit_review", verdict=verdict, comments="It is wrong for other inputs.", counterexample=command)


def test_a_reviewer_runs_code_of_its_own_and_its_counterexample_binds_the_coder(world):
    world.project({"calc.py": BROKEN_CALC})
    crew = Crew(
        {"T1": [SPECIAL_CASE, finish(), finish("It was right."), write("calc.py", CALC), finish()]},
        plans=[bash(f"echo x > planned.txt; {OWN_INPUT}"), plan(task("T1"))],
        reviews=[
            bash(f"echo '{OWN_INPUT}' > probe.sh; git checkout -q HEAD~; cat calc.py; git checkout -q -; ls"),
            call("Grep", pattern="assert add.1"),
            refute("bash probe.sh"),
            refute("true"),
            refute(OWN_INPUT, "approve"),
            bash("ls; rm calc.py"),
            APPROVE,
        ],
    )

    result = world.run(crew, *ONE_TEST)

    assert result.ending == (0, "verified")
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "calc.py"
    assert world.delivered(result, "calc.py") == CALC
    planner, coder, review = map(world.asked, ("plan", "T1", "review"))
    assert "AssertionError: 1" in planner[1].last
    assert "return a * b" in review[1].last and "planned.txt" not in review[1].last
    assert "probe.sh:1:" in review[2].last
    assert "not accepted" in review[3].last and "probe.sh" in review[3].last
    assert "it passes" in review[4].last
    assert "now passes" in review[5].last and "probe.sh" not in review[6].last
    assert all(OWN_INPUT in asked.last and "AssertionError: 1" in asked.last for asked in coder[2:4])
    assert [each["cause"] for each in world.data(result.session, "TASK_RETURNED")] == ["peer", "checks"]
    assert {each["path"] for each in world.data(result.session, "agent.file_edited")} == {"calc.py"}
    assert any(OWN_INPUT in reason and "now passes" in reason for reason in result.final["reasons"])
    assert "with a counterexample" in world.cli("replay", result.session).stdout
    assert world.cli("replay", result.session, "--check").code == 0


def test_only_a_person_waives_a_counterexample_that_the_coder_disputes(world):
    world.project({"calc.py": BROKEN_CALC})
    disputes = finish(left_undone=["Strings are not numbers."])
    crew = Crew({"T1": [write("calc.py", CALC), finish(), disputes]}, reviews=[refute(TOO_MUCH), APPROVE])

    stopped = world.run(crew, *ONE_TEST)

    assert stopped.ending == (3, "waiting")
    shown = world.cli("status", stopped.session).stdout
    assert all(text in shown for text in (TOO_MUCH, "TypeError", "Strings are not numbers."))

    assert world.cli("approve", stopped.session, "waiver1", "-m", "Only numbers.").code == 0
    result = world.cli("resume", stopped.session, "--yes", "--json")

    assert result.ending == (0, "verified")
    assert "waived" in world.asked("review")[1].last
    assert any("waived the counterexample" in each and "Only numbers." in each for each in result.final["reasons"])
    assert world.cli("replay", result.session, "--check").code == 0
