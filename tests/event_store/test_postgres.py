import asyncio
from contextlib import aclosing, closing

import pytest

from tests.support.stores import client_of, note, store_on, take
from tests.support.waiting import eventually
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM, Envelope
from wakeline.contracts.integrity import Verify
from wakeline.contracts.store import Append
from wakeline.event_store import appends, client
from wakeline.event_store.client import new_event
from wakeline.event_store.database import open_database
from wakeline.event_store.secrets import Secrets
from wakeline.event_store.service import StoreMetrics


@pytest.fixture
def store_place(postgres):
    return postgres.new_database()


async def test_two_stores_keep_one_log_and_one_stream(nats_server, store_place):
    served = ([], [])
    first, second = (store_on(nats_server.url, store_place, metrics=StoreMetrics(each.append)) for each in served)
    async with first, second, client_of(nats_server.url) as log, aclosing(log.follow()) as following:

        async def write(session):
            for number in range(15):
                await log.append(session, "test", [note("x")], expected={f"{session}/session": number})

        rivals = [log.append("contested", "test", [note("x")], expected={"contested/session": 0}) for _ in range(20)]
        results = await asyncio.gather(*rivals, *(write(f"s{n}") for n in range(8)), return_exceptions=True)

        assert [result.code for result in results if isinstance(result, Exception)] == ["conflict"] * 19
        assert all(served)
        followed = await take(following, 121)
        assert [envelope.seq for envelope in followed] == list(range(1, 122))
        assert (await log.ask(Verify())).fault is None
        await eventually(lambda: relayed(log, 121))
        copies = [await log.bus.jetstream.get_msg(JETSTREAM, seq) for seq in range(1, 122)]
        assert [Envelope.model_validate_json(copy.data) for copy in copies] == followed


async def relayed(log, count):
    return (await log.bus.jetstream.stream_info(JETSTREAM)).state.last_seq == count


async def test_what_a_store_committed_and_never_relayed_reaches_followers_through_another(
    log, store_place, monkeypatch
):
    monkeypatch.setattr(client, "QUIET_SECONDS", None)
    await log.append("a", "test", [note("first")])
    async with aclosing(log.follow()) as following:
        await take(following, 1)
        request = Append(session_id="a", source="test", events=(new_event("a", note("last words"), Secrets()),))
        with closing(open_database(store_place)) as other, other.transaction(commit=True) as transaction:
            appends.append(transaction, request, transaction.began)

        assert (await take(following, 1))[0].event == note("last words")


async def test_appends_and_new_stores_wait_out_a_crash_of_postgresql(log, nats_server, postgres, store_place, caplog):
    await log.append("a", "test", [note("before")])

    async def start_another():
        async with store_on(nats_server.url, store_place, wait=True):
            await during

    postgres.stop()
    try:
        during = asyncio.create_task(log.append("a", "test", [note("during")]))
        another = asyncio.create_task(start_another())
        await eventually(lambda: "cannot open the store in PostgreSQL" in caplog.text)
        assert not during.done()
    finally:
        await asyncio.to_thread(postgres.start)

    await another
    assert [(e.seq, e.data["text"]) async for e in log.read()] == [(1, "before"), (2, "during")]
    assert "s3cret" not in caplog.text


async def test_what_postgresql_cannot_hold_fails_only_its_own_append(log):
    event = new_event("a", note("x"), Secrets()).model_copy(update={"id": "nul\0"})
    bad = log.ask(Append(session_id="a", source="test", events=(event,)))

    refused, stored = await asyncio.gather(bad, log.append("a", "test", [note("nul\0")]), return_exceptions=True)

    assert isinstance(refused, Refused) and stored.first_seq == 1


async def test_a_store_with_another_database_is_kept_off_the_bus(log, nats_server, tmp_path):
    with pytest.raises(Refused, match="another database"):
        async with store_on(nats_server.url, tmp_path / "other"):
            pass


@pytest.mark.parametrize(
    ("password", "words"),
    [
        ("hunter2-wrong", "password authentication failed"),
        ("x@hunter2", "percent-encoded"),
        ("hunter2/x", "percent-encoded"),
        ("hunter2%zz", "percent-encoded"),
    ],
)
def test_no_error_shows_the_password(postgres, password, words):
    with pytest.raises(Refused, match=words) as refused:
        open_database(f"postgresql://wakeline:{password}@/postgres?host={postgres.folder}")

    assert "hunter2" not in str(refused.getrepr(style="native"))


def test_a_store_from_a_newer_release_is_left_alone(store_place):
    with closing(open_database(store_place)) as database, database.transaction(commit=True) as transaction:
        transaction.cursor.execute("UPDATE about SET format = 99")

    with pytest.raises(Refused, match="format 99; upgrade"):
        open_database(store_place)
