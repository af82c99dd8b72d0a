import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.gateway.story import started
from tests.support.forking import WAKELINE
from tests.support.postgres import PASSWORD
from tests.support.waiting import eventually, until
from wakeline.cli.connection import connect
from wakeline.contracts.base import Refused
from wakeline.launcher.hosting.address import Address, is_listening
from wakeline.launcher.this_machine import open_log


def hosting(home, name=""):
    """The live processes that name this home: its host, its nats-server, and that server's watcher."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(home.path) in " ".join(process.cmdline()) and name in process.name():
                found.append(process)
    return found


def host_of(home):
    return psutil.Process(int((home.host / "pid").read_text()))


@pytest.fixture(autouse=True)
def nothing_is_left_behind(home):
    yield
    until(lambda: not hosting(home))


async def test_commands_that_start_at_once_share_one_private_host(home):
    commands = [subprocess.Popen([*WAKELINE, "sessions"]) for _ in range(2)]
    async with connect() as first, connect() as second:
        assert [await asyncio.to_thread(command.wait) for command in commands] == [0, 0]

        assert first.address == second.address
        assert len(hosting(home, "nats-server")) == len(hosting(home, "python")) == 1
        command_lines = " ".join(word for process in hosting(home) for word in process.cmdline())
        assert first.address.nats_password not in command_lines and first.address.token not in command_lines
        assert home.path.stat().st_mode & 0o777 == 0o700
        assert {file.stat().st_mode & 0o777 for file in home.host.iterdir()} == {0o600}
        reader, writer = await asyncio.open_connection("127.0.0.1", first.address.nats_port)
        assert json.loads((await reader.readline()).removeprefix(b"INFO"))["auth_required"]
        writer.close()


@pytest.mark.parametrize("host_too", [False, True])
async def test_kill_9_leaves_no_process(home, host_too):
    with subprocess.Popen([*WAKELINE, "events", "--follow"]) as command:
        address = await eventually(lambda: Address.read(home))
        await eventually(lambda: is_listening(address.gateway_port))
        assert hosting(home, "nats-server")

        command.kill()
        if host_too:
            host_of(home).kill()

    await eventually(lambda: not hosting(home))


async def test_connections_come_back_after_nats_or_the_host_dies_or_the_cache_is_deleted(home):
    accidents = (
        lambda: hosting(home, "nats-server")[0].kill(),
        lambda: host_of(home).kill(),
        lambda: shutil.rmtree(home.cache, ignore_errors=True),
    )
    async with connect() as connection, open_log(connection.host, connection.secrets) as log:
        feed = connection.client.follow()
        for number, accident in enumerate(accidents, 1):
            (server,) = hosting(home, "nats-server")
            accident()
            await eventually(lambda old=server: old not in hosting(home))

            await log.append(f"s{number}", "test", [started()])

            assert (await anext(feed)).seq == number
            assert len(hosting(home, "python")) == 1
        await feed.aclose()
        async with connect() as newcomer:
            assert newcomer.address == connection.address
            assert len(await newcomer.client.sessions(limit=9)) == 3


async def test_a_newcomer_is_served_while_the_last_host_leaves_and_gets_new_credentials(home):
    async with connect() as first:
        pass
    await eventually(lambda: Address.read(home) is None)

    async with connect() as second:
        assert await second.client.sessions(limit=1) == []
        assert second.address.token != first.address.token


async def test_a_host_that_cannot_start_gives_its_cause(home):
    home.store.mkdir()
    (home.store / "events.sqlite").write_text("not a database, though it is long enough to have a header" * 9)

    with pytest.raises(Refused, match="not a database"):
        async with connect():
            pass


async def test_a_second_home_starts_no_second_store_on_a_shared_nats(home, nats_server, monkeypatch):
    monkeypatch.setenv("WAKELINE_NATS_URL", nats_server.url)
    async with connect() as first:
        assert not hosting(home, "nats-server")
        monkeypatch.setenv("WAKELINE_HOME", str(home.path / "second"))

        with pytest.raises(Refused, match="already carries the store of"):
            async with connect():
                pass

        assert not (home.path / "second/store/events.sqlite").exists()
        assert await first.client.sessions(limit=1) == []


async def test_a_home_moves_to_postgresql_and_never_has_two_stores(home, postgres, monkeypatch):
    async with connect() as connection, open_log(connection.host, connection.secrets) as log:
        await log.append("s", "test", [started()])
        monkeypatch.setenv("WAKELINE_STORE_URL", postgres.new_database())
        with pytest.raises(Refused, match="with a different WAKELINE_STORE_URL"):
            async with connect():
                pass

    subprocess.run([*WAKELINE, "move-store"], check=True)

    (home.store / "events.sqlite").unlink()
    async with connect() as connection:
        assert [session.session_id for session in await connection.client.sessions(limit=9)] == ["s"]
        assert connection.secrets.mask(PASSWORD) == "[secret]"


async def test_an_older_host_is_refused_while_it_is_in_use_and_replaced_once_it_is_idle(home):
    async with connect() as older:
        (home.host / Address.NAME).write_text(older.address.model_dump_json(exclude={"host_version"}))
        with pytest.raises(Refused, match="with an older Wakeline"):
            async with connect():
                pass

    async with connect() as newer:
        assert newer.address.token != older.address.token


def test_neither_help_nor_the_host_nor_a_client_of_a_gateway_loads_what_it_does_not_need():
    needless = {
        "cli": {"pydantic"},
        "launcher.hosting.hosted": {"litellm", "psycopg", "PIL", "aiohttp"},
        "cli.actions.head_start": {"httpx", "rich", "websockets", "wakeline.contracts.envelope", "wakeline.services"},
        "cli.actions.run": {"faststream", "numpy", "PIL", "pygments", "click", "wakeline.services"},
        "launcher.worker": {"litellm", "aiohttp", "markdown_it", "qdrant_client", "duckdb"},
    }
    for module, heavy in needless.items():
        check = (
            f"import sys, wakeline.launcher.process as process; process.tune_process(); import wakeline.{module}\n"
            f"sys.exit(' '.join({heavy!r} & sys.modules.keys()) or 0)"
        )
        assert subprocess.run([sys.executable, "-I", "-c", check], check=False).returncode == 0
