from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from wakeline.contracts.batches import (
    BatchItemAdded,
    BatchItemRemoved,
    BatchItemStarted,
    BatchItemStopped,
    BatchOpened,
    Origin,
    Sequel,
    Work,
)
from wakeline.contracts.gateway import NewItems, PullRequestFeedback, Removal
from wakeline.contracts.github import FeedbackPulled, Labelling, PullRequestLeft, PullRequestPublished, Watch
from wakeline.contracts.session import CancelRequested, Quotation
from wakeline.contracts.worker import FollowUp, StartRequest
from wakeline.gateway.github import decisions
from wakeline.gateway.github.decisions import Publication, Queues

NOW = datetime(2026, 3, 1, tzinfo=UTC)
ISSUE, PULL = "https://example.com/acme/calc/issues/7", "https://example.com/acme/calc/pull/100"
WATCH = Watch(repository="Acme/Calc", label="agent", rounds=2)
LABELLED = Origin(
    kind="label", url=ISSUE, labelling=Labelling(repository="acme/calc", label="agent", event_id=1, by="m")
)
GITHUB = {"repository": "acme/calc", "by": "x", "number": 100}
PULLED = FeedbackPulled(**GITHUB, branch="notes", items=("review-1",))
HELD = decisions.for_ci_files([".ci/run"])


def item(number, outcome="verified", *, branch="notes", **fields):
    """Its session is `s` and its number. With no outcome, it still runs."""
    fields = {"request": StartRequest(goal="Fix it", repo="/calc"), "pull_request": True, "origin": LABELLED, **fields}
    name = {"item_id": f"Q{number}"}
    events = [BatchItemAdded(**name, work=Work(**fields), by="x")]
    events += [BatchItemStarted(**name, session_id=f"s{number}", allowance_usd=1)]
    events += [BatchItemStopped(**name, outcome=outcome, branch=branch, epoch=1)] * bool(outcome)
    return [("queue-1", event) for event in events]


def repair(number, outcome="verified"):
    request = Sequel(session_id="s1", follow_up=FollowUp(message="Mend it"))
    return item(number, outcome, request=request, origin=Origin(kind="repair", url=PULL, answers=PULLED))


def published(number):
    about = {"action": "opened", "url": PULL, "title": "Notes", "draft": True, "branch": "notes", "base": "main"}
    return f"s{number}", PullRequestPublished(**GITHUB, **about, commit=str(number) * 40)


def failed(earlier):
    return "s1", decisions.after_failure(Publication(failures=earlier), "GitHub is down")


def folded(history):
    queues = Queues()
    for seq, (name, event) in enumerate(history, 1):
        queues.add(SimpleNamespace(session_id=name, event=event, seq=seq, stream_version=seq, time=NOW))
    return queues


@pytest.mark.parametrize(
    ("history", "due"),
    [
        (item(1), {"Q1": None}),
        (item(1, "failed"), {"Q1": None}),
        (item(1, None), {}),
        (item(1, "failed", branch=None), {}),
        (item(1, pull_request=False), {}),
        ([*item(1), published(1)], {}),
        ([*item(1), ("s1", CancelRequested(by="x"))], {}),
        ([*item(1), ("s1", CancelRequested(by="x", task_id="T1"))], {"Q1": None}),
        ([*item(1), ("s1", HELD)], {}),
        ([*item(1), failed(0)], {"Q1": None}),
        ([*item(1), failed(1)], {}),
        ([*item(1), failed(len(decisions.RETRY_SECONDS))], {}),
        ([*item(1), ("s1", HELD), *item(2, after="Q1")], {}),
        ([*item(1), failed(0), ("queue-1", BatchItemRemoved(item_id="Q1", by="x"))], {}),
        ([*item(1), published(1), *item(2, after="Q1")], {"Q2": "1" * 40}),
        ([*item(1), published(1), *repair(2)], {"Q2": "1" * 40}),
        ([*item(1), published(1), *repair(2, "failed")], {}),
    ],
)
def test_what_is_due_to_be_published_and_on_which_commit(history, due):
    found = decisions.due_to_publish(folded(history), NOW + timedelta(minutes=2))

    assert {each.id: below and below.commit for each, below in found} == due


@pytest.mark.parametrize(
    ("history", "is_held"),
    [
        (item(1), True),
        (item(1, None), True),
        (item(1, "failed"), False),
        ([*item(1, None), ("queue-1", BatchItemRemoved(item_id="Q1", by="x"))], False),
    ],
)
def test_an_issue_can_be_queued_again_only_if_its_item_came_to_nothing_and_never_for_the_same_labelling(
    history, is_held
):
    queues = folded(history)

    assert (bool(decisions.holder_of(queues, ISSUE)), decisions.seen_labellings(queues, ISSUE)) == (is_held, {1})


@pytest.mark.parametrize(
    ("later", "pull", "is_busy", "cause"),
    [
        ([], {}, False, None),
        ([], {"state": "closed"}, False, "closed"),
        (repair(2, None), {"state": "closed", "merged": True}, True, "merged"),
        ([], {"head": {"sha": "f" * 40}}, False, "taken_over"),
        ([*repair(2), ("s2", HELD)], {"head": {"sha": "2" * 40}}, True, None),
        ([*repair(2), published(2)], {}, False, None),
        (repair(2, "failed"), {}, False, None),
    ],
)
def test_when_a_pull_request_waits_and_when_it_is_left(later, pull, is_busy, cause):
    (ours,) = decisions.followed(folded([*item(1), published(1), *later]), WATCH)
    pull = {"state": "open", "merged": False, "head": {"sha": "1" * 40}, **pull}

    assert (ours.is_busy, decisions.cause_to_leave(ours, pull)) == (is_busy, cause)


@pytest.mark.parametrize(
    "history",
    [
        [*item(1), published(1), ("s1", PullRequestLeft(**GITHUB, cause="closed"))],
        [*item(1, origin=Origin(kind="issue", url=ISSUE)), published(1)],
        item(1),
    ],
)
def test_only_a_watched_issues_pull_request_is_followed(history):
    assert list(decisions.followed(folded(history), WATCH)) == []


@pytest.mark.parametrize(
    ("rounds", "follows"),
    [
        ([*repair(2), published(2)], "s2"),
        (repair(2, "failed"), "s1"),
        (repair(2, "failed") + repair(3, "failed"), None),
    ],
)
def test_a_round_follows_the_last_push_and_a_failed_one_counts(rounds, follows):
    queues = folded([*item(1), published(1), *rounds])
    (ours,) = decisions.followed(queues, WATCH)
    feedback = PullRequestFeedback(pulled=PULLED, quotation=Quotation(source="x", text="y"), left=0, unread=())

    work = decisions.next_round(queues, ours, feedback)

    assert (work and work.request.session_id, ours.answered) == (follows, {"review-1"})


async def test_later_queues_show_a_branch_until_it_is_published_or_its_item_is_removed(client, log):
    async def waiting():
        sections = (await client.report("queue")).sections
        return [entry.item_id for section in sections if section.group == "waiting" for entry in section.entries]

    history = [("queue-1", BatchOpened(kind="queue", by="x")), *item(1), ("s1", HELD), *item(2), ("s2", HELD)]
    for name, event in history:
        await log.append(name, "test", [event])
    assert await waiting() == ["Q1", "Q2"]
    await client.add_items("queue", NewItems(items=[Work(request=StartRequest(goal="More", repo="/calc"))]))
    assert await waiting() == ["queue-1/Q1", "queue-1/Q2"]

    await log.append("s1", "test", [published(1)[1]])
    assert await waiting() == ["queue-1/Q2"]
    await client.remove_items("queue-1", Removal(item_ids=["q2"]))
    assert await waiting() == []
    assert [each.outcome for each in (await client.batch("queue-1")).items] == ["verified", "verified"]
