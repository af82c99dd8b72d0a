"""What the conductor does when a coder says that its task cannot be done."""

import random

from tests.support.simulation import Simulation
from wakeline.contracts import conductor as said
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.session import SessionEnded


class Stopping(Simulation):
    def answer(self, asked):
        match events := super().answer(asked):
            case [TaskSubmitted() as submitted] if self.chance(0.3):
                return [submitted.model_copy(update={"outcome": "impossible", "summary": "No way."})]
        return events


def test_a_stop_is_never_tried_again_or_verified_and_its_reason_leads():
    seen = set()
    for seed in range(60):
        simulation = Stopping(random.Random(seed))
        simulation.play()

        (ended,), tasks = simulation.of(SessionEnded), simulation.session.tasks.values()
        stops = [e for e in simulation.of(said.TaskFailed) if "No way." in e.reason]
        for stop in stops:
            later = simulation.events[simulation.events.index(stop) :]
            reasons = [event.reason for event in later if isinstance(event, said.PlanRequested)]
            assert reasons[:1] in ([], ["result_rejected"]), "only a person asks for another plan"
        latest = max((task.round for task in tasks), default=0)
        if any(task.stop and task.phase == "failed" and task.round == latest for task in tasks):
            assert ended.outcome != "verified" and "No way." in ended.reasons[0]
            assert simulation.session.concerns.standing[0].text == "No way."
            seen.add(ended.branch is not None)
    assert seen == {True, False}, "some sessions stop with other tasks delivered, and some with none"
