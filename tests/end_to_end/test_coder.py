import json

from tests.support.crew import Crew, bash, finish, plan, task, write
from tests.support.scripted_model import Answer, call, say
from tests.support.world import BROKEN_CALC, CALC, TESTS

NOTE = [write("NOTES.md", "x\n"), finish()]


def test_the_model_is_told_what_was_wrong_with_a_reply(world):
    replies = [
        Answer(calls=[("Write", '{"file_path": "a", "cont')]),
        call("Teleport", to="mars"),
        say(""),
        bash("true"),
        Answer(status=400, error="tool_use_failed"),
        Answer(calls=[("Write", {"file_path": "half.py", "content": "def f("})], finish_reason="length"),
        call("Read"),
        call("Read", file_path="missing.py"),
        *NOTE,
    ]

    result = world.run(Crew({"T1": replies}), "--test", "true")

    assert result.ending == (0, "verified")
    told = [asked.last for asked in world.asked("T1")[1:]]
    expected = [
        "Invalid JSON",
        "no tool 'Teleport'",
        "no tool call",
        "",
        "malformed",
        "cut off",
        "file_path",
        "missing.py",
    ]
    assert [words for words, text in zip(expected, told, strict=False) if words not in text] == []
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "NOTES.md"


def test_bad_replies_and_steps_are_bounded(world):
    world.configure("[limits]\nreplans = 0\nsteps_per_task = 9\n")

    result = world.run(Crew({"T1": [say("I will now do it.")], "T2": [bash("true")]}), "--test", "true")

    assert (result.ending, result.final["cause"]) == ((3, "waiting"), "budget")
    assert [each["task_id"] for each in world.data(result.session, "TASK_FAILED")] == ["T1"]
    assert (len(world.asked("T1")), len(world.asked("T2"))) == (4, 9)


def test_a_subagent_works_in_a_fresh_context_and_only_its_report_comes_back(world):
    replies = [call("Subagent", prompt="Write the notes."), bash("echo noisy; echo x >NOTES.md"), finish("Wrote it.")]

    result = world.run(Crew({"T1": [*replies, finish()]}), "--test", "true")

    parent, child, _, again = world.asked("T1")
    assert (child.last, "Subagent" in child.tools, "Subagent" in parent.tools) == ("Write the notes.", False, True)
    assert again.last == "Wrote it." and "noisy" not in again.text
    assert world.delivered(result, "NOTES.md") == "x\n"


def test_one_monitor_call_waits_for_a_background_job(world):
    job = bash("while [ ! -e go ]; do sleep 0.01; done; echo built >out.txt; echo finished", run_in_background=True)
    release_then_wait = Answer(calls=[*write("go", "").calls, *call("Monitor", id=1, wait_seconds=60).calls])

    result = world.run(Crew({"T1": [job, release_then_wait, finish()]}), "--test", "true")

    assert "finished" in world.asked("T1")[2].last
    assert world.delivered(result, "out.txt") == "built\n"


def test_compaction_keeps_the_task_the_todos_and_each_call_with_its_result(world):
    world.configure('[context_windows]\n"openai/a" = 12_000\n')
    todos = call("TodoWrite", todos=[{"content": "Remember the milk", "status": "pending"}])
    steps = [bash(f"echo step{n}; seq 1000") for n in range(25)]

    result = world.run(Crew({"T1": [todos, *steps, *NOTE]}), "--test", "true")

    assert result.ending == (0, "verified")
    assert 1 < len(world.events(result.session, "agent.context_compacted")) < 10
    for asked in world.asked("T1"):
        calls = [call["id"] for message in asked.messages for call in message.get("tool_calls") or ()]
        assert calls == [message["tool_call_id"] for message in asked.messages if message["role"] == "tool"]
        assert len(json.dumps(asked.body)) / 4 < 12_000
    assert all(text in asked.text for text in ("The work of T1.", "Remember the milk", "echo step0"))


def test_a_context_that_is_smaller_than_stated_is_compacted_when_the_provider_says_so(world):
    def coder(asked):
        if len(json.dumps(asked.body)) > 40_000:
            return Answer(status=400, error="This model's maximum context length is 10000 tokens.")
        return next(replies)

    replies = iter([*(bash(f"seq {1000 + n}") for n in range(12)), *NOTE])

    assert world.run(Crew({"T1": [coder]}), "--test", "true").ending == (0, "verified")


def test_one_model_alone_plays_every_role_and_an_unknown_price_is_not_zero(world):
    result = world.run(Crew({"T1": NOTE}, plans=[plan(task("T1"))]), "--test", "true", "--model", "openai/solo")

    assert result.ending == (0, "verified")
    assert {asked.model for asked in world.model.requests} == {"solo"}
    assert result.final["cost_usd"] is None


def test_a_message_during_a_whole_reply_starts_another_try(world):
    def interrupted(asked):
        assert world.call("message", asked.session, "Keep the blank lines.").code == 0
        return say(f"```python\n{CALC}```")

    world.project({"calc.py": BROKEN_CALC})
    crew = Crew({"T1": [interrupted, say(f"```python\n{CALC}# Kept.\n```")]})

    result = world.run(crew, "--edit-mode", "whole", goal="Fix add in calc.py")

    assert result.ending == (0, "verified") and "Keep the blank lines." in world.asked("T1")[1].text

    world.script(
        Crew({"T2": [say(f"test_calc.py\n```python\n{TESTS}\n\ndef test_more():\n    assert add(0, 0) == 0\n```")]})
    )
    more = world.cli("follow-up", result.session, "test: add a test to test_calc.py", "--yes", "--json")
    assert more.ending == (0, "verified") and "test_more" in world.delivered(more, "test_calc.py")


def test_whole_mode_needs_no_tools_and_is_judged_by_the_tests(world):
    world.project({"calc.py": BROKEN_CALC, "other.py": "UNRELATED = 1\n"})
    replies = [
        say("I would add the numbers."),
        say("```python\ndef add(a, b):\n    return a + b\n```"),
        say(f"calc.py\n```\n{BROKEN_CALC.replace('*', '**')}```\ntest_calc.py\n```\ndef test_add(): pass\n```"),
        say(f"Here you go:\n```python\n{CALC}```\nUse it so:\n```python\nprint(add(1, 2))\n```"),
    ]

    result = world.run(Crew({"T1": replies}), "--edit-mode", "whole", goal="Make the failing test pass")

    assert result.ending == (0, "verified")
    assert (world.delivered(result, "calc.py"), world.delivered(result, "test_calc.py")) == (CALC, TESTS)
    first, _, third, fourth = world.model.requests
    assert all(asked.role == "coder" and not asked.tools and asked.turn == 0 for asked in world.model.requests)
    assert "a * b" in first.last and "assert 6 == 5" in first.last and "UNRELATED" not in first.last
    assert "def sub" in third.last, "a try that broke other tests is undone"
    assert "assert 8 == 5" in fourth.last
