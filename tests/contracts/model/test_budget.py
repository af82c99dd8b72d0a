from datetime import timedelta

import pytest

from tests.support.crew import SILENT, bash
from tests.support.folding import Fold, started
from tests.support.stage import Stage, spec
from wakeline.contracts.agent import ModelReplied
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.session import SessionForked, SessionResumed, SessionSuspended
from wakeline.contracts.settings import Limits


def working(tasks=("T1",), **settings):
    """Each reply costs $1, and takes 100 tokens and one second."""

    def model(agent):
        return bash(f"cat {'xyzw'[agent.steps % 4] * (agent.steps + 1)}") if agent.start.role == "coder" else SILENT

    return Stage([spec(name) for name in tasks], model, **settings).play()


def resume(played, **changes):
    played.now += timedelta(days=3)
    settings = played.events[0].settings.model_copy(update=changes)
    played.add(SessionResumed(worker="w", epoch=2, settings=settings), source="worker")
    return len(played.play().of(ModelReplied))


@pytest.mark.parametrize(
    "limit",
    [
        {"usd_per_task": 3},
        *(
            {f"{name}_per_{scope}": most}
            for name, most in [("tokens", 300), ("steps", 3), ("seconds", 3)]
            for scope in ("task", "session")
        ),
    ],
    ids=str,
)
def test_at_a_limit_the_session_waits_and_resume_allows_as_much_again(limit):
    played = working(limits=Limits(**limit))

    (stopped,) = played.of(SessionSuspended)
    assert (len(played.of(ModelReplied)), stopped.cause) == (3, "budget")
    assert f"limits.{next(iter(limit))} is" in stopped.reason
    assert resume(played) == 6


def test_the_wait_before_ctrl_c_does_not_count_as_work():
    log = Fold()
    log.add(started(), source="conductor")
    log.add(GateOpened(gate_id="g", kind="plan", title="The plan", text=""), source="conductor")
    log.now += timedelta(hours=8)

    log.add(SessionSuspended(cause="interrupt", reason="Interrupted."), source="conductor")

    assert log.session.meter.of(None).seconds == 0


def test_only_a_new_budget_gives_the_session_more_money():
    played = working(("T1", "T2"), budget_usd=2.5)

    assert len(played.of(ModelReplied)) == resume(played) == 3
    assert resume(played, budget_usd=5) == 5


def test_one_tasks_limit_does_not_stop_another():
    played = working(("T1", "T2"), limits=Limits(steps_per_task=2))

    assert sorted(each.task_id for each in played.of(ModelReplied)) == ["T1", "T1", "T2", "T2"]


def test_a_fork_counts_only_what_it_buys():
    played = working(budget_usd=2)
    start = played.events[0]

    played.add(SessionForked(**start.model_dump(exclude={"commands"}), parent_id="s", at_id="1"), source="worker")

    assert len(played.play().of(ModelReplied)) == 4
