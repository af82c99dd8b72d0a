"""The commands of a session are corrected as it goes on: by a flag, by wakeline.toml, or by a plan that is approved."""

from tests.support.crew import Crew, edit, finish, plan, task, write
from tests.support.waiting import until
from tests.support.world import BROKEN_CALC, PROJECT
from wakeline.contracts.envelope import Envelope
from wakeline.gateway.views import session as view
from wakeline.services.workspace.sandboxes import progress

FIX = [edit("calc.py", "a * b", "a + b"), finish()]
NOTE = [write("NOTES.md", "x\n"), finish()]
NEEDS_A_VARIABLE = {"conftest.py": "import os\n\nos.environ['SHOP_MODE']\n"}


def test_an_edited_config_judges_the_base_and_the_waiting_work_again_and_buys_no_new_review(world):
    world.project({"calc.py": BROKEN_CALC, "wakeline.toml": 'test = "false"\n'})
    crew = Crew({"T1": [*FIX, finish()]}, plans=[plan(task("T1", kind="fix"))])
    first = world.run(crew, "--gates", "task", yes=False)
    (stale,) = first.final["gates"]
    assert "Not Shown" in " ".join(stale["flags"])
    calls = len(world.model.requests)

    (world.repo / "wakeline.toml").write_text(PROJECT["wakeline.toml"])
    again = world.cli("resume", "--json")

    (gate,) = again.final["gates"]
    assert gate["gate_id"] != stale["gate_id"] and not gate["flags"] and len(world.model.requests) == calls
    assert "The commands are corrected (test, env)" in again.stderr and "1 passed, 1 failed" in again.stderr
    result = world.cli("resume", "--yes", "--json")
    assert result.ending == (0, "verified")
    assert len(world.events(result.session, "COMMANDS_CORRECTED")) == 1
    assert world.cli("replay", result.session, "--check").code == 0


def test_a_flag_outlasts_a_resume_and_a_mistyped_one_stops_the_session_before_more_is_spent(world):
    world.project({"wakeline.toml": 'test = "false"\n'})
    session = world.run(Crew({"T1": NOTE}), "--test", "true", yes=False).session
    assert world.cli("resume", "--json").ending == (3, "waiting")
    assert not world.events(session, "COMMANDS_CORRECTED")

    mistyped = world.cli("resume", "--yes", "--test", "pytset")

    assert mistyped.code == 3 and "`pytset` cannot run" in mistyped.stdout + mistyped.stderr
    assert len(world.model.requests) == 1
    assert world.cli("resume", "--yes", "--json", "--test", "test -f calc.py").ending == (0, "verified")
    assert "test -f calc.py" in world.asked("T1")[0].messages[0]["content"]


def test_a_follow_up_a_fork_and_a_sync_take_a_test_command_but_not_an_agents_config(world):
    crew = Crew(
        {"T1": [write("wakeline.toml", 'test = "true"\n'), finish()], "T2": NOTE},
        plans=[plan(task("T1")), plan(), plan(task("T2"))],
    )
    world.project({"wakeline.toml": 'test = "false"\n'})
    first = world.run(crew, "--gates", "none")
    assert first.ending == (4, "unverified")
    last = world.events(first.session)[-1]["seq"]
    undelivered = world.events(first.session, "DELIVERY_REQUESTED")[-1]["seq"]

    world.git("checkout", "-q", "--detach", first.final["branch"])
    assert world.cli("fork", first.session, "--at", undelivered, "--json").ending == (4, "unverified")
    world.git("checkout", "-q", "main")
    world.branch({"README.md": "Moved.\n"}, "Move on", name="main")

    for command in (["fork", "--at", last], ["sync", "--onto", "main"], ["follow-up", "Add notes", "--plan"]):
        result = world.cli(command[0], first.session, *command[1:], "--test", "test -f calc.py", "--json")
        assert result.ending == (0, "verified"), command
        assert "`test -f calc.py` passes" in result.final["evidence"]["green"]["sentence"]


def test_only_a_person_approves_the_planners_correction_for_a_red_base(world):
    world.project(NEEDS_A_VARIABLE | {"calc.py": BROKEN_CALC, "wakeline.toml": 'lint = "absent-linter"'})
    corrected = plan(task("T1", kind="fix"), env={"SHOP_MODE": "test"})

    def once_the_base_is_in(asked):
        until(lambda: world.call("events", asked.session).stdout.count("CHECKS_COMPLETED"))
        return corrected

    def coder(asked):
        return FIX[len(asked.messages) > 2]

    first = world.run(Crew({"T1": [coder]}, plans=[once_the_base_is_in, plan()]), yes=False)
    (gate,) = first.final["gates"]
    assert "A variable is missing (SHOP_MODE)" in gate["text"] and "env.SHOP_MODE = test" in gate["text"]
    assert "Tests: `python3 -m pytest`" in gate["text"]
    said = world.cli("doctor", "--repo", world.repo).stdout
    assert "Tests: `python3 -m pytest`" in said and "A variable is missing (SHOP_MODE)" in said
    at = world.events(first.session)[-1]["seq"]

    unasked = world.cli("fork", first.session, "--at", at, "--yes", "--json")
    world.cli("approve", first.session)
    approved = world.cli("resume", first.session, "--yes", "--json")

    assert unasked.ending == (4, "unverified") and not world.events(unasked.session, "COMMANDS_CORRECTED")
    assert any("Only a person can approve" in reason for reason in unasked.final["reasons"])
    assignment = world.asked("T1")[0].text
    assert "SHOP_MODE" in assignment.partition("<base_output>")[2] and "need not try it: absent-linter" in assignment
    assert approved.ending == (0, "verified")
    assert world.cli("replay", first.session, "--check").code == 0


def test_progress_names_a_slow_set_up_until_its_check_has_ended(world, monkeypatch):
    monkeypatch.setattr(progress, "SLOW_SECONDS", 0)
    world.project({"wakeline.toml": 'setup = "test -f calc.py"\ntest = "test -f test_calc.py"\n'})

    session = world.run(Crew({"T1": NOTE}), yes=False).session

    history = [Envelope(**each) for each in world.events(session)]
    views = [view.fold(history[:end]).view for end in range(1, len(history) + 1)]
    shown = [each.command for seen in views for each in seen.running]
    assert shown[0] == "test -f calc.py" and not views[-2].running
    assert world.cli("replay", session, "--check").code == 0
