import json
import stat

import pytest

from tests.gateway.exchange.samples import lines, reply, run, shell
from tests.support.crew import Crew, bash, edit, finish
from tests.support.scripted_model import call
from tests.support.world import API_KEY, BROKEN_CALC, CALC

FIX = edit("calc.py", "a * b", "a + b")


@pytest.fixture
def move_home(world, monkeypatch):
    def move():
        world.home = world.folder / "second-home"
        world.home.mkdir()
        world.configure()
        monkeypatch.setenv("WAKELINE_HOME", str(world.home))

    return move


def but_for_seq(envelopes):
    return [each | {"seq": 0, "append_end": each["append_end"] - each["seq"]} for each in envelopes]


def test_an_unfinished_session_moves_to_another_home_and_is_finished_there(world, move_home):
    world.project({"calc.py": BROKEN_CALC})
    crew = Crew({"T1": [FIX, call("ask_user", question="Is that all?"), finish()]})
    session = world.run(crew).session
    archive, other = world.folder / "session.jsonl.gz", world.folder / "other.json"
    assert world.cli("export", session, "-o", archive).code == 0
    before, asked = world.events(session), len(world.model.requests)
    other.write_bytes(lines(run()))
    move_home()

    imported = world.cli("import", other, archive, "--json")

    assert [line["imported"] for line in imported.lines] == [True, True]
    assert but_for_seq(world.events(session)) == but_for_seq(before)
    assert len(world.model.requests) == asked
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert world.cli("checkout", session, "--at", world.events(session)[-1]["seq"], world.folder / "out").code == 0
    assert world.cli("message", session, "Yes.").code == 0
    resumed = world.cli("resume", session, "--yes", "--json")
    assert resumed.ending == (0, "verified")
    assert world.delivered(resumed, "calc.py") == CALC
    assert "already here" in world.cli("import", archive).stdout


def test_a_fork_moves_with_its_parent_and_can_be_forked_again(world, move_home):
    world.project({"calc.py": BROKEN_CALC})
    parent = world.run(Crew({"T1": [FIX, finish()]})).session

    def fork(session):
        at = world.events(parent, "agent.file_edited")[0]["seq"]
        return world.cli("fork", session, "--at", at, "--yes", "--json")

    child, archive = fork(parent), world.folder / "fork.jsonl"
    archive.write_text(world.cli("export", child.session).stdout)
    move_home()

    assert [line["session_id"] for line in world.cli("import", archive, "--json").lines] == [parent, child.session]
    assert world.cli("replay", child.session, "--check").code == 0
    totals = world.cli("export", child.session, "--format", "atif").final["final_metrics"]
    assert totals["total_cost_usd"] == pytest.approx(child.final["cost_usd"], abs=1e-6)
    grandchild = fork(child.session)
    assert grandchild.ending == (0, "verified")
    assert world.delivered(grandchild, "calc.py") == CALC


def test_a_session_exports_as_atif_with_its_costs_and_imports_again(world):
    world.project({"calc.py": BROKEN_CALC})
    delegate = call("Subagent", description="Look", prompt="List the files.")
    result = world.run(Crew({"T1": [delegate, bash("ls"), finish("Listed."), FIX, finish()]}))
    target = world.folder / "session.json"

    assert world.cli("export", result.session, "--format", "atif", "-o", target).code == 0

    trajectory = json.loads(target.read_text())
    assert trajectory["final_metrics"]["total_cost_usd"] == pytest.approx(result.final["cost_usd"], abs=1e-6)
    (coder,) = (each for each in trajectory["subagent_trajectories"] if each["agent"]["extra"]["role"] == "coder")
    (subagent,) = coder["subagent_trajectories"]
    (delegated,) = coder["steps"][2]["observation"]["results"]
    assert delegated["source_call_id"] == coder["steps"][2]["tool_calls"][0]["tool_call_id"]
    assert delegated["subagent_trajectory_ref"] == [{"trajectory_id": subagent["trajectory_id"]}]
    copy = world.cli("import", target, "--json").session
    for wire, field in (("agent.model_replied", "usage"), ("agent.tool_completed", "output")):
        ours, theirs = ([str(each[field]) for each in world.data(id, wire)] for id in (result.session, copy))
        assert sorted(ours) == sorted(theirs)


def test_imported_runs_come_all_or_none_and_can_be_replayed_queried_and_exported(world):
    good, bad, target = (world.folder / name for name in ("good.jsonl", "bad.jsonl", "out.json"))
    original = run(reply(shell("c", f"grep {API_KEY}"), results=[{"content": "no match"}]), extra={"resolved": True})
    good.write_bytes(lines(original))
    bad.write_bytes(lines(run()) + b"{oops}\n")

    refused = world.cli("import", good, bad)
    assert (refused.code, refused.stderr.count("\n")) == (2, 1)
    assert f"{bad}, line 2: not valid JSON" in refused.stderr
    assert world.cli("events").lines == []

    session = world.cli("import", good, "--json").session
    assert world.cli("import", good, "--json").final["imported"] is False
    assert "no match" in world.cli("replay", session).stdout
    assert world.cli("query", "SELECT tool FROM tool_calls", "--json").lines == [{"tool": "bash"}]
    target.write_text("mine")
    assert world.cli("export", "--all", "--format", "atif", "-o", target).code == 2
    assert target.read_text() == "mine"
    assert world.cli("export", "--all", "--format", "atif", "-o", target, "--force").code == 0
    assert json.loads(target.read_text()) == json.loads(json.dumps(original).replace(API_KEY, "[secret]"))
