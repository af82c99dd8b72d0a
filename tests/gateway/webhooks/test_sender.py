"""The sender, with a real store and real receivers."""

import pytest

from tests.gateway.story import ENDED, SETTINGS, envelopes, forked, gate, replied, resumed, started
from tests.support.waiting import eventually
from tests.support.webhooks import HANG, PATH, SECRET, receiving
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import (
    BatchItemAdded,
    BatchItemStarted,
    BatchItemStopped,
    BatchOpened,
    BatchStopped,
    Work,
)
from wakeline.contracts.github import PullRequestLeft, PullRequestWithheld
from wakeline.contracts.session import SessionSuspended
from wakeline.contracts.webhooks import WebhookCaughtUp
from wakeline.contracts.worker import StartRequest
from wakeline.gateway.webhooks import schedule, sender
from wakeline.gateway.webhooks.sender import serve_webhooks
from wakeline.gateway.webhooks.settings import Webhook

YES = started().model_copy(update={"settings": SETTINGS.model_copy(update={"auto_approve": True})})


@pytest.fixture(autouse=True)
def no_long_waits(monkeypatch):
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(sender, "CLOSING_SECONDS", 60)
    monkeypatch.setattr(schedule, "BACKOFF_SECONDS", (0.01,))


def hook(receiver, **fields):
    return Webhook(url=receiver.url + PATH, secret=SECRET, **fields)


def stopped(cause):
    return SessionSuspended(cause=cause, reason="Why.")


def item_of(batch_id, session_id):
    work = Work(request=StartRequest(goal="Fix it", repo="/project"))
    return [
        (batch_id, BatchOpened(kind=batch_id.partition("-")[0], by="me")),
        (batch_id, BatchItemAdded(item_id="Q1", work=work, by="me")),
        *turn(batch_id, session_id, YES),
    ]


def turn(batch_id, session_id, claim):
    start = BatchItemStarted(item_id="Q1", session_id=session_id, epoch=claim.epoch, allowance_usd=1)
    return [(batch_id, start), (session_id, claim)]


def item_stopped(**fields):
    return BatchItemStopped(item_id="Q1", epoch=1, **fields)


def batch_stopped(cause):
    return BatchStopped(cause=cause, reason="Why.")


def again(epoch):
    return resumed().model_copy(update={"epoch": epoch})


async def record(log, *story):
    for session_id, *events in story:
        await log.append(session_id, "test", events)


async def results(log, receiver):
    return [each async for each in log.read(session_id=hook(receiver).id) if "error" in each.data]


async def test_a_person_is_told_once_of_each_thing_that_needs_them_or_ends(log):
    await record(log, ("old", started(), gate("g")), ("older", started(), ENDED))
    theirs = [
        each.model_copy(update={"session_id": "theirs", "stream": "theirs/session", "stream_version": each.seq})
        for each in envelopes(started(), stopped("budget"))
    ]
    with receiving() as receiver, receiving() as of_endings:
        async with serve_webhooks(log, [hook(receiver), hook(of_endings, events=["session.ended"])]):
            await log.import_sessions(theirs)
            await record(
                log,
                ("yes", YES, gate("p"), gate("t", "task"), gate("f", "final"), replied(0.25), ENDED),
                ("asks", YES, gate("h", "host"), gate("q", "question"), stopped("gate")),
                ("gate", started(), gate("p"), stopped("gate")),
                ("fork", forked("gate"), stopped("gate")),
                ("paused", started(), stopped("pause")),
                ("paused", again(2), stopped("interrupt")),
                ("theirs", again(2), stopped("model")),
            )
    assert receiver.said("session_id", "cause", "gate_id") == [
        ("session.ended", "yes", None, None),
        ("session.waiting", "asks", "gate", "h"),
        ("session.waiting", "asks", "question", "q"),
        ("session.waiting", "gate", "gate", "p"),
        ("session.waiting", "fork", "gate", None),
        ("session.waiting", "theirs", "model", None),
    ]
    assert await results(log, receiver) == []
    assert [body["text"] for body in of_endings.taken] == ["Session yes (Fix it) ended as failed. Cost: $0.25."]


async def test_of_a_batch_a_person_is_told_only_what_its_runner_cannot_carry_on(log):
    with receiving() as receiver:
        async with serve_webhooks(log, [hook(receiver)]):
            await record(log, *item_of("eval-1", "inner"), ("inner", gate("q", "question"), ENDED))
            await record(log, ("eval-1", batch_stopped("finished"), batch_stopped("budget"), batch_stopped("budget")))
            await record(log, *item_of("queue-1", "s"))
            stops = [("budget", "share"), ("model", "outage"), ("pause", "deadline"), ("review", "review")]
            for epoch, (cause, sorted_as) in enumerate(stops, 2):
                await record(log, ("s", stopped(cause)), ("queue-1", item_stopped(cause=sorted_as)))
                await record(log, *turn("queue-1", "s", again(epoch)))
            await record(
                log,
                ("s", stopped("budget")),
                ("queue-1", item_stopped(cause="budget", spent_usd=2)),
                ("queue-1", item_stopped(cause="setup", spent_usd=2), batch_stopped("people")),
                ("s", again(6), stopped("model")),
                ("s", PullRequestWithheld(reason="GitHub is down", retry_seconds=60), PullRequestWithheld(reason="CI")),
                ("s", *(PullRequestLeft(repository="o/r", number=1, by="me", cause=c) for c in ("merged", "rounds"))),
            )
    assert receiver.said("batch_id", "item_id", "cause") == [
        ("batch.stopped", "eval-1", None, "budget"),
        ("session.waiting", "queue-1", "Q1", "review"),
        ("session.waiting", "queue-1", "Q1", "budget"),
        ("batch.waiting", "queue-1", "Q1", "setup"),
        ("batch.stopped", "queue-1", None, "people"),
        ("session.waiting", None, None, "model"),
        ("session.waiting", None, None, "push"),
        ("session.waiting", None, None, "repairs"),
    ]
    assert receiver.taken[4]["text"] == "Batch queue-1 has stopped. Why. Items: 1 waiting. Spent: $2.00."


@pytest.mark.parametrize(
    ("order", "cause", "sorted_as", "told"),
    [
        (("start", "claim", "stop"), "budget", "review", ["review"]),
        (("start", "claim", "stop"), "review", "budget", ["review"]),
        (("claim", "start", "stop"), "budget", "share", []),
        (("claim", "start", "stop"), "model", "model", ["model"]),
        (("claim", "stop", "start"), "model", "model", ["model"]),
    ],
)
async def test_an_items_stop_is_told_at_most_once_whoever_resumed_it(log, order, cause, sorted_as, told):
    steps = dict(zip(("start", "claim"), turn("queue-1", "s", again(2)), strict=True), stop=("s", stopped(cause)))
    with receiving() as receiver:
        async with serve_webhooks(log, [hook(receiver)]):
            await record(log, *item_of("queue-1", "s"), ("s", stopped("pause")), *map(steps.get, order))
            await record(log, ("queue-1", item_stopped(cause=sorted_as)))
    assert [body["data"]["cause"] for body in receiver.taken] == told


async def test_an_import_cannot_write_a_receivers_position(log):
    name = Webhook(url="https://example.com/hook").id
    (far,) = envelopes(WebhookCaughtUp(position=10**9))
    with pytest.raises(Refused, match="could silence it"):
        await log.import_sessions([far.model_copy(update={"session_id": name, "stream": f"{name}/deliveries"})])


async def test_processes_that_share_a_log_send_each_message_once(log):
    names = [f"s{number}" for number in range(5)]
    with receiving(503, 200) as receiver:
        hooks = [hook(receiver)]
        async with serve_webhooks(log, hooks), serve_webhooks(log, hooks), serve_webhooks(log, hooks):
            await record(log, *((name, started(), ENDED) for name in names))
            await eventually(lambda: len(receiver.taken) >= len(names))
    assert receiver.said("session_id") == [("session.ended", name) for name in names]
    assert len(receiver.requests) == len(names) + 1


async def test_a_bad_receiver_holds_up_no_other_and_a_bad_message_no_later_one(log, monkeypatch):
    with (
        receiving() as elsewhere,
        receiving(HANG, 200) as hanging,
        receiving(*[(307, {"Location": elsewhere.url})] * 4, 200) as moved,
        receiving((429, {"Retry-After": "600"})) as busy,
        receiving(410) as gone,
    ):
        hooks = [hook(each) for each in (hanging, moved, busy, gone)]
        async with serve_webhooks(log, hooks):
            await record(log, ("a", started(), ENDED), ("b", started(), ENDED))
            await eventually(lambda: moved.taken and hanging.requests)
            for receiver in (busy, gone):
                await eventually(lambda receiver=receiver: results(log, receiver))
            monkeypatch.setattr(sender, "CLOSING_SECONDS", 0.2)
        assert [each.data["error"] for each in await results(log, hanging)] == ["no answer before the command ended"]

        async with serve_webhooks(log, hooks):
            await eventually(lambda: len(hanging.taken) == 2)

    assert moved.said("session_id") == [("session.ended", "b")] and elsewhere.requests == []
    assert (await results(log, moved))[-1].type == "WEBHOOK_ABANDONED"
    assert (len(busy.requests), len(gone.requests)) == (1, 1)
    assert hanging.ids[0] == hanging.ids[1] and hanging.requests[0].body == hanging.requests[1].body


async def test_a_receiver_that_is_not_listening_is_recorded_without_its_address(log):
    with receiving() as closed:
        pass
    async with serve_webhooks(log, [hook(closed)]):
        await record(log, ("a", started(), ENDED))
    assert {each.data["error"] for each in await results(log, closed)} == {"the request failed (Connection refused)"}


async def test_news_is_sent_as_it_comes_and_not_at_the_next_look(log, monkeypatch):
    monkeypatch.setattr(sender, "POLL_SECONDS", 3600)
    with receiving() as receiver:
        async with serve_webhooks(log, [hook(receiver)]):
            await log.append("s1", "test", [started(), ENDED])
            await eventually(lambda: receiver.taken)
            await log.append("s2", "test", [started(), ENDED])
            await eventually(lambda: receiver.taken[1:])

    assert [body["data"]["session_id"] for body in receiver.taken] == ["s1", "s2"]
