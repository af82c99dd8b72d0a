"""One recorded session, looked at in every way. T1 and T2 work side by side, and both change calc.py."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace

import httpx
import pytest

from tests.support.crew import Crew, bash, edit, finish, write
from tests.support.requests import assert_was_sent
from tests.support.waiting import until
from tests.support.world import CALC, World
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.history import SERVICES, ReplayResult
from wakeline.contracts.session import PauseLifted
from wakeline.gateway.client import Client
from wakeline.services.coder import decisions as coder
from wakeline.services.coder import tool_loop
from wakeline.services.conductor import decisions as conductor
from wakeline.services.conductor import merge_queue
from wakeline.services.kit.replay import first_divergence
from wakeline.services.planner import decisions as planner
from wakeline.services.reviewer import decisions as reviewer

ODD_FILES = r"printf 'a\r\n\377' >raw.bin; echo : >run.sh; chmod +x run.sh; ln -s calc.py link; touch oops"


def crew():
    both_started = threading.Barrier(2, timeout=60)

    def together(answer):
        def reply(asked):
            both_started.wait()
            return answer

        return reply

    second_x = replace(
        edit("notes.txt", "y\n", "y\nx\n"), text="One more x.", message_fields={"reasoning_content": "Symmetry."}
    )
    first = [
        together(write("notes.txt", "x\ny\n")),
        second_x,
        bash(ODD_FILES),
        bash("rm oops; mv notes.txt 'nötes \"1\".txt'"),
        edit("calc.py", "def add", "# one\ndef add"),
        finish(),
    ]
    second = [
        together(edit("calc.py", "a - b", "a - b  # two")),
        write("twice.txt", "a\nb\nsame\n"),
        edit("twice.txt", "a\n", "same\na\n"),
        finish(),
    ]
    return Crew({"T1": first, "T2": second})


LOADS_ALL = "python3 -Bc 'import calc' && for each in *.sh; do [ ! -e $each ] || sh $each; done"
SERVER_KEY = "return a - b  # two"
NOTES = 'nötes "1".txt'


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch, ExitStack() as stack:
        world = World(tmp_path_factory.mktemp("past"), monkeypatch, stack, warm=True)
        world.project({"twice.txt": "same\n", ".gitattributes": "*.bin export-ignore\n"})
        world.result = world.run(crew(), "--test", LOADS_ALL, "--gates", "plan,task,final")
        assert world.result.ending == (0, "verified")
        world.session = world.result.session
        world.branch = world.result.final["branch"]
        world.log = world.events(world.session)
        world.requests = list(world.model.requests)
        yield world


def seq_of(world, type, **data):
    return next(each["seq"] for each in world.log if each["type"] == type and data.items() <= each["data"].items())


def after_step(world, task, step):
    return seq_of(world, "agent.tool_completed", agent_id=f"{task}.coder", call_id=f"{step}.1")


def divergence(world, service):
    """In this process, where the test has changed the service's code."""
    history = [Envelope.model_validate(each) for each in world.log]
    return first_divergence(history, service.__name__.split(".")[-2], service.DECIDER)


def blame(world, place, *options):
    return world.cli("blame", place, "--repo", world.repo, "--json", *options)


def bisect(world, command, *options):
    return world.cli("bisect", world.session, "--test", command, "--json", *options)


def test_replay_shows_steps_and_diffs_without_loading_the_model_library(past):
    command = [sys.executable, "-I", "-X", "importtime", "-m", "wakeline.cli", "replay", past.session]

    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    checked = past.cli("replay", past.session, "--check")
    answering = [
        "kit.replay",
        "reviewer.judging",
        "workspace.history.service",
        *(f"{each}.decisions" for each in SERVICES),
    ]
    script = "import " + ", ".join(f"wakeline.services.{module}" for module in answering)
    host = subprocess.run([*command[:4], "-c", script], capture_output=True, text=True, check=True)

    assert f"{after_step(past, 'T1', 2)} " in shown.stdout
    assert "| +# one" in shown.stdout and "| Symmetry." in shown.stdout and "ended as verified" in shown.stdout
    assert "No divergence" in checked.stdout
    assert "litellm" not in shown.stderr + host.stderr


def test_replay_filters_by_task_agent_and_seq(past):
    last = after_step(past, "T2", 2)

    of_task = past.cli("replay", past.session, "--task", "T2", "--json").lines
    of_agent = past.cli("replay", past.session, "--agent", "T2.coder", "--until", last, "--json").lines
    unknown = past.cli("replay", past.session, "--task", "T9")

    assert {each["data"].get("task_id") for each in of_task if each["type"] != "GATE_ANSWERED"} == {"T2"}
    assert [each["data"]["gate_id"] for each in of_task if each["type"] == "GATE_ANSWERED"] == ["T2.commit1"]
    assert {each["data"]["agent_id"] for each in of_agent} == {"T2.coder"} and of_agent[-1]["seq"] == last
    assert unknown.code == 2 and "it has T1, T2" in unknown.stderr


def test_a_rebuilt_request_is_what_the_endpoint_received(past):
    seq = seq_of(past, "agent.model_requested", agent_id="T1.coder", step=4)

    request = json.loads(past.cli("replay", past.session, "--request", seq).stdout)

    assert_was_sent(request, [asked for asked in past.requests if (asked.role, asked.task) == ("coder", "T1")][3])
    assert past.cli("replay", past.session, "--request", past.log[0]["seq"]).code == 2


def test_check_names_a_decision_that_has_changed(past, monkeypatch):
    monkeypatch.setattr(merge_queue, "commit_message", lambda *_: "another message")

    async def check_here(_, session_id, until):
        return ReplayResult(session_id=session_id, events=len(past.log), divergence=await divergence(past, conductor))

    monkeypatch.setattr(Client, "check_replay", check_here)

    result = past.cli("replay", past.session, "--check", "--json")

    found = result.final["divergence"]
    assert (result.code, found["seq"], found["service"]) == (1, seq_of(past, "TASK_COMPLETED"), "conductor")
    assert "another message" in found["today"] and "Wakeline-Task" in found["recorded"]


async def test_check_names_an_effect_that_is_no_longer_due(past, monkeypatch):
    monkeypatch.setattr(reviewer, "due_for_reviews", lambda *_: [])

    found = await divergence(past, reviewer)

    assert (found.seq, found.service) == (seq_of(past, "agent.started", role="reviewer"), "reviewer")


async def test_check_names_a_decision_that_the_record_lacks(past, monkeypatch):
    decide = planner.DECIDER.decide
    eager = replace(planner.DECIDER, decide=lambda state: decide(state) or [PauseLifted(by="the planner")])
    monkeypatch.setattr(planner, "DECIDER", eager)

    found = await divergence(past, planner)

    assert (found.service, found.today) == ("planner", "PAUSE_LIFTED")


async def test_check_names_code_that_cannot_read_the_record(past, monkeypatch):
    monkeypatch.setattr(tool_loop, "advance", lambda *_: 1 / 0)

    assert "ZeroDivisionError" in (await divergence(past, coder)).today


def test_checkout_writes_exact_files_and_only_into_an_empty_folder(past, tmp_path):
    at = after_step(past, "T1", 3)

    assert past.cli("checkout", past.session, "--at", at, tmp_path).code == 0

    assert (tmp_path / "raw.bin").read_bytes() == b"a\r\n\xff"
    assert os.access(tmp_path / "run.sh", os.X_OK) and not os.access(tmp_path / "raw.bin", os.X_OK)
    assert str((tmp_path / "link").readlink()) == "calc.py"
    assert (tmp_path / "oops").exists() and (tmp_path / "calc.py").read_text() == CALC
    again = past.cli("checkout", past.session, "--at", at, tmp_path)
    assert again.code == 2 and "not empty" in again.stderr
    assert past.cli("checkout", past.session, "--at", 10**9, tmp_path / "new").code == 2
    assert not (tmp_path / "new").exists()


def test_checkout_of_an_event_with_no_workspace_gives_the_merged_work(past, tmp_path):
    past.cli("checkout", past.session, "--at", past.log[-1]["seq"], tmp_path / "end")

    assert (tmp_path / "end/calc.py").read_text() == past.delivered(past.result, "calc.py")


def test_blame_tells_equal_lines_apart_through_a_rename(past):
    first, third = (blame(past, f"{NOTES}:{number}").final for number in (1, 3))

    assert (first["text"], first["step"], first["rev"]) == ("x", 1, past.branch)
    assert (third["text"], third["agent_id"], third["seq"]) == ("x", "T1.coder", after_step(past, "T1", 2))
    assert third["reasoning"] == "Symmetry.\n\nOne more x."
    assert [(review["stage"], review["verdict"]) for review in third["reviews"]] == [
        ("peer", "approve"),
        ("planner", "approve"),
    ]
    assert [(each["gate_id"], each["automatic"]) for each in third["approvals"]] == [
        ("plan1", True),
        ("T1.commit1", True),
        ("final1", True),
    ]


def test_blame_follows_a_line_through_the_merge(past):
    assert blame(past, "calc.py:1").final["seq"] == after_step(past, "T1", 5)
    assert blame(past, "calc.py:10").final["seq"] == after_step(past, "T2", 1)
    shown = past.cli("blame", "calc.py:10", "--repo", past.repo).stdout
    assert past.branch in shown and "T2.coder" in shown and "Looks right." in shown


def test_blame_does_not_mistake_the_base_s_line_for_its_twin(past):
    added, kept = (blame(past, f"twice.txt:{number}", "--rev", past.branch) for number in (1, 4))

    assert added.final["seq"] == after_step(past, "T2", 3)
    assert kept.code == 1 and "did not write" in kept.final["reason"]


def test_blame_finds_the_step_behind_a_squash_merge(past):
    squashed = past.git("commit-tree", f"{past.branch}^{{tree}}", "-p", "main", "-m", "Squashed")

    found = blame(past, "calc.py:10", "--rev", squashed).final

    assert (found["commit"], found["seq"]) == (squashed, after_step(past, "T2", 1))


def test_blame_knows_a_line_that_was_added_after_delivery_from_its_neighbours(past):
    past.git("checkout", "-q", "--detach", past.branch)
    (past.repo / "calc.py").write_text("# amended\n" + past.delivered(past.result, "calc.py"))
    past.git("commit", "-qa", "--amend", "--no-edit")
    amended = past.git("rev-parse", "HEAD")
    past.git("checkout", "-q", "main")

    added, moved = (blame(past, f"calc.py:{number}", "--rev", amended).final for number in (1, 2))

    assert "after delivery" in added["reason"] and moved["seq"] == after_step(past, "T1", 5)


@pytest.mark.parametrize("place", ["calc.py", "calc.py:0", "calc.py:999", "missing.py:1", "../outside:1"])
def test_blame_refuses_a_line_that_is_not_there(past, place):
    result = blame(past, place)

    assert (result.code, result.stdout) == (2, "") and result.stderr.startswith("wakeline: ")


@pytest.fixture
def gateway(past):
    """The variables that point at `up`."""
    up = past.spawn("up", "--port", 0)
    yield dict(word.split("=") for word in up.stdout.readline().split()[1:])
    up.terminate()
    up.wait()


def test_each_command_gives_the_same_from_a_home_with_no_store(past, gateway, tmp_path, monkeypatch):
    at = after_step(past, "T1", 3)
    commands = [
        ("diff", past.session),
        ("diff", past.session, "--task", "T2", "--json"),
        ("blame", f"{NOTES}:3", "--repo", past.repo, "--json"),
        ("replay", past.session, "--task", "T2"),
        ("replay", past.session, "--request", at),
        ("replay", past.session, "--check", "--until", at),
        ("branch", past.session),
    ]
    local = [past.cli(*command) for command in commands]
    past.git("branch", "-D", branch := local[-1].stdout.strip())
    for name, value in (gateway | {"WAKELINE_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)

    assert [past.cli(*command) for command in commands] == local
    assert past.cli("checkout", past.session, "--at", at, tmp_path / "out").code == 0

    assert {each.code for each in local} == {0} and "+# one" in local[0].stdout
    assert past.git("rev-parse", branch) == past.git("rev-parse", past.branch)
    assert (tmp_path / "out/raw.bin").read_bytes() == b"a\r\n\xff" and not (tmp_path / "home/store").exists()
    past.git("branch", "-D", branch)
    monkeypatch.setenv("KNOWN_ONLY_HERE_API_KEY", "return a - b  # two")
    assert "+    [secret]" in past.cli(*commands[1]).lines[0]["patch"]


def test_a_branch_is_signed_with_the_asker_s_git_config_and_not_the_host_s(past, gateway, monkeypatch):
    for number, (key, value) in enumerate({"commit.gpgSign": "true", "gpg.program": "false"}.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")

    made = past.cli("branch", past.session)

    past.git("branch", "-D", made.stdout.strip())
    assert "are not signed" in made.stderr


@pytest.fixture
def server_key(monkeypatch):
    monkeypatch.setenv("SERVER_API_KEY", SERVER_KEY)


def test_the_routes_give_files_and_refuse_what_is_not_there_or_is_the_server_s_secret(past, server_key, gateway):
    token, at = {"Authorization": f"Bearer {gateway['WAKELINE_TOKEN']}"}, after_step(past, "T1", 3)
    with httpx.Client(base_url=gateway["WAKELINE_URL"] + "/api/v1", headers=token, trust_env=False) as http:

        def get(route, session=past.session, **query):
            return http.get(f"sessions/{session}/{route}", params=query)

        assert "+# one" in get("diff").json()["files"][0]["patch"]
        assert {"path": "link", "mode": "120000", "size": 7} in get("files", at=at).json()["files"]
        assert get("file", at=at, path="raw.bin").content == b"a\r\n\xff"
        absent = [get("file", path="oops"), get("files", at=10**9), get("diff", "a.b"), get("diff", task_id="T9")]
        assert [reply.status_code for reply in absent] == [404] * 4
        assert http.post("blame", json={"path": "calc.py", "lines": [1], "number": 2}).status_code == 422
        assert get("archive").status_code == 422 and get("archive", at=10**9, masked=False).status_code == 404
        exact = [get("archive", masked=False), get("diff", patches="binary"), get("file", path="calc.py", masked=False)]
        assert [(reply.status_code, reply.json()["code"]) for reply in exact] == [(409, "conflict")] * 3
        for reply in (get("diff"), get("diff", patches="unmasked"), get("file", path="calc.py")):
            assert "[secret]" in reply.text and SERVER_KEY not in reply.text


def test_bisect_finds_the_step_among_parallel_tasks(past):
    found = bisect(past, "test ! -e raw.bin").final

    assert (found["outcome"], found["task_id"], found["seq"]) == ("found", "T1", after_step(past, "T1", 3))
    assert bisect(past, "test ! -e oops", "--task", "T2").ending == (1, "nothing_fails")


def test_bisect_blames_the_merge_when_each_task_passes_alone(past):
    found = bisect(past, "! (grep -q '# one' calc.py && grep -q '# two' calc.py)").final

    assert (found["kind"], found["seq"]) == ("merge", seq_of(past, "MERGE_PREPARED"))


def test_bisect_finds_a_break_that_was_repaired_and_runs_in_the_sandbox(past):
    found = bisect(past, f"touch {past.repo}/escaped; test ! -e oops").final

    assert (found["seq"], found["is_first"]) == (after_step(past, "T1", 3), True)
    assert not (past.repo / "escaped").exists()


def test_bisect_says_when_there_is_no_step_to_find(past):
    cannot_run = bisect(past, "no-such-program")

    assert bisect(past, "false").ending == (1, "base_fails")
    assert cannot_run.code == 2 and "no-such-program" in cannot_run.stderr


def test_a_fork_from_the_store_alone_goes_on_from_the_old_files_and_buys_nothing_again(past, tmp_path):
    until(lambda: not (past.home / "cache/host/pid").exists())
    shutil.rmtree(past.home / "cache")
    at = after_step(past, "T1", 2)
    assert past.cli("checkout", past.session, "--at", at, tmp_path).code == 0
    assert (tmp_path / "notes.txt").read_text() == "x\ny\nx\n"
    past.script(Crew({"T1": [bash("echo z >>notes.txt"), finish()], "T2": [finish()]}))

    fork = past.cli("fork", past.session, "--at", at, "-m", "Add z.", "--model", "openai/lead", "--yes", "--json")

    assert fork.ending == (0, "verified") and fork.final["branch"] != past.branch
    assert past.delivered(fork, "notes.txt") == "x\ny\nx\nz\n"
    asked = [each for each in past.model.requests if each.session == fork.session]
    first = next(each for each in asked if (each.role, each.task) == ("coder", "T1"))
    assert first.turn == 2 and "Add z." in first.last
    assert {each.model for each in asked} == {"lead"} and not any("submit_plan" in each.tools for each in asked)
    # On a slow machine the guardian asks too, and its scripted model refuses.
    assert fork.final["model_calls"] == len([each for each in asked if each.role != "guardian"])
    assert past.events(past.session) == past.log
    assert past.cli("replay", fork.session, "--check").code == 0
    old, new = (blame(past, f"notes.txt:{number}").final for number in (3, 4))
    assert (old["session_id"], old["seq"], old["delivered_by"]) == (past.session, at, fork.session)
    assert (new["session_id"], new["tool"]) == (fork.session, "Bash")
    past.git("branch", "-D", fork.final["branch"])


def test_a_fork_of_the_very_end_delivers_its_own_branch_but_takes_no_message(past):
    end, spent = past.log[-1]["seq"], len(past.model.requests)

    refused = past.cli("fork", past.session, "--at", end, "-m", "More.")
    fork = past.cli("fork", past.session, "--at", end, "--json")

    assert refused.code == 2 and "none would read the message" in refused.stderr
    assert fork.ending == (0, "verified") and fork.final["branch"] != past.branch
    assert (fork.final["cost_usd"], len(past.model.requests)) == (0, spent)
    assert past.git("log", "-2", "--format=%B", fork.final["branch"]).count(f"Wakeline-Session: {fork.session}") == 2
    past.git("branch", "-D", fork.final["branch"])
