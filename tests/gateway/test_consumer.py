"""The example consumer, and the limits of its credentials, against the private NATS of a home made for the test."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import nats
import pytest
from nats.js.api import ConsumerConfig

from tests.support.forking import fork_hosts
from tests.support.stores import note
from tests.support.waiting import eventually
from wakeline.cli.actions import erasing
from wakeline.cli.actions.setup import consumer
from wakeline.cli.connection import connect
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import TaskCompleted
from wakeline.contracts.envelope import JETSTREAM, event_subject
from wakeline.contracts.store import Append, ReadEvents
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.nats_server import API_PREFIX
from wakeline.launcher.this_machine import open_log

EXAMPLE = Path(__file__).parents[2] / "examples/consumer.py"


@pytest.fixture
async def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKELINE_HOME", str(tmp_path / "home"))
    fork_hosts(monkeypatch)
    home = Home.from_environment()
    yield home
    await host_gone(home)


def host_gone(home):
    return eventually(lambda: not (home.host / "pid").exists())


async def register(capsys):
    await consumer("mine", delete=False)
    return dict(word.split("=", 1) for word in capsys.readouterr().out.split()[1:])


async def complete(log, task_id):
    await log.append("s1", "test", [TaskCompleted(task_id=task_id, tree="0" * 40, commit_message=None)])


async def relayed(log):
    return (await log.bus.jetstream.stream_info(JETSTREAM)).state.messages


async def test_the_example_misses_and_repeats_nothing_across_stops_restarts_and_a_refill(home, tmp_path, capsys):
    output = tmp_path / "finished.jsonl"
    output.touch()

    async def written(*tasks):
        await eventually(lambda: output.read_text().count("\n") >= len(tasks))
        assert [json.loads(line)["task"] for line in output.read_text().splitlines()] == list(tasks)

    with ExitStack() as stack:

        def start():
            process = stack.enter_context(subprocess.Popen([sys.executable, EXAMPLE, output], env=variables))
            stack.callback(process.kill)
            return process

        async with connect() as connection, open_log(connection.host, connection.secrets) as log:
            await complete(log, "before")
            assert await log.bus.jetstream.streams_info() == []
            variables = await register(capsys)
            server, user, password = (variables[f"WAKELINE_CONSUMER_{part}"] for part in ("SERVER", "USER", "PASSWORD"))
            assert "@" not in server
            await (await nats.connect(server, user=user, password=password)).close()
            first = start()
            await written("before")
            first.kill()
            await complete(log, "missed")
            start()
            await written("before", "missed")

        await host_gone(home)
        async with connect() as connection, open_log(connection.host, connection.secrets) as log:
            await complete(log, "restarted")
            await written("before", "missed", "restarted")

        await host_gone(home)
        shutil.rmtree(home.cache / "jetstream")
        async with connect() as connection, open_log(connection.host, connection.secrets) as log:
            await complete(log, "refilled")
            assert await register(capsys) == variables
            await written("before", "missed", "restarted", "refilled")


async def test_a_purge_reaches_a_stream_that_nats_cannot_read_and_keeps_a_consumer(home, capsys, monkeypatch):
    async def purge(secret):
        def copies():
            return [each for each in home.cache.rglob("*.blk") if secret.encode() in each.read_bytes()]

        await eventually(copies)
        monkeypatch.setattr(erasing, "_read_secret", lambda: secret)
        await erasing.purge("", as_json=True)
        assert not copies()

    async with connect() as connection, open_log(connection.host, connection.secrets) as log:
        await log.append("s1", "test", [note("first-secret"), note("second-secret")])
        await register(capsys)
        await eventually(lambda: relayed(log))
    await host_gone(home)
    next(home.cache.rglob(f"streams/{JETSTREAM}/meta.inf")).write_text("damaged")

    async with connect() as connection, open_log(connection.host, connection.secrets) as log:
        await purge("first-secret")
        await consumer("mine", delete=False)
        await purge("second-secret")
        assert any(home.cache.rglob("obs/mine"))
        assert b"[purged]" in (await log.bus.jetstream.get_msg(JETSTREAM, 1)).data


async def test_the_credentials_can_do_nothing_but_read_events(home, capsys):
    refusals, overheard, reached = [], [], []

    async def collect(into, item):
        into.append(item)

    async with connect() as connection, open_log(connection.host, connection.secrets) as log:
        await complete(log, "T1")
        await register(capsys)
        await log.bus.jetstream.delete_stream(JETSTREAM)  # A stream that was just lost is no reason to refuse.
        url = (await register(capsys))["WAKELINE_CONSUMER_URL"]
        await eventually(lambda: relayed(log))
        async with (
            await nats.connect(connection.address.nats_url) as ours,
            await nats.connect(url, error_cb=partial(collect, refusals)) as reader,
        ):
            await ours.subscribe("wakeline.>", cb=partial(collect, reached))
            await ours.flush()
            await reader.subscribe("_INBOX.>", cb=partial(collect, overheard))
            await reader.subscribe("wakeline.store.>")
            push = {"stream_name": JETSTREAM, "config": ConsumerConfig(deliver_subject=Append.SUBJECT).as_dict()}
            requests = ("STREAM.DELETE", "STREAM.PURGE", "STREAM.MSG.DELETE", "STREAM.UPDATE", "CONSUMER.CREATE")
            forbidden = [event_subject("s1", "w1", "FAKE"), Append.SUBJECT, "wakeline.worker.w1.open", "_INBOX.other"]
            forbidden += [f"{api}.{request}.{JETSTREAM}" for api in ("$JS.API", API_PREFIX) for request in requests]
            for subject in forbidden:
                await reader.publish(subject, json.dumps(push).encode())
            await eventually(lambda: len(refusals) == len(forbidden) + 1)
            assert all("permissions violation" in str(refusal) for refusal in refusals)

            # The server answers these itself, on whatever subject the reader names.
            for request in ("INFO", "MSG.NEXT"):
                await reader.publish(f"{API_PREFIX}.CONSUMER.{request}.{JETSTREAM}.mine", reply=forbidden[0])
            assert await log.head() == 1
            info = await reader.request(f"{API_PREFIX}.CONSUMER.INFO.{JETSTREAM}.mine", timeout=30)
            await eventually(lambda: overheard and reached)

        assert [message.data for message in overheard] == [info.data]
        assert {message.subject for message in reached} == {ReadEvents.SUBJECT}
        assert await relayed(log) == 1
        await consumer("mine", delete=True)
        with pytest.raises(Refused, match="there is no consumer mine"):
            await consumer("mine", delete=True)
