"""A restored store gives new events the numbers of lost ones, so a client's position must not pass unchecked."""

import shutil
from contextlib import aclosing, asynccontextmanager, closing
from unittest.mock import AsyncMock

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.gateway.story import TOKEN
from tests.gateway.test_feed import feed, seqs
from tests.support.stores import client_of, note, store_on, take
from wakeline.contracts.base import Refused
from wakeline.event_store.backup import back_up
from wakeline.event_store.database import open_database
from wakeline.event_store.sqlite import FILE_NAME, IDENTITY
from wakeline.gateway.client import Client
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway


def log_id_of(place):
    with closing(open_database(place)) as database:
        return database.read_log_id()


async def test_pages_and_the_feed_refuse_a_position_that_the_log_does_not_have(log, url, http, client):
    await log.append("s1", "test", [note("x")] * 3)
    log_id, ids = await client.log_id(), [each.id async for each in log.read()]

    for query in ("after=4", "after=1&log_id=other", f"after=1&after_id={ids[1]}", f"after_id={ids[0]}"):
        reply = await http.get(f"/api/v1/events?{query}")
        assert (reply.status_code, reply.json()["code"]) == (409, "stale_cursor"), query
        with pytest.raises(InvalidStatus) as refused:
            await feed(url, f"?{query}")
        assert refused.value.response.status_code == 409

    async with feed(url, f"?after=2&after_id={ids[1]}&log_id={log_id}") as following, feed(url, "?after=3") as at_end:
        await log.append("s1", "test", [note("new")])
        assert (await seqs(following, 2), await seqs(at_end, 1)) == ([3, 4], [4])
        assert following.response.headers["Wakeline-Log-Id"] == log_id


def replace_the_folder(store, backup):
    shutil.rmtree(store)
    shutil.copytree(backup, store)


def copy_the_folder_with_all_its_files(store, backup):
    shutil.copy2(store / IDENTITY, backup)
    replace_the_folder(store, backup)


def replace_only_the_file(store, backup):
    shutil.copyfile(backup / FILE_NAME, store / FILE_NAME)


def go_back_to_a_snapshot(store, backup):
    shutil.copyfile(backup.with_name("snapshot"), store / FILE_NAME)


@pytest.mark.parametrize(
    ("restore", "cause"),
    [
        (replace_the_folder, "id is now"),
        (copy_the_folder_with_all_its_files, "id is now"),
        (replace_only_the_file, "id is now"),
        (go_back_to_a_snapshot, "after_id"),
    ],
)
async def test_the_client_notices_a_restore_after_the_log_has_grown_past_it(nats_server, tmp_path, restore, cause):
    store, port = tmp_path / "store", 0

    @asynccontextmanager
    async def serving(new_events):
        async with store_on(nats_server.url, store), client_of(nats_server.url) as log:
            await log.append("s1", "test", [note("x")] * new_events)
            async with serve_gateway(Gateway(log), TOKEN, port=port) as url:
                yield url

    async with serving(1) as url:
        back_up(store, tmp_path / "backup")
    shutil.copyfile(store / FILE_NAME, tmp_path / "snapshot")
    port = httpx.URL(url).port
    async with Client.connect(url, TOKEN) as client, aclosing(client.follow()) as following:
        for expected in (2, 1):
            async with serving(1):
                await take(following, expected)
        restore(store, tmp_path / "backup")
        async with serving(5):
            with pytest.raises(Refused, match=cause):
                await take(following, 1)


def test_neither_a_backup_nor_a_restart_after_its_restore_changes_the_id(tmp_path):
    before = log_id_of(tmp_path / "store")
    back_up(tmp_path / "store", tmp_path / "backup")
    assert log_id_of(tmp_path / "store") == before

    assert log_id_of(tmp_path / "backup") == log_id_of(tmp_path / "backup")


def test_a_restored_postgresql_dump_has_another_id(postgres):
    url = postgres.new_database()
    before = log_id_of(url)
    assert log_id_of(url) == before

    postgres.dump_and_restore(url)

    assert log_id_of(url) != before


async def test_a_page_of_events_reads_the_store_once(log, http, monkeypatch):
    await log.append("s1", "test", [note("x")] * 2)
    monkeypatch.setattr(log, "page", AsyncMock(wraps=log.page))

    assert len((await http.get("/api/v1/events?after=1")).json()["events"]) == 1
    assert log.page.await_count == 1
