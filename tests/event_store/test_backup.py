import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.support.stores import client_of, note, store_on
from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.session import RunImported, SeatTaken
from wakeline.contracts.store import NameBlobs
from wakeline.event_store import backup
from wakeline.event_store.backup import back_up, move_to_postgres
from wakeline.event_store.database import open_database
from wakeline.event_store.sqlite import FILE_NAME, MOVED

LEAK = "leaked-0123456789"


@pytest.fixture
async def store(nats_server, tmp_path):
    """A closed store with a lease, a blob of two chunks with a name, and a purge."""
    async with store_on(nats_server.url, tmp_path / "store"), client_of(nats_server.url) as log:
        original = await log.put(b"x" * 600_000 + LEAK.encode())
        await log.append("a", "test", [RunImported(goal=LEAK, agent="a", source_id="s", original=original)])
        await log.append("a", "test", [SeatTaken(service="coder", worker="w", epoch=1)])
        await log.ask(NameBlobs(names={"name": original}))
        await log.ask(Purge(secret=LEAK, by="me"))
    return tmp_path / "store"


def contents(place):
    with closing(open_database(place)) as database, database.transaction(commit=False) as log:
        tables = ("event_index", "leases", "blob_chunks", "purged_blobs", "blob_names")
        return [list(log.rows()), *(sorted(map(tuple, log.cursor.execute(f"SELECT * FROM {t}"))) for t in tables)]


async def test_a_backup_taken_during_appends_is_a_whole_store(store, nats_server, tmp_path):
    async with store_on(nats_server.url, store), client_of(nats_server.url) as log:
        await log.append("a", "test", [note("x")] * 3)
        backing_up = asyncio.create_task(asyncio.to_thread(back_up, store, tmp_path / "copy"))
        while not backing_up.done():
            await log.append("a", "test", [note("x")] * 3)
        found = backing_up.result()
        assert (await log.ask(Verify(anchor=found.anchor))).fault is None

    assert found.events >= 6 and found.events % 3 == 0
    assert [path.name for path in (tmp_path / "copy").iterdir()] == [FILE_NAME]
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o700
    with pytest.raises(Refused, match="already exists"):
        back_up(store, tmp_path / "copy")
    async with store_on(nats_server.url, tmp_path / "copy"), client_of(nats_server.url) as log:
        assert await log.ask(Verify()) == found


async def test_a_move_keeps_everything_and_closes_the_old_store(store, nats_server, postgres):
    url, before = postgres.new_database(), contents(store)
    with closing(open_database(store)), pytest.raises(Refused, match="in use"):
        move_to_postgres(store, url)

    found = move_to_postgres(store, url)

    assert contents(url) == before and all(before)
    with pytest.raises(Refused, match="has moved to PostgreSQL"):
        open_database(store)
    (store / MOVED).unlink()  # As if it was cut off just after its commit.
    assert move_to_postgres(store, url) == found
    async with store_on(nats_server.url, url), client_of(nats_server.url) as log:
        assert (await log.append("a", "test", [SeatTaken(service="coder", worker="w", epoch=2)])).first_seq == 4
        assert (await log.ask(Verify(anchor=found.anchor))).fault is None


async def test_a_move_that_fails_changes_neither_side(store, nats_server, postgres, monkeypatch):
    url = postgres.new_database()
    with monkeypatch.context() as patch, pytest.raises(Refused, match="so nothing was moved"):
        patch.setattr(backup, "COPIED_AS_THEY_ARE", ("leases",))
        move_to_postgres(store, url)
    assert not any(contents(url))

    async with store_on(nats_server.url, url), client_of(nats_server.url) as log:
        await log.append("b", "test", [note("x")] * 5)
    with pytest.raises(Refused, match="already holds another log"):
        move_to_postgres(store, url)
    assert all(contents(store))


def test_a_damaged_store_is_not_backed_up(store, tmp_path):
    with closing(sqlite3.connect(store / FILE_NAME)) as database, database:
        database.execute("DELETE FROM stored_events WHERE rowid = 2")

    with pytest.raises(Refused, match="event 2 is missing, so no backup was made"):
        back_up(store, tmp_path / "copy")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["nats", "store"]
