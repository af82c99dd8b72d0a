import copy

import pytest

from tests.support.stage import DECIDERS, Stage, spec
from wakeline.contracts.agent import ModelReplied, ModelRequested, ToolCall, ToolUse, Usage
from wakeline.contracts.settings import Limits
from wakeline.services.kit.replay import _Replica
from wakeline.services.kit.waiting_steps import with_waiting_steps

CODER = DECIDERS["coder"]


@pytest.fixture(scope="module")
def played():
    """Five of 15 agents have their replies, and the others are still waiting for theirs."""
    stage = Stage([spec(f"T{n}") for n in range(15)], lambda _: None, limits=Limits(parallel_tasks=15)).play()
    for asked in stage.of(ModelRequested)[:5]:
        call = ToolCall(id="1", name="Bash", arguments='{"command": "ls"}')
        which = asked.model_dump(include={"agent_id", "task_id", "step", "model", "role"})
        stage.add(ModelReplied(**which, text="", tool_calls=[call], usage=Usage(), cost_usd=0, seconds=1))
    return stage


def decided_together(played):
    trial, state = copy.copy(played), played.state["coder"]
    trial.events, trial.history = list(played.events), list(played.history)

    def as_stored(event):
        trial.add(event, source="coder")
        return trial.history[-1]

    return with_waiting_steps(CODER, state, played.session, CODER.decide(state), as_stored), trial.history[-5:]


def test_the_agents_that_wait_take_their_steps_together_in_the_order_of_their_replies(played):
    steps, _ = decided_together(played)

    assert [(type(each), each.agent_id) for each in steps] == [(ToolUse, r.agent_id) for r in played.of(ModelReplied)]


def test_a_replay_checks_each_of_the_steps(played):
    replica = _Replica("coder", CODER, set())
    replica.fold(played.history, is_cause=True)
    stored = [each.model_copy(update={"causation_id": played.history[-1].id}) for each in decided_together(played)[1]]

    assert replica.compare(stored) is None
    assert replica.compare([*stored[:3], stored[4], stored[3]]).seq == stored[4].seq
