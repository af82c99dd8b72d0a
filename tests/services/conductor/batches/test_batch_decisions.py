from datetime import timedelta

import pytest

from tests.support.folding import Fold, started
from wakeline.contracts.agent import ModelFailed, Usage
from wakeline.contracts.base import Refusal
from wakeline.contracts.batches import BatchOpened, BatchStarted, Sequel, Terms, Work
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.frozen import replace
from wakeline.contracts.model import batch as model
from wakeline.contracts.model import item_session
from wakeline.contracts.session import CancelRequested, PauseRequested, SessionEnded, SessionResumed, SessionSuspended
from wakeline.contracts.worker import FollowUp, FollowUpSession, ResumeSession, StartRequest
from wakeline.services.conductor.batches import decisions


def goal(priority="medium", after=None, repo="/repo", **options):
    return Work(request=StartRequest(goal="Go", repo=repo, base="main", **options), priority=priority, after=after)


def failure(kind, **more):
    return ModelFailed(agent_id="a", task_id=None, step=1, model="m", kind=kind, error="No.", role="coder", **more)


def spends(usd, *, is_priced=True):
    cost = {"cost_usd": usd} if is_priced else {"assumed_usd": usd}
    return failure("interrupted", usage=Usage(input_tokens=1, output_tokens=0), **cost)


def pauses(cause, **more):
    return PauseRequested(cause=cause, reason="So.", **more), SessionSuspended(cause=cause, reason="So.")


def ends(outcome="verified", branch="done"):
    return SessionEnded(outcome=outcome, reasons=("So.",), branch=branch)


OUTAGE = (failure("outage"), *pauses("model"))
WRONG_KEY = (failure("setup"), ends("refused", None))
QUESTION = (
    GateOpened(gate_id="g", kind="question", title="?", text="?"),
    SessionSuspended(cause="question", reason="?"),
)


class Night:
    """A batch with a runner, and a worker that grants every request unless `is_down`."""

    def __init__(self, *works, budget=30, parallel=3, hours=None, is_down=False):
        self.log = Fold(lambda batch, envelope, _: model.evolve(batch, envelope), model.UNOPENED)
        self.sessions, self.requests, self.refusals, self.dead, self.is_down = {}, [], {}, set(), is_down
        deadline = hours and self.log.now + timedelta(hours=hours)
        self.log.add(BatchOpened(kind="queue", by="me"))
        for work in works:
            self.log.add(*model.add(self.batch, [work], "me")[0])
        self.log.add(BatchStarted(worker="r", terms=Terms(budget_usd=budget, parallel=parallel, deadline=deadline)))
        self.settle()

    @property
    def batch(self):
        return self.log.state

    @property
    def state(self):
        sessions = {
            item.id: replace(found.state, is_interrupted=(item.id, found.state.epoch) in self.dead)
            for item in self.batch.items.values()
            if (found := self.sessions.get(item.session_id)) and not item.is_over
        }
        return decisions.State(self.batch, sessions, self.log.now, 100, refusals=self.refusals)

    def settle(self, **wait):
        self.log.now += timedelta(milliseconds=1, **wait)
        for _ in range(100):
            if events := decisions.decide(self.state, f"s{self.batch.seq}"):
                self.log.add(*events)
            elif not self.is_down and (due := list(decisions.claims_due(self.state, "w"))):
                self.claim(*due[0])
            else:
                return self
        raise AssertionError("it does not settle")

    def claim(self, start, request):
        self.requests.append(request)
        fold = Fold(lambda state, envelope, _: item_session.evolve(state, envelope), item_session.NOT_BEGUN)
        opening = started(budget_usd=start.allowance_usd or None)
        resumed = SessionResumed(worker="w", epoch=start.epoch, settings=opening.settings)
        self.sessions.setdefault(start.session_id, fold).add(resumed if isinstance(request, ResumeSession) else opening)

    def hears(self, item_id, *events):
        self.sessions[self.batch.items[item_id].session_id].add(*events)
        return self.settle()

    def is_asked(self, **terms):
        self.settle().log.now += timedelta(seconds=1)
        self.log.add(model.set_terms(self.batch, Terms(**terms), "me", self.log.now))
        return self.settle()

    def removes(self, item_id):
        self.log.add(*model.remove(self.batch, [item_id], "me"))
        return self.settle()

    @property
    def items(self):
        """Each one's allowance while it runs, or else its outcome, or why it waits."""
        return [
            round(item.start.allowance_usd, 6) if item.is_running else item.outcome or (item.stop and item.stop.cause)
            for item in self.batch.items.values()
        ]

    @property
    def stop(self):
        return self.batch.stop and self.batch.stop.cause

    @property
    def pauses(self):
        return [pause for _, pause in decisions.pauses_due(self.state)]


def by_hand(budget):
    return SessionResumed(worker="mine", epoch=2, settings=started(budget_usd=budget).settings)


@pytest.mark.parametrize(
    ("works", "terms", "items"),
    [
        ([goal()] * 4, {}, [10, 10, 10, None]),
        ([goal()], {}, [10]),
        ([goal(budget_usd=2), goal(), goal()], {}, [2, 14, 14]),
        ([goal()], {"budget": 900}, [100]),
        ([goal()] * 3, {"budget": 1.5}, [1, None, None]),
        ([goal()] * 3, {"budget": 0.01}, [0.01, None, None]),
        ([goal("low"), goal(), goal("high"), goal()], {"parallel": 2}, [None, 15, 15, None]),
        ([goal(), goal("critical", after="Q1")], {}, [10, None]),
        ([goal(), goal(), goal(check="work")], {"budget": 1}, [1, None, 0]),
    ],
)
def test_items_start_by_priority_and_the_shares_never_exceed_the_budget(works, terms, items):
    assert Night(*works, **terms).items == items


@pytest.mark.parametrize(
    ("events", "items"),
    [
        ([spends(4), ends()], ["verified", 26]),
        ([spends(4), ends("failed")], ["failed", 26]),
        ([ends("refused", None)], ["refused", 30]),
        ([spends(4), *QUESTION], ["question", 26]),
        (pauses("pause"), ["pause", 30]),
        (pauses("failure"), ["failure", 30]),
        ([spends(4), *pauses("budget")], ["budget", 26]),
        ([spends(4), *pauses("budget", task_id="T1")], ["budget", 26]),
        ([spends(4), failure("setup"), *pauses("model")], ["model", 26]),
        (OUTAGE, ["outage", 30]),
        ([pauses("pause")[0], *OUTAGE], ["pause", 30]),
        ([spends(31), *pauses("budget")], ["share", None]),
        ([spends(31, is_priced=False), *pauses("budget")], ["share", None]),
        ([spends(4), SessionSuspended(cause="interrupt", reason="So.")], [30, None]),
    ],
)
def test_what_a_session_does_decides_its_item_and_the_money_for_the_next(events, items):
    assert Night(goal(), goal(), parallel=1).hears("Q1", *events).items == items


def test_a_session_that_has_spent_its_share_gets_what_the_others_leave():
    night = Night(goal(), goal(), goal(), budget=20, parallel=2).hears("Q1", spends(10), *pauses("budget"))
    assert night.items == ["share", 10, None]

    assert night.hears("Q2", spends(4), ends()).items == [14, "verified", None]
    assert night.hears("Q1", spends(6), *pauses("budget")).stop == "budget"
    assert night.is_asked().items == ["share", "verified", None]
    assert night.is_asked(budget_usd=30).items == [21, "verified", 5]


def test_a_session_at_its_own_limit_waits_for_a_person():
    night = Night(goal(budget_usd=2)).hears("Q1", spends(2), *pauses("budget"))

    assert (night.is_asked(budget_usd=90).items, night.stop) == (["budget"], "people")


def test_a_lowered_budget_pauses_what_was_promised_more():
    night = Night(goal()).hears("Q1", spends(2))
    assert night.pauses == []

    assert night.is_asked(budget_usd=1).pauses == [item_session.OUT_OF_MONEY]
    night.hears("Q1", item_session.OUT_OF_MONEY, SessionSuspended(cause="pause", reason="So."))
    assert (night.items, night.stop) == (["share"], "budget")


def test_the_deadline_pauses_what_runs_and_only_asking_again_lifts_it():
    night = Night(goal(), goal(), parallel=1, hours=1).settle(hours=1)
    assert night.pauses == [item_session.DEADLINE]
    assert night.hears("Q1", item_session.DEADLINE).pauses == []

    night.hears("Q1", SessionSuspended(cause="pause", reason="So."))
    night.log.add(BatchStarted(worker="next", terms=night.batch.terms))
    assert (night.settle().items, night.stop) == (["deadline", None], "deadline")
    assert night.is_asked().items == [30, None]


def test_an_outage_that_two_sessions_meet_is_waited_out_for_longer_each_time():
    night = Night(goal(), goal(), goal(), goal("low", model="other"), parallel=1)
    night.hears("Q1", *OUTAGE).hears("Q2", *OUTAGE).hears("Q4", ends("failed"))
    assert (night.items, night.stop) == (["outage", "outage", None, "failed"], None)

    night.settle(seconds=2).hears("Q1", *OUTAGE).hears("Q2", *OUTAGE)
    assert night.settle(seconds=9).items == ["outage", "outage", None, "failed"]
    assert night.settle(seconds=1).hears("Q1", ends()).hears("Q2", ends()).items[2] == 30


def test_a_rate_limit_is_waited_out_for_as_long_as_the_provider_asks():
    night = Night(goal()).hears("Q1", failure("outage", retry_after=900), *pauses("model"))

    assert night.settle(seconds=899).items == ["outage"]
    assert night.settle(seconds=1).items == [10]


def test_a_wrong_key_loses_no_goal():
    night = Night(*[goal()] * 4, parallel=1).hears("Q1", *WRONG_KEY).hears("Q2", *WRONG_KEY)
    assert (night.items, night.stop) == (["model", "model", None, None], "model")

    assert night.is_asked().items == [30, "model", None, None]
    assert len({request.reserved.session_id for request in night.requests}) == 3


def test_errors_with_a_delivery_between_them_hold_nothing_back():
    night = Night(*[goal()] * 4, parallel=1).hears("Q1", *WRONG_KEY).hears("Q2", ends()).hears("Q3", *WRONG_KEY)

    assert night.items == ["model", "verified", "model", 30]


@pytest.mark.parametrize(("code", "items"), [("setup", ["setup", None, 30]), ("bad_request", ["refused", 30, None])])
def test_a_refused_start_holds_back_its_like_only_if_the_set_up_is_at_fault(code, items):
    night = Night(goal(), goal(), goal(repo="/other"), parallel=1, is_down=True)
    night.refusals[night.batch.items["Q1"].start] = Refusal(code=code, detail="No.")

    assert night.settle().items == items


@pytest.mark.parametrize(
    ("event", "items"), [(GateAnswered(gate_id="g", approved=True, by="me"), [10]), (CancelRequested(by="me"), [0])]
)
def test_a_parked_session_goes_on_once_it_is_answered_or_cancelled(event, items):
    night = Night(goal(sandbox="none")).hears("Q1", *QUESTION)
    assert night.stop == "people"

    options = night.hears("Q1", event).requests[-1].options
    assert (night.items, options.sandbox, options.auto_approve, options.attended) == (items, "none", True, False)


def test_a_session_that_a_person_resumes_is_counted_and_is_theirs_to_stop():
    night = Night(goal(), hours=1).hears("Q1", *QUESTION).settle(hours=2).hears("Q1", by_hand(7), spends(3))
    assert (night.items, night.pauses) == ([7], [])

    assert night.hears("Q1", SessionSuspended(cause="interrupt", reason="So.")).is_asked().items == ["pause"]
    assert night.batch.items["Q1"].spent_usd == 3


def test_a_budget_that_a_person_gives_a_session_is_its_limit():
    night = Night(goal()).hears("Q1", *pauses("pause")).hears("Q1", by_hand(7), spends(7), *pauses("budget"))

    assert night.items == ["budget"]


def test_a_start_that_a_crash_cut_short_is_asked_for_under_the_same_id():
    night = Night(goal(), hours=1, is_down=True)
    recorded = night.batch.items["Q1"].start.session_id
    assert night.settle(hours=2).items == ["deadline"]

    night.is_down = False
    assert [request.reserved.session_id for request in night.is_asked().requests] == [recorded]


def test_a_dead_worker_s_session_is_resumed_unless_a_person_had_paused_it():
    night = Night(goal(), goal()).hears("Q2", pauses("pause")[0])
    night.dead = {("Q1", 1), ("Q2", 1)}

    assert night.settle().items == [10, "pause"]
    assert night.requests[-1].session_id == night.requests[0].reserved.session_id


def test_a_removed_item_is_paused_and_what_it_spent_still_counts():
    night = Night(goal(), goal(), goal(after="Q1"), parallel=1).removes("Q1")
    assert (night.pauses, night.items) == ([item_session.REMOVED], [30, None, None])

    assert night.hears("Q1", spends(5), *pauses("pause")).items == ["removed", 25, "skipped"]


@pytest.mark.parametrize(
    ("ending", "repo", "bases"),
    [
        (ends(), "/repo/part", ["done"]),
        (ends("unverified"), "/repo", ["done"]),
        (ends(), "/repository", ["main"]),
        (ends("failed"), "/repo", []),
    ],
)
def test_an_item_that_comes_after_another_starts_on_its_branch(ending, repo, bases):
    night = Night(goal(), goal(after="Q1", repo=repo)).hears("Q1", ending)

    assert [request.start.base for request in night.requests[1:]] == bases


def test_a_follow_up_is_an_item_like_any_other():
    night = Night(Work(request=Sequel(session_id="old", follow_up=FollowUp(message="More", budget_usd=4))))

    (request,) = night.requests
    assert isinstance(request, FollowUpSession) and (request.session_id, request.follow_up.budget_usd) == ("old", 4)
    assert night.hears("Q1", ends()).stop == "finished"
