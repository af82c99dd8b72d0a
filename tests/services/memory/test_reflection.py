"""When memory asks a model, and what becomes of the one reply."""

import json

import pytest

from tests.support.folding import BASE, DIGEST, Fold, started
from tests.support.stage import spec
from wakeline.contracts import agent
from wakeline.contracts.conductor import (
    GateAnswered,
    GateOpened,
    TaskAssigned,
    TaskCompleted,
    TaskCreated,
    TaskFailed,
    TaskReturned,
)
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.memory import LearningAwaited, PlaybookCurated, TaskRemembered
from wakeline.contracts.session import MessageSent, SessionEnded
from wakeline.contracts.settings import MemorySettings
from wakeline.services.memory.decisions import DECIDER, Curate, Remember, StartReflector

AWAITED = LearningAwaited(ending=SessionEnded(outcome="verified", reasons=()), seconds=60)
CHANGED = {"parent": BASE, "tree": "1" * 40, "changes": DIGEST}
CODER = {"agent_id": "c", "task_id": "T1", "call_id": "1.1", "workspace_id": "w"}


def run(command, exit_code, **more):
    use = agent.ToolUse(**CODER, tool="Bash", input={"command": command})
    return [use, use.result("What it said.", exit_code=exit_code, **more)]


def edit():
    use = agent.ToolUse(**CODER, tool="Edit", input={"file_path": "a.py"})
    return [use, use.result("Edited.")]


def returned(cause, task_id="T1"):
    return [TaskReturned(task_id=task_id, attempt=2, cause=cause, reasons="Why.", base=BASE, tree=BASE)]


def answered(kind, **answer):
    gate = GateOpened(gate_id="g", kind=kind, task_id="T1" if kind == "question" else None, title="t", text="Which?")
    return [gate, GateAnswered(gate_id="g", comment="Use tabs.", by="me", **answer)]


def ended(happenings, **settings):
    """Each task has had its events, has ended, and is remembered."""
    fold = Fold(DECIDER.evolve, DECIDER.initial)
    fold.add(started(memory=MemorySettings(), **settings))
    fold.add(*(TaskCreated(task_id=name, spec=spec(name), round=1) for name in happenings))
    for name, events in happenings.items():
        place = {"model": "m", "workspace_id": "w", "tree": BASE}
        fold.add(TaskAssigned(task_id=name, agent_id="c", attempt=1, spec=spec(name), **place), *events)
        if fold.session.tasks[name].phase != "failed":
            fold.add(TaskCompleted(task_id=name, tree=BASE, commit_message=None))
    for done in fold.state.finished.values():
        assert Remember(done.memory_id) in DECIDER.due(fold.state)
        fold.add(TaskRemembered(memory_id=done.memory_id, project="r", record=done.record))
    return fold


@pytest.mark.parametrize(
    ("events", "reflects"),
    [
        ([], False),
        ([*run("pytest", 1), *edit(), *run("pytest", 1), *edit(), *run("pytest", 0)], False),
        ([*run("grep a x.py", 1), *run("grep b x.py", 0), *run("pytest", 1), *run("pytest test_b.py", 0)], False),
        ([*run("pytest", 1), *run("sed -i s/a/b/ a.py && pytest", 0, snapshot=CHANGED)], False),
        ([*run("pytest test_a.py", 1), *run("cat test_a.py", 0)], False),
        ([*run("pytest", 1), *run("PYTHONPATH=src pytest", 0)], True),
        ([*run("python t.py", 127), *run("python3 t.py", 0)], True),
        ([*run("make test", 2), *run("make db", 0), *run("make test", 0)], True),
        ([*[*run("pytest", 1), *edit()] * 3, *run("pytest", 0)], True),
        (returned("conflict"), False),
        (returned("checks"), True),
        (returned("peer"), True),
        ([TaskFailed(task_id="T1", reason="No.")], True),
        ([SteeringIssued(task_id="T1", steering_id="s", kind="stop", text="No.", by="me")], True),
        ([MessageSent(task_id="T1", text="Use tabs.", by="me")], True),
        ([MessageSent(text="Use tabs.", by="me")], True),
        (answered("plan", approved=True), False),
        (answered("plan", approved=False), True),
        (answered("question", approved=True), True),
        (answered("question", approved=False, automatic=True), False),
    ],
)
def test_only_a_setback_is_worth_a_call_and_that_waits_for_the_delivery(events, reflects):
    fold = ended({"T1": events})
    early = list(map(type, DECIDER.due(fold.state)))

    fold.add(AWAITED)

    assert (early, list(map(type, DECIDER.due(fold.state)))) == (
        ([], [StartReflector]) if reflects else ([Curate], [Curate])
    )
    assert DECIDER.decide(fold.state) == []


def test_later_tasks_are_warned_of_reworks_and_errors_but_not_of_what_one_coder_was_told():
    told = [MessageSent(task_id="T1", text="Hurry.", by="me"), *returned("message"), *returned("checks")]

    fold = ended({"T1": [*told, *returned("peer"), *run("python t.py", 127), *run("python3 t.py", 0)]})

    overcome, rework = fold.state.warnings
    assert overcome.startswith("T1: `python3 t.py` worked") and rework == "T1: Sent back (peer): Why."


def test_no_model_reflects_in_the_whole_edit_mode():
    assert list(map(type, DECIDER.due(ended({"T1": returned("checks")}, edit_mode="whole").state))) == [Curate]


def reflected(**arguments):
    """Of three tasks, two had setbacks. Gives each task's curation, and how many requests were made."""
    fold = ended({"T1": returned("peer"), "T2": [], "T3": returned("checks", "T3")})
    fold.add(AWAITED)
    (start,) = [each for each in DECIDER.due(fold.state) if isinstance(each, StartReflector)]
    who = {"agent_id": start.agent_id, "task_id": None}
    prefix = {"system": DIGEST, "tools": DIGEST, "context_window": 10**5, "prefix_tokens": 1, "workspace_id": ""}
    begun = agent.AgentStarted(**who, role="memory", model="m", tool_names=["submit_reflection"], **prefix)
    fold.add(begun, agent.UserMessage(**who, origin="task", text="The tasks."), source="memory")
    fold.add(*DECIDER.decide(fold.state))
    calls = [agent.ToolCall(id="1", name="submit_reflection", arguments=json.dumps(arguments))]
    spent = {"usage": agent.Usage(), "cost_usd": 0, "seconds": 1}
    fold.add(agent.ModelReplied(**who, step=1, role="memory", model="m", text="", tool_calls=calls, **spent))
    fold.add(*DECIDER.decide(fold.state))
    curated = {}
    while due := DECIDER.due(fold.state):
        assert not DECIDER.decide(fold.state)
        curated[fold.state.finished[due[0].memory_id].task.id] = due[0]
        fold.add(PlaybookCurated(memory_id=due[0].memory_id, project="r", insights=(), related=(), changes=()))
    return curated, len(fold.of(agent.ModelRequested))


def test_one_request_serves_several_tasks_and_each_insight_goes_to_the_task_that_taught_it():
    insights = [{"text": "a", "task_id": "T3"}, {"text": "b"}, {"text": "c", "task_id": "T9"}]

    curated, requests = reflected(insights=insights)

    taught = {name: [each.text for each in curate.reflection.insights] for name, curate in curated.items()}
    assert (taught, requests) == ({"T1": ["b", "c"], "T2": [], "T3": ["a"]}, 1)


def test_a_reply_that_cannot_be_used_is_not_asked_for_again():
    curated, requests = reflected(insights=7)

    assert requests == 1 and "no valid call" in curated["T1"].problem and curated["T2"].problem is None
