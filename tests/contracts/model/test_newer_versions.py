"""Every service folds the model, so an event that stops the model stops them all."""

import pytest

from tests.gateway.story import created, started
from tests.support.folding import Fold
from wakeline.contracts.base import UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.fold import evolve


def after_a_newer(wire):
    played = Fold()
    played.add(started(), created("T1"))
    newer = {"seq": 3, "type": wire, "version": 99, "data": {"task_id": "T1", "agent_id": ""}}
    return evolve(played.session, Envelope(**played.history[-1].model_dump() | newer))


@pytest.mark.parametrize(
    "wire",
    ["ALIGNMENT_ASSESSED", "BOARD_TASK_COMMENTED", "agent.file_edited", "CHECKS_JUDGED", "PULL_REQUEST_PUBLISHED"],
)
def test_the_model_goes_on_past_a_newer_version_whose_fields_decide_nothing_in_it(wire):
    assert after_a_newer(wire).seq == 3


@pytest.mark.parametrize("wire", ["TASK_MOVED", "GATE_OPENED", "agent.model_replied"])
def test_the_model_never_skips_a_newer_version_that_changes_a_task_a_gate_or_the_spend(wire):
    with pytest.raises(UpgradeNeeded, match=wire):
        after_a_newer(wire)
