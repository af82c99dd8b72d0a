"""`updates/` holds what each real agent sent for one script, with shorter ids and paths."""

import json
from functools import reduce
from pathlib import Path

import pytest

from tests.support.folding import DIGEST
from wakeline.contracts.agent import AgentMessage, AgentStarted, ModelReplied, Thinking, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.model.spend import NO_SPEND, add_charge
from wakeline.contracts.store import MAX_APPEND_BYTES
from wakeline.event_store.secrets import Secrets
from wakeline.services.coder.outside.storable import Storable
from wakeline.services.coder.outside.transcript import Chunk, Result, Transcript
from wakeline.services.guardian import trajectory
from wakeline.services.guardian.signals.steps import Assignment

SECRET = "known-" + "7f3a9c1e5b2d8f40"
START = AgentStarted(
    agent_id="a",
    task_id="T1",
    role="coder",
    model="x",
    outside="x",
    workspace_id="w",
    system=DIGEST,
    tools=DIGEST,
    tool_names=("finish", "ask_user"),
    context_window=1,
    prefix_tokens=1,
)
SHELL = {"command": "echo hi; exit 3"}


def transcript(*updates, is_proxied=False, after=(0, 0)):
    made = Transcript(START, "/repo", Storable(Secrets([SECRET]).mask), after, is_proxied=is_proxied)
    feed(made, *updates)
    return made


def feed(made, *updates):
    for each in updates:
        is_permission = each.get("sessionUpdate") == "permission"
        made.update({**each, "sessionUpdate": "tool_call_update"} if is_permission else each, 0)
        if is_permission:
            made.permit(made.latest)


def call(id="c", **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": id, **fields}


def more(id="c", **fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": id, **fields}


def run(command, id="c", status="completed", **fields):
    return call(id, kind="execute", title=command, status=status, **fields)


def say(text, kind="agent_message_chunk", **fields):
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}, **fields}


def results(made):
    return [each for each in made.entries if isinstance(each, Result) and not each.only_if_changed]


def outline(made):
    lines = []
    for entry in made.entries:
        match entry:
            case ModelReplied():
                lines.append(f"step {entry.step}")
            case AgentMessage() | Thinking():
                lines.append(f"{entry.step}: {entry.text}")
            case ToolUse():
                lines.append(f"{entry.call_id} {entry.input.get('command', entry.tool)}")
            case Result(use, result, only_if_changed=False):
                lines.append(f"{use.call_id} {'cut' if result.interrupted else 'done'}")
    return lines


@pytest.mark.parametrize(
    ("agent", "exit_code", "others"),
    [
        ("claude", 3, [("Bash", {"command": "true"})]),
        ("codex", 3, [("Search", {"description": "for 'one' in a.txt"})]),
        ("gemini", None, []),
        ("opencode", 3, []),
    ],
)
def test_each_real_agents_calls_read_as_our_own(agent, exit_code, others):
    made = transcript()
    for line in (Path(__file__).parent / "updates" / f"{agent}.jsonl").read_text().splitlines():
        feed(made, json.loads(line))
        if json.loads(line)["sessionUpdate"] == "tool_call":
            made.tick(), made.tick()
    made.end_turn(0)

    shell, *rest = results(made)
    calls = [(use.tool, json.loads(json.dumps(use.input).replace("\\n", ""))) for use, _, _ in rest]
    assert (shell.use.tool, shell.use.input, shell.result.exit_code) == ("Bash", SHELL, exit_code)
    assert (shell.result.output_without_exit_code.strip(), shell.result.is_error) == ("hi", False)
    assert [each for each in calls if each not in others] == [
        ("Read", {"file_path": "a.txt"}),
        ("Edit", {"file_path": "a.txt", "old_string": "one", "new_string": "two"}),
        ("Write", {"file_path": "b.txt", "content": "x"}),
    ]
    assert len(calls) == 3 + len(others)
    assert not any(each.result.interrupted or "```" in each.result.output for each in rest)


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        pytest.param(
            [say("Hm", "agent_thought_chunk"), say("I"), say(" look."), run("ls"), say("Done.")],
            ["step 1", "1: Hm", "1: I look.", "1.1 ls", "1.1 done", "step 2", "2: Done."],
            id="what follows a result is a new step",
        ),
        pytest.param([say("A", messageId=1), say("B", messageId=2)], ["step 1", "1: A\n\nB"], id="two messages"),
        pytest.param(
            [run("a", "a", "in_progress"), run("b", "b"), more("a", status="failed")],
            ["step 1", "1.1 a", "1.2 b", "1.2 done", "1.1 done"],
            id="overlapping calls",
        ),
        pytest.param(
            [more(status="completed"), run("ls", status="pending")],
            ["step 1", "1.1 ls", "1.1 done"],
            id="the end before the start",
        ),
        pytest.param(
            [more(kind="execute", title="ls", status="completed"), run("ls", status="pending")],
            ["step 1", "1.1 ls", "1.1 done"],
            id="a whole call, and then its start",
        ),
        pytest.param(
            [run("ls"), run("ls"), more(status="failed")], ["step 1", "1.1 ls", "1.1 done"], id="a repeated end"
        ),
        pytest.param(
            [run("ls", status="pending"), more(status="completed")] * 2,
            ["step 1", "1.1 ls", "1.1 done", "step 2", "2.1 ls", "2.1 done"],
            id="one id for every call",
        ),
        pytest.param([run("ls", status="in_progress")], ["step 1", "1.1 ls", "1.1 cut"], id="no end"),
        pytest.param([more(status="completed")], [], id="the end of an earlier turn's call"),
        pytest.param([call(kind="edit", status="pending", rawInput={})], [], id="a call that was never written"),
        pytest.param([call(title="wakeline/finish"), more(title="x", status="completed")], [], id="one of our tools"),
        pytest.param([run("finish")], ["step 1", "1.1 finish", "1.1 done"], id="a command named as one"),
        pytest.param(
            [{"sessionUpdate": "plan", "entries": [{"content": "Look"}]}] * 2, ["step 1", "1.1 TodoWrite"], id="a plan"
        ),
    ],
)
def test_updates_in_any_order(updates, expected):
    made = transcript(*updates)
    made.end_turn(0)
    assert outline(made) == expected


def test_a_proxied_agents_steps_are_its_model_calls_and_a_side_call_takes_none_of_its_work():
    made = transcript(is_proxied=True, after=(4, 2))
    assert made.own_call().startswith("4.")
    main, title = made.begin_model_call(), made.begin_model_call()
    made.end_model_call(title)
    feed(made, say("I look."), run("ls", "a", "pending"), run("pwd", "b", "pending"))
    made.tick(), made.tick()
    assert outline(made) == []

    made.end_model_call(main)
    made.tick()
    assert outline(made) == ["5: I look.", "5.1 ls"]


@pytest.mark.parametrize(
    ("report", "tool", "given"),
    [
        ({"kind": "execute", "rawInput": {"command": "/bin/bash -lc 'ls -l'"}}, "Bash", {"command": "ls -l"}),
        ({"kind": "execute", "rawInput": {"cmd": ["sh", "-c", "a | b"]}}, "Bash", {"command": "a | b"}),
        ({"kind": "search", "name": "Glob", "rawInput": {"pattern": "*.py"}}, "Glob", {"pattern": "*.py"}),
        ({"kind": "delete", "title": "Remove it", "locations": [{"path": "/repo/a"}]}, "Delete", None),
        ({"name": "report_discovery", "rawInput": 7}, "own_report_discovery", {"input": 7}),
        ({"name": "TodoWrite", "rawInput": {"todos": 7}}, "own_TodoWrite", {"todos": 7}),
        ({"title": "Do a thing"}, "Tool", {"description": "Do a thing"}),
    ],
)
def test_names(report, tool, given):
    ((use, _, _),) = results(transcript(call(**report, status="completed")))
    assert (use.tool, use.input) == (tool, given or {"description": "Remove it", "file_path": "a"})


def test_the_guardian_pairs_overlapping_calls_and_steps_without_a_model_count_as_no_model_call():
    made = transcript(say("Both."), run("a", "a", "in_progress"), run("b", "b", "in_progress"))
    feed(made, more("a", status="failed"), more("b", status="completed"))
    events = [each.result if isinstance(each, Result) else each for each in made.entries if not isinstance(each, Chunk)]

    steps = trajectory.TaskSteps()
    for event in (START, *events):
        steps = trajectory.follow(steps, event)
        steps = trajectory.check(steps, Assignment())[0] if steps.unchecked else steps

    assert [(each.input["command"], each.failed, each.said) for each in steps.recent] == [
        ("a", True, "Both."),
        ("b", False, ""),
    ]
    assert (steps.replies, reduce(add_charge, events, NO_SPEND)) == (1, NO_SPEND)


def test_a_flood_loses_only_new_calls_and_says_how_many():
    made = transcript(run("serve", "a", "in_progress"))
    plan = {"sessionUpdate": "plan", "entries": [{"content": "Look"}]}
    for each in (
        run("ls", "b", "pending"),
        more("b", status="completed"),
        plan,
        more("a", status="completed"),
        say("Done."),
    ):
        made.update(each, 0, is_flooded=True)
    made.end_turn(0)
    assert outline(made) == ["step 1", "1.1 serve", "1.1 done", "step 2", "2: Done.", "2.1 Changes", "2.1 done"]
    assert results(made)[-1].result.output == "1 of its calls came too fast to be recorded."


def test_colours_do_not_hide_a_secret():
    made = transcript(say(f"\x1b[1m{SECRET[:9]}\x1b[m{SECRET[9:]}"))
    made.end_turn(0)
    assert made.last_words == "[secret]"


def test_a_file_written_through_the_client_is_a_call_unless_one_covers_it():
    made = transcript(call(kind="edit", status="in_progress", locations=[{"path": "/repo/a"}]))
    made.wrote("/repo/a", "x")
    made.wrote("/repo/b", "y")
    assert [each.use.input for each in results(made)] == [{"file_path": "b", "content": "y"}]


@pytest.mark.parametrize(
    ("statuses", "has_failed"), [(["systemError", "idle"], True), (["systemError", "active"], False)]
)
def test_codexs_sign_of_an_error(statuses, has_failed):
    updates = [{"_meta": {"codex": {"threadStatus": {"type": each}}}} for each in statuses]
    assert transcript(*updates).has_failed == has_failed


def test_junk_and_huge_values_give_events_that_can_be_stored_and_hold_no_secret():
    deep = json.loads("[" * 400 + "]" * 400)
    long = f"{SECRET} \0\ud83d😀\n" * 20_000
    junk = [
        None,
        True,
        10**400,
        float("nan"),
        "",
        long,
        [None, 1, {}],
        {"type": []},
        {SECRET: [long[:9000]] * 40},
        deep,
    ]
    made = transcript(say(SECRET[:9]), say(SECRET[9:]))
    for number, value in enumerate(junk):
        for key in ("sessionUpdate", "toolCallId", "kind", "status", "content", "locations", "rawInput", "_meta"):
            feed(made, {**call(f"{number}{key}", title="t", kind="edit", status="completed"), key: value})
        item = {"type": value, "content": value, "status": value, "path": value}
        feed(made, say(value), {"sessionUpdate": "plan", "entries": [item, value]})
        feed(made, call(number, title=value, name=value, rawOutput=value, content=[item], status="failed"))
        feed(made, run("x", f"{number}x", rawInput={"command": value}, rawOutput={"exit_code": value}))
    made.end_turn(0)

    events = [each.result if isinstance(each, Result) else each for each in made.entries]
    stored = [each.model_dump_json().encode() for each in events if isinstance(each, Event)]
    assert len(results(made)) > 50
    assert max(map(len, stored)) < MAX_APPEND_BYTES // 2
    assert not [each[:200] for each in stored if SECRET[-8:].encode() in each or rb"\u0000" in each]
