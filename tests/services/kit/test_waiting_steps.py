import copy
from functools import partial

import pytest

from tests.support.stage import DECIDERS, Stage, spec
from wakeline.contracts.agent import ModelReplied, ModelRequested, ToolCall, ToolCompleted, ToolUse, Usage
from wakeline.contracts.settings import Limits
from wakeline.contracts.store import Appended, Lease
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.replay import _Replica
from wakeline.services.kit.session_log import SessionLog
from wakeline.services.kit.waiting_steps import LONGEST_WAIT, with_waiting_steps

CODER = DECIDERS["coder"]


def five_replied(**limits):
    """Five of 15 agents have their replies, and the others are still waiting for theirs."""
    tasks = [spec(f"T{n}") for n in range(15)]
    stage = Stage(tasks, lambda _: None, limits=Limits(parallel_tasks=15, **limits)).play()
    for asked in stage.of(ModelRequested)[:5]:
        call = ToolCall(id="1", name="Bash", arguments='{"command": "ls"}')
        which = asked.model_dump(include={"agent_id", "task_id", "step", "model", "role"})
        stage.add(ModelReplied(**which, text="", tool_calls=[call], usage=Usage(), cost_usd=0, seconds=1))
    return stage


@pytest.fixture(scope="module")
def played():
    return five_replied()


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


class UnsentLog(Log):
    async def send(self, request):
        self.request = request
        return Appended(first_seq=0, last_seq=0)


@pytest.mark.parametrize(("seconds_to_spare", "requests"), [(1, 5), (0, 1)])
async def test_requests_go_together_only_if_no_commit_that_stores_them_can_pass_a_time_limit(
    seconds_to_spare, requests, monkeypatch
):
    stage = five_replied(seconds_per_session=LONGEST_WAIT.seconds + seconds_to_spare)
    for use in decided_together(stage)[0]:
        stage.add(use, ToolCompleted(**use.model_dump(include={"agent_id", "task_id", "call_id", "tool"}), output=""))
    log, masked, state = UnsentLog(None, Secrets()), [], stage.state["coder"]
    monkeypatch.setattr(log.secrets, "mask_event", lambda event, data: masked.append(event) or data)
    session = SessionLog(log, Lease(name="s", epoch=1, worker="w"), None, runs_whole_steps=True)
    for envelope in stage.history:
        session.fold(envelope)

    steps = with_waiting_steps(CODER, state, session.model, CODER.decide(state), partial(session.as_stored, "coder"))
    await session.append("coder", steps, if_unchanged=True)

    assert [type(each) for each in steps] == [ModelRequested] * requests and masked == list(steps)
    assert log.request.until == (stage.now + LONGEST_WAIT if requests > 1 else None)
