from tests.services.kit.agents.turns import WHO, beginning
from tests.support.folding import BASE, DIGEST
from wakeline.contracts.agent import UserMessage
from wakeline.contracts.conductor import TaskReturned
from wakeline.contracts.guardian import SteeringAcknowledged, SteeringIssued
from wakeline.gateway.exchange.to_atif import convert


def test_only_the_task_and_a_persons_words_are_the_users():
    log = beginning()
    for cause in ("person", "peer"):
        log.add(TaskReturned(task_id="T1", attempt=2, cause=cause, reasons="No.", base=BASE, tree=BASE))
        log.add(UserMessage(**WHO, origin="feedback", text=f"{cause}'s no"))
    for by, cause in (("ann", None), ("guardian", "assessment")):
        log.add(SteeringIssued(task_id="T1", steering_id=by, kind="refocus", text="Turn.", by=by, cause=cause))
        log.add(
            UserMessage(**WHO, origin="guardian", text=f"{by}'s steer"), SteeringAcknowledged(**WHO, steering_id=by)
        )
    log.add(*(UserMessage(**WHO, origin=each, text=each) for each in ("person", "notice", "edit", "guidance", "loop")))

    (coder,) = convert(log.history, {DIGEST: b"[]"}, "1").subagent_trajectories

    said = [step.message for step in coder.steps if step.source == "user"]
    assert said == ["THE TASK", "person's no", "ann's steer", "person"]
