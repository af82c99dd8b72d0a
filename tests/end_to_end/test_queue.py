import threading
from collections import Counter
from dataclasses import replace

from tests.support.crew import finish, write
from tests.support.scripted_model import Answer, call
from tests.support.waiting import until

SOLO = ("--profile", "coding", "--kind", "chore", "--test", "true")
"""The cheapest session that is verified."""


def dollars(amount, answer):
    return replace(answer, usage={"prompt_tokens": int(amount * 1e6), "completion_tokens": 0})


class Coders:
    """Each goal is `Write NAME.txt`. `first` has what a goal's first calls get, before it is done."""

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
        two=[Answer(status=429)],
        three=[call("ask_user", question="Which colour?")],
        five=[dollars(3, call("Glob", pattern="*.py"))],
    )
    world.script(coders)
    add(world, "one")
    add(world, "two")
    add(world, "three")
    add(world, "four", "--after", "q1")
    add(world, "five", "--priority", "low")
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
    assert world.git("diff", "--name-only", base, items[3]["branch"]).split() == ["four.txt", "one.txt"]
    changes = [(line["data"].get("item_id"), line["data"].get("cause")) for line in night.lines[:-1]]
    assert changes[changes.index(("Q2", "outage")) + 1] == ("Q2", None)
    assert receiver.said("item_id", "cause") == [
        ("session.ended", "Q1", None),
        ("session.ended", "Q2", None),
        ("session.waiting", "Q3", "question"),
        ("session.ended", "Q4", None),
        ("batch.stopped", None, "budget"),
    ]

    spent = coders.calls.total()
    assert world.cli("message", items[2]["session_id"], "Blue.").code == 0
    assert world.cli("queue", "run").code == 3 and coders.calls.total() == spent

    morning = world.cli("queue", "run", "--budget", "10", "--parallel", "2", "--json")

    assert (morning.code, states(morning.final["items"])) == (0, ["verified"] * 5)
    sessions = world.cli("sessions", "--json").lines
    assert {each["session_id"] for each in sessions} == {item["session_id"] for item in items} and len(sessions) == 5
    assert world.cli("verify").code == 0
