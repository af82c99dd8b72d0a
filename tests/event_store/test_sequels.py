"""An append that was decided before the one that it follows was stored, and the reply that carries both."""

from contextlib import aclosing, nullcontext
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import eventually
from wakeline.contracts.envelope import event_subject
from wakeline.contracts.session import MessageSent
from wakeline.contracts.store import Lease, Sequel


def saying(log, text, source="first", holding=()):
    return log.prepare("s", source, [MessageSent(text=text, by="test")], None, {}, holding)


def with_sequel(log, after, seconds=3600, **options):
    until = datetime.now(UTC) + timedelta(seconds=seconds)
    sequel = Sequel(append=saying(log, "step", "second", **options), after=after, until=until)
    return saying(log, "result").model_copy(update={"sequel": sequel})


async def texts(log):
    return [envelope.data["text"] for envelope in await log.history("s")]


async def test_a_sequel_is_an_append_of_its_own_in_the_same_commit(log):
    seen = (await log.send(saying(log, "before"))).last_seq
    await log.append("another", "test", [MessageSent(text="elsewhere", by="test")])

    await log.send(with_sequel(log, seen))

    _, result, step = await log.history("s")
    assert (result.source, step.source, step.time) == ("first", "second", result.time)
    assert (result.append_end, step.append_end) == (result.seq, step.seq)


async def test_a_sequel_is_left_out_if_its_session_has_had_another_event(log):
    seen = (await log.send(saying(log, "before"))).last_seq
    await log.send(saying(log, "unseen"))

    await log.send(with_sequel(log, seen))

    assert await texts(log) == ["before", "unseen", "result"]


async def test_a_sequel_is_left_out_if_it_comes_late_since_a_limit_of_time_may_have_passed(log):
    await log.send(with_sequel(log, 0, seconds=-1))

    assert await texts(log) == ["result"]


async def test_a_sequel_that_is_refused_does_not_take_the_result_with_it(log):
    await log.send(with_sequel(log, 0, holding=[Lease(name="s/agent", epoch=7, worker="w")]))

    assert await texts(log) == ["result"]


async def test_a_request_that_is_sent_again_stores_neither_append_again(log):
    request = with_sequel(log, 0)

    assert await log.send(request) == await log.send(request)
    assert await texts(log) == ["result", "step"]


@pytest.mark.parametrize(("seconds", "stored"), [(3600, ["one", "two"]), (-1, ["one"])])
async def test_of_several_decisions_that_come_late_only_the_first_is_stored(log, seconds, stored):
    request = log.prepare("s", "test", [MessageSent(text=text, by="test") for text in ("one", "two")], None, {}, ())
    request = request.model_copy(update={"until": datetime.now(UTC) + timedelta(seconds=seconds)})

    first, again = await log.send(request), await log.send(request)

    assert await texts(log) == stored
    assert first == again and again.last_seq == (await log.history("s"))[-1].seq


async def test_an_append_that_is_not_urgent_still_reaches_the_bus(log):
    delivered = []
    async with log.bus.subscribe_to_events(event_subject("s"), lambda envelope, _: delivered.append(envelope)):
        await log.send(saying(log, "step").model_copy(update={"is_urgent": False}))
        await eventually(lambda: delivered)

    assert delivered == await log.history("s")


@pytest.mark.parametrize("bus_delivers", [True, False])
async def test_a_follower_gets_its_own_process_s_events_once_and_without_the_bus(log, monkeypatch, bus_delivers):
    if not bus_delivers:
        monkeypatch.setattr(log.bus, "subscribe_to_events", lambda *_: nullcontext())
    monkeypatch.setattr("wakeline.event_store.client.QUIET_SECONDS", 3600)
    seen = (await log.send(saying(log, "before"))).last_seq

    async with aclosing(log.follow(session_id="s")) as feed:
        heard = [await anext(feed)]
        await log.send(with_sequel(log, seen))
        heard += [await anext(feed), await anext(feed)]
        await log.send(saying(log, "after"))
        heard.append(await anext(feed))

    assert heard == await log.history("s") and len(heard) == 4
