from dataclasses import replace

import pytest

from tests.support.folding import DIGEST, Fold, started
from wakeline.contracts.batches import BatchItemStarted, BatchItemStopped, BatchOpened, BatchStopped
from wakeline.contracts.evaluation import (
    EvalCommitSkipped,
    EvalOpened,
    EvalTask,
    EvalTaskFound,
    NewEval,
    PastCommit,
    Setup,
    Skipped,
)
from wakeline.contracts.model import evaluation
from wakeline.contracts.session import SessionEnded
from wakeline.gateway.views.batches import view_of
from wakeline.gateway.views.evals import eval_view
from wakeline.services.conductor.evals import decisions
from wakeline.services.conductor.evals.judging import Fault

COMMITS = [PastCommit(commit=digit * 40, parent="0" * 40, subject=digit) for digit in "12345"]


class Eval(Fold):
    def __init__(self, last=1, models="a"):
        super().__init__()
        request = NewEval(repo="/repo", last=last, setups=[Setup(model=name) for name in models])
        self.add(BatchOpened(kind="eval", by="me"), EvalOpened(request=request, commits=COMMITS))

    @property
    def folded(self):
        return evaluation.fold(self.history, "s")

    def decide(self):
        self.add(*(events := decisions.decide(self.folded)))
        return [(event.work.origin.task[0], event.work.origin.setup) for event in events]

    def found(self, commit):
        self.add(EvalTaskFound(task=EvalTask(**dict(commit), goal="Go", tests=(), session_id="c", answer_key=DIGEST)))

    def skipped(self, commit, cause):
        self.add(EvalCommitSkipped(skipped=Skipped(**dict(commit), cause=cause)))

    def stop(self, **how):
        """Runs the newest item."""
        item = list(self.folded.batch.items)[-1]
        start = BatchItemStarted(item_id=item, session_id=f"of-{item}", allowance_usd=1)
        self.add(start, BatchItemStopped(item_id=item, epoch=1, reason="So.", **how))

    def score(self, fault=None):
        attempt = Fold()
        attempt.add(started())
        session = replace(attempt.session, ending=SessionEnded(outcome="verified", reasons=(), commit="9" * 40))
        for read in decisions.due(self.folded):
            self.add(*decisions.score(self.folded, read, session, fault))
        return eval_view(self.folded, view_of(self.folded.batch, {}, has_runner=True)).attempts[0]


@pytest.fixture
def attempted():
    log = Eval()
    log.found(COMMITS[0])
    log.decide()
    return log


def test_only_as_many_commits_are_checked_as_tasks_are_lacking_and_then_each_task_goes_to_every_set_up():
    log = Eval(last=2, models="ab")
    assert log.decide() == [("1", None), ("2", None)]
    log.found(COMMITS[1])
    assert log.decide() == []
    log.skipped(COMMITS[0], "not_shown")
    assert log.decide() == [("3", None)]
    log.found(COMMITS[2])
    assert log.decide() == [("2", "a"), ("2", "b"), ("3", "a"), ("3", "b")]
    assert log.decide() == []


def test_the_search_ends_if_the_newest_commits_cannot_be_checked():
    log = Eval(last=4)
    for commit in COMMITS[1:4]:
        log.skipped(commit, "cannot_check")
    assert not log.folded.is_finished
    log.skipped(COMMITS[0], "cannot_check")
    assert (log.decide(), log.folded.is_finished) == ([], True)


@pytest.mark.parametrize(
    ("stop", "verdict", "is_made_again"),
    [
        ({"cause": "question"}, "unsolved", False),
        ({"cause": "budget"}, "unsolved", False),
        ({"cause": "share"}, "not_run", False),
        ({"cause": "outage"}, "not_run", False),
        ({"cause": "failure"}, "not_run", True),
        ({"outcome": "refused"}, "not_run", True),
    ],
)
def test_only_a_stop_of_its_own_making_counts_against_a_set_up(attempted, stop, verdict, is_made_again):
    attempted.stop(**stop)
    attempted.add(BatchStopped(cause="budget", reason="No money."))
    assert attempted.score().verdict == verdict
    assert bool(decisions.retry(attempted.folded)) == is_made_again


@pytest.mark.parametrize(
    ("faults", "verdict"),
    [
        ([None], "solved"),
        ([Fault("No.")], "unsolved"),
        ([Fault("No.", may_be_a_flake=True), None], "solved"),
        ([Fault("No.", may_be_a_flake=True)] * 2, "unsolved"),
    ],
)
def test_a_result_is_judged_and_a_broken_old_test_gets_a_second_run(attempted, faults, verdict):
    attempted.stop(outcome="verified")
    attempt = attempted.score()
    for fault in faults:
        assert attempt.verdict == "pending"
        attempted.stop(outcome="failed")
        attempt = attempted.score(fault)
    assert (attempt.verdict, attempt.is_wrongly_verified) == (verdict, verdict == "unsolved")
