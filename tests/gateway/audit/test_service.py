import asyncio
import sqlite3
import zlib
from contextlib import closing

import duckdb
import pytest

from tests.gateway.story import created, started
from wakeline.contracts.audit import Query
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.gateway import NoInput
from wakeline.contracts.integrity import SecretPurged
from wakeline.event_store import sqlite
from wakeline.event_store.record import decompress
from wakeline.gateway.audit import service
from wakeline.gateway.audit.projection import FILE_NAME
from wakeline.gateway.audit.service import serve_audit
from wakeline.gateway.rest.endpoint import Gateway


class Purged(Event, wire=SecretPurged.WIRE):
    pass


async def rows(log, sql, **limits):
    return (await service.query(Gateway(log), Query(sql=sql, **limits))).rows


def alter(folder, sql):
    with duckdb.connect(folder / FILE_NAME) as database:
        database.execute(sql)


def damage_a_value(folder):
    """The file still opens, and only a query that reads the value finds the damage."""
    alter(folder, "SET force_compression = 'uncompressed'; UPDATE events SET source = repeat('long', 300_000)")
    file = folder / FILE_NAME
    file.write_bytes(file.read_bytes().replace(b"long" * 60_000, b"gone" * 60_000, 1))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "today's vüe"


async def test_nothing_is_made_until_a_query_and_each_sees_all_that_came_before_it(log, folder, monkeypatch):
    monkeypatch.setattr("wakeline.gateway.audit.service.BATCH_BYTES", 1)  # So the rebuild takes more than one.

    async def append_and_look(name):
        await log.append(name, "test", [started(), *(created(f"T{n}") for n in range(400))])
        return await rows(log, f"SELECT count(*) FROM tasks WHERE session_id = '{name}'")

    async with serve_audit(log, folder):
        assert not folder.exists()
        assert await rows(log, "FROM events") == []
        assert await asyncio.gather(*map(append_and_look, "abcd")) == [[[400]]] * 4
        assert await rows(log, "SELECT count(*), count(DISTINCT seq) FROM events") == [[1604, 1604]]
        assert (await service.rebuild(Gateway(log), NoInput())).events == 1604
        assert await rows(log, "SELECT count(*), count(DISTINCT seq) FROM events") == [[1604, 1604]]


async def test_a_result_larger_than_a_bus_message_comes_whole(log, folder):
    async with serve_audit(log, folder):
        found = await rows(log, "SELECT range, repeat('é', 500) FROM range(3000)")

    assert found == [[n, "é" * 500] for n in range(3000)]


async def test_a_query_that_duckdb_cannot_stop_is_refused_and_the_next_one_runs(log, folder):
    await log.append("s", "test", [started()])
    async with serve_audit(log, folder):
        with pytest.raises(Refused, match="time limit"):
            await rows(log, "SELECT levenshtein(repeat('a', 900_000), repeat('b', 900_000))", max_seconds=0.2)
        with pytest.raises(Refused, match="memory"):
            await rows(log, "SELECT length(repeat('x', 3_000_000_000))")
        assert await rows(log, "SELECT goal FROM sessions") == [["Fix it"]]


STALE = "UPDATE events SET source = 'old file';"


@pytest.mark.parametrize(
    ("change", "source"),
    [
        (lambda folder: alter(folder, STALE), "old file"),
        (lambda folder: alter(folder, STALE + "UPDATE facts.origin SET version = 'older'"), "test"),
        (lambda folder: alter(folder, STALE + "UPDATE events SET id = 'of another store'"), "test"),
        (lambda folder: alter(folder, STALE + "INSERT INTO events (seq, id) VALUES (2, 'ahead')"), "test"),
        (lambda folder: (folder / FILE_NAME).write_bytes(b"damaged" * 5000), "test"),
        (damage_a_value, "test"),
    ],
    ids=["sound", "other schema", "other store", "ahead of the store", "damaged", "damaged inside"],
)
async def test_the_file_is_kept_only_if_it_is_a_sound_projection_of_this_store(log, folder, change, source):
    await log.append("s", "test", [started()])
    async with serve_audit(log, folder):
        await rows(log, "SELECT 1")

    change(folder)

    async with serve_audit(log, folder):
        assert await rows(log, "SELECT source FROM events") == [[source]]


async def test_a_purge_leaves_nothing_of_the_old_payloads_in_the_files(log, folder, tmp_path):
    def stored():
        return b"".join(path.read_bytes() for path in folder.iterdir())

    await log.append("s", "test", [started("hunter2-leaked")])
    async with serve_audit(log, folder):
        assert await rows(log, "SELECT goal FROM sessions") == [["hunter2-leaked"]]
        assert b"hunter2-leaked" in stored()
        with closing(sqlite3.connect(tmp_path / "store" / sqlite.FILE_NAME)) as store, store:
            (state,) = store.execute("SELECT state FROM stored_events").fetchone()
            erased = zlib.compress(decompress(state).replace(b"hunter2-leaked", b"erased"))
            store.execute("UPDATE stored_events SET state = ?", (erased,))
        await log.append("s", "test", [Purged()])

        assert await rows(log, "SELECT goal FROM sessions") == [["erased"]]
        assert b"hunter2-leaked" not in stored()
