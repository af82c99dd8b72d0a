import pytest

from tests.support.folding import BASE, Fold, started
from wakeline.contracts.base import Refused
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import TaskAssigned, TaskCompleted, TaskCreated, TaskFailed
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.session import Quotation, SessionEnded
from wakeline.contracts.worker import FollowUp
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.follow_ups import task_to_continue
from wakeline.services.conductor.opening.decisions import follow_up


def created(task_id, title, **fields):
    spec = TaskSpec(id=task_id, title=title, description=title)
    return TaskCreated(task_id=task_id, spec=spec, round=1, **fields)


def begun(task_id, title, continues=None):
    made, place = created(task_id, title, direct=True), {"model": "m", "workspace_id": task_id, "tree": BASE}
    coder = {"agent_id": f"{task_id}.coder", "continues": continues}
    return made, TaskAssigned(task_id=task_id, attempt=1, spec=made.spec, **coder, **place)


def merged(task_id, title, continues=None):
    return *begun(task_id, title, continues), TaskCompleted(task_id=task_id, tree=BASE, commit_message=None)


def ended(outcome, *events):
    log = Fold()
    log.add(started(), *events, SessionEnded(outcome=outcome, reasons=()))
    return log.session


@pytest.mark.parametrize(
    ("words", "chosen"),
    [("Make it faster", "T4"), ("Cache the invoices too", "T2"), ("In T2, log more", "T2"), ("Parse more dates", "T3")],
)
def test_it_goes_to_the_latest_coder_of_the_work_that_it_names(words, chosen):
    log = Fold(DECIDER.evolve, DECIDER.initial)
    log.add(started(), *merged("T1", "Parse dates"), *merged("T2", "Print invoices"))
    log.add(*merged("T3", "Add a docstring", "T1.coder"), *merged("T4", "Send mail"), created("T5", words, direct=True))

    assert task_to_continue(log.state, log.state.tasks["T5"]).id == chosen


def test_the_person_overrules_the_words_and_a_third_party_chooses_no_kind():
    session = ended("verified", BranchDelivered(branch="b", commits=[BASE]))

    def decided(**fields):
        asked = follow_up(session, FollowUp(message="Rename x", **fields))
        return asked.direct, asked.kind

    assert (decided(), decided(kind="fix"), decided(plan=True)) == ((True, "refactor"), (True, "fix"), (False, None))
    quoted = Quotation(source="a review", text="Rename x")
    assert (decided(untrusted=quoted), decided(untrusted=quoted, plan=False)) == ((False, None), (True, None))


def test_after_a_coders_stop_it_is_planned_and_after_another_failure_it_needs_a_branch():
    stop = TaskSubmitted(task_id="T1", agent_id="T1.coder", attempt=1, tree=BASE, summary="No.", outcome="impossible")
    failed = TaskFailed(task_id="T1", reason="")
    stopped = ended("failed", *begun("T1", "Go"), stop, failed)

    assert not follow_up(stopped, FollowUp(message="Try so")).direct
    with pytest.raises(Refused, match="needs a plan"):
        follow_up(stopped, FollowUp(message="Try so", plan=False))
    with pytest.raises(Refused, match="no branch"):
        follow_up(ended("failed", *begun("T1", "Go"), failed), FollowUp(message="Try so"))
