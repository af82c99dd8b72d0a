import asyncio
import os
import shutil
import sqlite3
from contextlib import aclosing, closing
from functools import partial

import pytest

from tests.support.stores import client_of, store_on
from tests.support.waiting import eventually
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import JETSTREAM, Envelope, event_subject
from wakeline.contracts.session import MessageSent, SessionResumed
from wakeline.contracts.settings import Models, Settings
from wakeline.contracts.store import CHUNK_BYTES, Append, Blob, Lease, NewEvent, ReadEvents, RequireStream
from wakeline.event_store import relay
from wakeline.event_store.database import open_database
from wakeline.event_store.record import GENESIS, chain_link
from wakeline.event_store.sqlite import FILE_NAME, SqliteDatabase


def note(text):
    return MessageSent(text=text, by="test")


def claim(worker, epoch):
    return SessionResumed(worker=worker, epoch=epoch, settings=Settings(models=Models(default="m")))


async def texts(log, **where):
    return [envelope.data["text"] async for envelope in log.read(types=["MESSAGE_SENT"], **where)]


async def take(feed, count):
    async with asyncio.timeout(30):
        return [(await anext(feed)).data["text"] for _ in range(count)]


async def stream_length(log):
    streams = await log.bus.jetstream.streams_info()
    return streams[0].state.messages if streams else 0


async def test_events_come_back_in_order_with_their_envelope(log):
    await log.append("a", "gateway", [note("one"), note("two")], causation_id="cause")
    await log.append("b", "gateway", [note("three")])

    stored = [envelope async for envelope in log.read()]

    assert [(e.seq, e.stream, e.stream_version) for e in stored] == [
        (1, "a/session", 1),
        (2, "a/session", 2),
        (3, "b/session", 1),
    ]
    assert stored[0].event == note("one")
    assert (stored[0].source, stored[0].causation_id, stored[0].time.utcoffset().seconds) == ("gateway", "cause", 0)
    assert await texts(log, session_id="b") == ["three"]
    assert await texts(log, after=1, until=2) == ["two"]
    assert (await log.page(ReadEvents(newest_first=True, limit=1))).envelopes[0].seq == 3


async def test_a_prefix_selects_sessions_exactly_as_it_is_written(log):
    for name in ("a_1", "ab1", "A_2", "a_"):
        await log.append(name, "test", [note(name)])

    page = await log.page(ReadEvents(session_prefix="a_", types=(MessageSent.WIRE,)))

    assert [envelope.session_id for envelope in page.envelopes] == ["a_1", "a_"]


async def test_an_append_sent_twice_is_stored_once(log):
    event = NewEvent(id="same", type="MESSAGE_SENT", version=1, stream="a/session", data={"text": "x", "by": "me"})
    request = Append(session_id="a", source="test", events=(event,), expected={"a/session": 0})

    replies = await asyncio.gather(log.ask(request), log.ask(request))

    assert replies[0] == replies[1] == await log.ask(request)
    assert await log.head() == 1


async def test_a_conflict_fails_only_its_own_append(log):
    rivals = [log.append("a", "test", [note(f"rival {n}")], expected={"a/session": 0}) for n in range(20)]
    others = [log.append(f"other{n}", "test", [note("other")]) for n in range(20)]

    results = await asyncio.gather(*rivals, *others, return_exceptions=True)

    assert [result.code for result in results if isinstance(result, Refused)] == ["conflict"] * 19
    assert [envelope.seq async for envelope in log.read()] == list(range(1, 22))


async def test_waiting_appends_share_a_commit(log):
    await asyncio.gather(*(log.append("a", "test", [note(str(n))]) for n in range(200)))

    commit_times = {envelope.time async for envelope in log.read()}

    assert await log.head() == 200
    assert len(commit_times) < 200


async def test_a_worker_that_lost_its_lease_cannot_write(log):
    await log.append("a", "test", [claim("old", 1)])
    await log.append("a", "test", [claim("new", 2)])

    with pytest.raises(Refused, match="another worker"):
        await log.append("a", "test", [note("late")], holding=[Lease(name="a", epoch=1, worker="old")])
    with pytest.raises(Refused, match="another worker"):
        await log.append("a", "test", [claim("rival", 2)])
    await log.append("a", "test", [note("current")], holding=[Lease(name="a", epoch=2, worker="new")])

    assert await texts(log) == ["current"]


async def test_one_filter_selects_a_workers_sessions(log):
    for session, worker in (("a", "w1"), ("b", "w2"), ("c", "w1")):
        await log.append(session, "test", [claim(worker, 1)])
        await log.append(session, "test", [note(session)])

    subscription = await log.bus.jetstream.subscribe(event_subject(worker="w1"), ordered_consumer=True)
    heard = [Envelope.model_validate_json((await subscription.next_msg(10)).data) for _ in range(4)]

    assert [envelope.session_id for envelope in heard] == ["a", "a", "c", "c"]


@pytest.mark.parametrize("size", [0, 10, CHUNK_BYTES, 3 * CHUNK_BYTES + 1])
async def test_blobs_of_any_size_come_back_whole(log, size):
    content = os.urandom(size)

    assert await log.get(await log.put(content)) == content


async def test_the_blobs_of_an_append_are_stored_only_with_its_events(log):
    await log.append("a", "test", [note("one"), Blob(content=b"\xff kept")])
    with pytest.raises(Refused, match="not 9"):
        await log.append("a", "test", [note("two"), Blob(content=b"refused")], expected={"a/session": 9})

    assert await log.get(digest_of(b"\xff kept")) == b"\xff kept"
    with pytest.raises(Refused, match="no blob"):
        await log.get(digest_of(b"refused"))


async def test_a_missing_blob_is_named(log):
    with pytest.raises(Refused, match="no blob 000000000000"):
        await log.get("0" * 64)


@pytest.mark.parametrize("size", [950_000, 2_000_000])
async def test_an_append_over_the_limit_is_refused_and_the_connection_lives(log, size):
    with pytest.raises(Refused, match="over the limit"):
        await log.append("a", "test", [note("x" * size)])

    assert (await log.append("a", "test", [note("fits")])).first_seq == 1


async def test_pages_stay_under_the_payload_limit(log):
    for letter in "abcde":
        await log.append("a", "test", [note(letter * 600_000)])

    assert [text[0] for text in await texts(log)] == list("abcde")


async def test_known_secrets_are_masked_on_the_way_in(log):
    (secret,) = log.secrets.values

    await log.append("a", "test", [note(f"use {secret} now")])

    assert await texts(log) == ["use [secret] now"]
    assert await log.get_text(await log.put_text(secret)) == "[secret]"


async def test_each_record_is_chained_to_the_one_before(log, store_place):
    await log.append("a", "test", [note("one"), note("two")])
    await log.append("b", "test", [note("three")])

    with closing(open_database(store_place)) as database:
        records = database.records_after(0, 10)

    chains = [GENESIS, *(record.chain for record in records)]
    assert len(set(chains)) == 4
    assert [chain_link(chains[n], r.envelope, r.worker, r.payload_digest) for n, r in enumerate(records)] == chains[1:]


def test_a_store_from_a_newer_release_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / FILE_NAME).execute("PRAGMA user_version = 99").connection.close()

    with pytest.raises(Refused, match="format 99; upgrade"):
        SqliteDatabase(tmp_path)


async def test_a_follower_catches_up_then_goes_live(log):
    await log.append("a", "test", [note("skipped"), note("stored")])

    async with aclosing(log.follow(session_id="a", after=1)) as feed:
        assert await take(feed, 1) == ["stored"]
        for n in range(50):
            await log.append("other", "test", [note("not ours")])
            await log.append("a", "test", [note(str(n))])
        assert await take(feed, 50) == [str(n) for n in range(50)]


async def test_a_follower_that_falls_far_behind_misses_nothing(log):
    async with aclosing(log.follow()) as feed:
        await log.append("a", "test", [note("first")])
        await take(feed, 1)
        await log.append("a", "test", [note(str(n)) for n in range(1500)])
        await eventually(lambda: _has(log, 1501))
        await log.append("a", "test", [note("last")])

        assert await take(feed, 1501) == [*map(str, range(1500)), "last"]


async def _has(log, count):
    return await stream_length(log) == count


async def test_a_deleted_stream_is_refilled_from_the_store(log):
    await log.append("a", "test", [note("one"), note("two")])
    await eventually(lambda: _has(log, 2))

    await log.bus.jetstream.delete_stream(JETSTREAM)

    await eventually(lambda: _has(log, 2))
    assert b'"one"' in (await log.bus.jetstream.get_msg(JETSTREAM, 1)).data


async def test_a_stream_on_demand_is_whole_for_a_consumer_and_absent_without_one(nats_server, store_place, monkeypatch):
    monkeypatch.setattr("wakeline.event_store.client.QUIET_SECONDS", None)
    start = partial(store_on, nats_server.url, store_place, stream_on_demand=True)
    async with client_of(nats_server.url) as log, aclosing(log.follow()) as feed:
        jetstream = log.bus.jetstream

        async def is_heard(text):
            await log.append("a", "test", [note(text)])
            return await take(feed, 1) == [text]

        async with start():
            assert await is_heard("one") and await is_heard("two")
            assert await jetstream.streams_info() == []
            await log.ask(RequireStream())
            await jetstream.add_consumer(JETSTREAM, durable_name="theirs")
            assert await is_heard("three")
        async with start():
            assert await is_heard("four")
            theirs = await jetstream.pull_subscribe_bind("theirs", JETSTREAM)
            assert [Envelope.model_validate_json(each.data).seq for each in await theirs.fetch(4)] == [1, 2, 3, 4]
            await jetstream.delete_consumer(JETSTREAM, "theirs")
        async with start():
            assert await is_heard("five")
            assert await jetstream.streams_info() == []


async def test_followers_do_not_wait_for_a_stream_that_is_far_behind(log, monkeypatch):
    monkeypatch.setattr(relay, "FAR_BEHIND", 2)
    monkeypatch.setattr("wakeline.event_store.client.QUIET_SECONDS", None)
    await log.bus.jetstream.update_stream((await log.bus.jetstream.stream_info(JETSTREAM)).config, max_msg_size=1)
    await log.append("a", "test", [note("one"), note("two")])

    async with aclosing(log.follow(session_id="a")) as feed:
        assert await take(feed, 2) == ["one", "two"]
        await log.append("a", "test", [note("three")])

        assert await take(feed, 1) == ["three"]
    assert await stream_length(log) == 0


async def test_a_follower_outlives_nats_and_its_data(log, nats_server):
    async with aclosing(log.follow(session_id="a")) as feed:
        await log.append("a", "test", [note("before")])
        assert await take(feed, 1) == ["before"]

        nats_server.kill()
        shutil.rmtree(nats_server.folder)
        nats_server.start()
        await log.append("a", "test", [note("after")])
        assert await take(feed, 1) == ["after"]
        await log.append("a", "test", [note("and on")])

        assert await take(feed, 1) == ["and on"]
