from random import Random

import pytest

from tests.support.simulation import Simulation
from wakeline.contracts import conductor as said
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.model.counterexamples import Counterexample, after_answer
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import SessionEnded


def refuted(review):
    failure = CommandResult(command=f"check {review.review_id}", exit_code=1, seconds=0, output="")
    return review.model_copy(update={"verdict": "rework", "counterexample": failure})


class WithCounterexamples(Simulation):
    """Reviewers often attach one, and it fails on any tree by chance."""

    def __init__(self, seed):
        super().__init__(Random(seed), corrections=0.005 * (seed % 2))
        self.passes = {}

    def judgement(self, asked):
        judgement = super().judgement(asked)
        runs = asked.counterexamples if judgement.passed else ()
        if isinstance(asked, said.FinalJudgementRequested):
            self.passes |= {(each, asked.after): self.chance(0.5) for each in runs}
        failing = tuple(each for each in runs if not self.passes.setdefault((each, asked.after), self.chance(0.6)))
        return judgement.model_copy(update={"passed": judgement.passed and not failing, "counterexamples": failing})

    def add(self, *events):
        for asked in events:
            if isinstance(asked, said.JudgementRequested) and asked.stage == "task":
                tasks = self.state.tasks
                beside = [each for each in tasks.values() if each.round == tasks[asked.task_id].round]
                failed = {each.id for each in beside if each.phase in ("failed", "cancelled")}
                theirs = {each.command for each in self.session.counterexamples if each.review.task_id in failed}
                assert theirs.isdisjoint(asked.counterexamples), "a task answers for one that failed beside it"
        super().add(*events)

    def answer(self, asked):
        events = super().answer(asked)
        if isinstance(asked, said.ReviewRequested) and self.chance(0.3):
            return [refuted(events[0])]
        return events


def test_no_session_is_stuck_and_none_is_verified_while_a_counterexample_stands():
    verified, asked_about = 0, set()
    for seed in range(60):
        world = WithCounterexamples(seed)
        world.play()
        gates, session = world.of(said.GateOpened), world.session
        assert len({gate.gate_id for gate in gates}) == len(gates)
        asked_about |= {gate.task_id for gate in gates if gate.counterexamples}
        if world.of(SessionEnded)[0].outcome == "verified":
            verified += bool(session.counterexamples)
            assert all(each.waiver or world.passes[each.command, session.head] for each in session.counterexamples)

    assert verified and {None, "a"} <= asked_about


@pytest.mark.parametrize(
    ("shown", "answer", "is_waived"),
    [
        ("check r", {"approved": True}, True),
        ("check r", {"approved": False}, False),
        ("check r", {"approved": True, "automatic": True}, False),
        ("another", {"approved": True}, False),
    ],
)
def test_only_a_persons_approval_waives_and_only_what_they_saw(shown, answer, is_waived):
    review = refuted(
        ReviewSubmitted(task_id="a", review_id="r", stage="peer", model="m", verdict="rework", comments="")
    )
    gate = said.GateOpened(gate_id="g", kind="counterexample", title="", text="", counterexamples=(shown,))

    (after,) = after_answer(
        (Counterexample("check r", review),), gate, said.GateAnswered(gate_id="g", by="me", **answer)
    )

    assert bool(after.waiver) == is_waived
