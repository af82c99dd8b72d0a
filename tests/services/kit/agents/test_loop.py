"""What the agent loop does with replies that are nearly right, or of no use."""

import json

import pytest

from tests.services.kit.agents.turns import WHO, beginning, next_step, reply
from wakeline.contracts.agent import ModelFailed, ToolUse
from wakeline.contracts.settings import Models, Settings
from wakeline.services.kit.agents.agent import evolve_agent, resumed
from wakeline.services.kit.agents.loop import MAX_STRIKES, Stuck

TASK = {"id": "T1", "title": "Do", "description": ""}
GARBLED = ModelFailed(**WHO, step=1, model="m", kind="garbled", error="tool_use_failed")


@pytest.mark.parametrize(
    ("tool", "given", "read"),
    [
        ("Read", {"file_path": "a", "offset": "3", "limit": "2"}, {"file_path": "a", "offset": 3, "limit": 2}),
        ("Bash", {"command": "ls", "run_in_background": None}, {"command": "ls"}),
        ("TodoWrite", {"todos": '[{"content": "x", "status": null}]'}, {"todos": [{"content": "x"}]}),
        ("submit_plan", {"tasks": json.dumps([TASK | {"depends_on": None}])}, {"tasks": [TASK]}),
        ("mcp__a__get-it", {"a": None, "b": "[]"}, {"a": None, "b": "[]"}),
    ],
)
def test_a_slip_that_can_mean_only_one_thing_costs_no_step(tool, given, read):
    log = beginning()
    log.add(reply((tool, json.dumps(given))))

    use = next_step(log)[0]

    assert isinstance(use, ToolUse) and use.input == read
    assert log.state.agents["a"].conversation.messages[-1]["tool_calls"][0]["function"]["name"] == tool


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("Bash", "", "command: Field required"),
        ("Bash", "null", "arguments: Input should be"),
        ("Bash", '["ls"]', "arguments: Input should be"),
        ("Bash", '{"command": null}', "command: Field required"),
        ("Bash", '{"command": "\\ud83d"}', "Invalid JSON"),
        ("Bash", "[" * 5000, "Invalid JSON"),
        ("Monitor", '{"id": 1, "wait_seconds": Infinity}', "wait_seconds: Input should be a finite number"),
        ("TodoWrite", '{"todos": "first this"}', "todos: Input should be"),
        ("TodoWrite", '{"todos": [null]}', "todos.0: Input should be"),
        ("submit_review", '{"verdict": "not approved"}', "'approve' or 'rework'"),
        ("submit_plan", json.dumps({"tasks": [TASK] * 10_000}), "at most 100 items"),
    ],
    ids=lambda value: value[:30],
)
def test_any_other_fault_in_the_arguments_is_named(tool, arguments, told):
    log = beginning()
    log.add(reply((tool, arguments)))

    (result,) = next_step(log)

    assert result.is_error and told in result.output


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (GARBLED, "malformed tool call"),
        (reply(cut_off=True, cut_by="filter"), "content filter"),
        (reply(("Bash", '{"command": "rm -r a"}'), cut_off=True, cut_by="filter"), "content filter"),
        (reply(cut_off=True), "output limit"),
        (reply(cut_off=True, cut_by="size"), "400,000 bytes"),
        (reply(("submit_plan", json.dumps({"tasks": [TASK] * 101}))), "at most 100 items"),
    ],
)
def test_the_model_and_then_the_person_are_told_why_replies_were_of_no_use(answer, told):
    log = beginning()
    while not isinstance(step := next_step(log), Stuck):
        log.add(*step, *[answer] * (step[0].WIRE == "agent.model_requested"))

    assert log.state.agents["a"].requests == MAX_STRIKES and told in step.reason and not log.of(ToolUse)
    assert told in str(log.state.agents["a"].conversation.messages)


def test_another_model_gets_no_signature_and_no_id_of_the_last_one():
    log = beginning()
    for step in (1, 2):
        log.add(reply(("Bash", '{"command": "ls"}'), step=step, provider_fields={"thinking_blocks": ["signed"]}))
        log.add(use := next_step(log)[0], *[use.result("ok")] * (step == 1))
    agent = log.state.agents["a"]

    same, other = (resumed(agent, Settings(models=Models(default=model))) for model in ("m", "n"))

    assert same == agent
    messages = evolve_agent(other, use.result("ok")).conversation.messages
    ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert ids == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert len(set(ids)) == 2 and all(map(str.isalnum, ids)) and "signed" not in str(messages)
