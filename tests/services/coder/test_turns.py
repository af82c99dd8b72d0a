from tests.support.folding import BASE, DIGEST, Fold, started
from wakeline.contracts.agent import AgentStarted, ModelReplied, ModelRequested, Usage, UserMessage
from wakeline.contracts.conductor import TaskAssigned, TaskCreated
from wakeline.contracts.planner import TaskSpec
from wakeline.services.coder.decisions import DECIDER

TASKS = ["T1", "T2", "T3"]


def test_coders_take_turns_when_replies_come_faster_than_they_are_dealt_with():
    log = Fold(DECIDER.evolve, DECIDER.initial)
    log.add(started())
    for name in TASKS:
        who, place = {"agent_id": name, "task_id": name}, {"model": "m", "workspace_id": name}
        prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": ("finish",), "prefix_tokens": 1}
        spec = TaskSpec(id=name, title="t", description="")
        log.add(
            TaskCreated(task_id=name, spec=spec, round=1),
            TaskAssigned(**who, **place, attempt=1, spec=spec, tree=BASE),
            AgentStarted(**who, **place, **prefix, role="coder", context_window=100_000),
            UserMessage(**who, origin="task", text="Go"),
            source="coder",
        )

    while len(log.of(ModelRequested)) < 2 * len(TASKS):
        (event,) = DECIDER.decide(log.state)
        log.add(event)
        if isinstance(event, ModelRequested):
            asked = event.model_dump(include={"agent_id", "task_id", "step", "role", "model"})
            log.add(ModelReplied(**asked, text="Hm.", tool_calls=(), usage=Usage(), cost_usd=0, seconds=0))

    assert [request.task_id for request in log.of(ModelRequested)] == TASKS * 2
