import re
import shutil
import signal
import threading
from collections import Counter
from dataclasses import replace

from tests.support.crew import finish, write
from tests.support.repositories import make_repository
from tests.support.scripted_model import Answer, call
from tests.support.waiting import until
from tests.support.world import wait_for

SOLO = ("--profile", "coding", "--kind", "chore", "--test", "true")
"""The cheapest session that is verified."""


def dollars(amount, answer):
    return replace(answer, usage={"prompt_tokens": int(amount * 1e6), "completion_tokens": 0})


class Coders:
    """Each goal is `Write the file NAME.txt`. `first` has what a goal's first calls get, before it is done."""

    def __init__(self, **first):
        self.first = first
        self.calls = Counter()

    def __call__(self, asked):
        name = asked.text.partition("Write the file ")[2].partition(".txt")[0]
        self.calls[name] += 1
        if asked.role != "coder":
            return Answer(status=404)
        if answers := self.first.get(name):
            answer = answers.pop(0)
            return answer() if callable(answer) else answer
        is_written = asked.messages[-1]["role"] == "tool" and f"{name}.txt" in asked.last
        return finish() if is_written else write(f"{name}.txt", "x\n")


def add(world, name, *options):
    result = world.cli("queue", "add", f"Write the file {name}.txt", "--repo", world.repo, *SOLO, *options)
    assert result.code == 0, result.stderr


def states(items):
    return [item["cause"] or item["outcome"] or item["state"] for item in items]


def test_a_queue_of_five_outlasts_a_kill_an_outage_a_question_and_its_budget(world, receiver):
    world.project()
    world.configure(f"{receiver.table}[limits]\noutage_seconds = 0\n")
    reached, killed = threading.Event(), threading.Event()

    def until_killed():
        reached.set()
        killed.wait()
        return Answer(drop=True)

    coders = Coders(
        one=[until_killed],
        two=[Answer(status=429, headers={"Retry-After": "1"})],
        three=[call("ask_user", question="Which colour?")],
        five=[dollars(3, call("Glob", pattern="*.py"))],
    )
    world.script(coders)
    (draft := world.repo / "draft.txt").write_text("as it was queued")
    add(world, "one", "--include-uncommitted")
    draft.unlink()
    add(world, "two")
    add(world, "three")
    add(world, "four", "--after", "q1")
    add(world, "five", "--after", "Q2", "--priority", "low")
    for flags, cause in (("--after", "Q1", "--base", "main"), "takes no --base"), (("--coder", "x"), "no agent 'x'"):
        refused = world.cli("queue", "add", "Six", "--repo", world.repo, *flags)
        assert refused.code == 2 and cause in refused.stderr
    base = world.git("rev-parse", "HEAD")
    world.branch({"other.txt": "x\n"}, "Go on with other work")

    runner = world.spawn("queue", "run", "--budget", "2", "--parallel", "1")
    until(reached.is_set)
    runner.kill()
    runner.wait()
    killed.set()
    assert states(world.cli("queue", "list", "--json").lines) == ["interrupt", *["queued"] * 4]

    night = world.cli("queue", "run", "--json")

    items = night.final["items"]
    assert (night.code, night.final["stop"]) == (3, "budget"), night.stderr
    assert states(items) == ["verified", "verified", "question", "verified", "share"]
    assert [item["needs_person"] for item in items] == [False, False, True, False, False]
    assert world.git("diff", "--name-only", base, items[3]["branch"]).split() == ["draft.txt", "four.txt", "one.txt"]
    assert world.git("show", f"{items[0]['branch']}:draft.txt") == "as it was queued"
    stops = [(line["data"].get("item_id"), line["data"].get("cause")) for line in night.lines[:-1]]
    assert world.data(items[1]["session_id"], "agent.model_failed")[0]["retry_after"] == 1
    assert {("Q1", "interrupt"), ("Q2", "outage")} < set(stops)
    assert sorted(receiver.said("item_id", "cause")) == [
        ("batch.stopped", None, "budget"),
        ("session.ended", "Q1", None),
        ("session.ended", "Q2", None),
        ("session.ended", "Q4", None),
        ("session.waiting", "Q3", "question"),
    ]

    spent = coders.calls.total()
    assert "goes on with `wakeline queue run`" in world.cli("message", items[2]["session_id"], "Blue.").stderr
    stuck = world.cli("queue", "run")
    assert stuck.code == 3 and coders.calls.total() == spent
    assert "queue-1: 3 verified, 2 still to run" in stuck.stdout and "wakeline queue run --budget" in stuck.stdout

    morning = world.cli("queue", "run", "--budget", "10", "--parallel", "2", "--json")

    assert (morning.code, states(morning.final["items"])) == (0, ["verified"] * 5)
    sessions = world.cli("sessions", "--json").lines
    assert {each["session_id"] for each in sessions} == {item["session_id"] for item in items} and len(sessions) == 5
    assert world.cli("verify").code == 0


def test_up_takes_the_queue_over_and_waits_for_a_key_a_deadline_and_a_removal(world, monkeypatch):
    world.project()
    reached, released = threading.Event(), threading.Event()

    def slowly():
        reached.set()
        released.wait()
        return call("Glob", pattern="*.py")

    def items():
        return world.cli("queue", "list", "--json").lines

    world.script(Coders(one=[Answer(status=401), slowly], two=[Answer(status=401)]))
    world.configure("[queue]\nparallel = 1\n")
    for name in ("one", "two", "three"):
        add(world, name)

    with_a_wrong_key = world.cli("queue", "run")
    assert (with_a_wrong_key.code, states(items())) == (3, ["model", "model", "queued"])
    assert "Q1 needs you: openai/a cannot be used" in with_a_wrong_key.stderr

    up = world.spawn("up", "--port", "0")
    for name, value in re.findall(r"(\w+)=(\S+)", up.stdout.readline()):
        monkeypatch.setenv(name, value)
    until(reached.is_set)
    session = items()[0]["session_id"]
    assert "has passed" in world.cli("queue", "run", "--deadline", "2001-01-01").stderr
    follower = world.spawn("queue", "run", "--deadline", "1s", "--json")
    until(lambda: world.data(session, "PAUSE_REQUESTED"))
    released.set()
    assert wait_for(follower).final["stop"] == "deadline"
    assert states(items()) == ["deadline", "model", "queued"]

    gone = make_repository(world.folder / "gone", {"a.txt": "a\n"})
    assert world.cli("queue", "add", "Anything", "--repo", gone).stdout.startswith("Q4")
    shutil.rmtree(gone)
    assert "is not a folder" in world.cli("queue", "add", "Anything", "--repo", gone).stderr
    assert world.cli("queue", "remove", "Q2", "Q3").code == 0
    result = world.cli("queue", "run", "--json")

    assert (result.code, states(result.final["items"])) == (1, ["verified", "removed", "removed", "refused"])
    assert result.final["items"][0]["session_id"] == session
    up.send_signal(signal.SIGINT)
    assert wait_for(up).code == 0
