"""A NATS as `wakeline nats-config` writes it: three servers on loopback, with TLS and a user for each service."""

import asyncio
import subprocess
from contextlib import AsyncExitStack, aclosing, suppress

import nats
import pytest

from tests.gateway.story import live
from tests.support.nats import run_nats_here
from tests.support.ports import free_port
from tests.support.stores import client_of, note, store_on, take
from tests.support.waiting import eventually
from wakeline.contracts.base import Refused, Unavailable, digest_of
from wakeline.contracts.envelope import JETSTREAM, PREVIOUS_HEADER, Envelope, delivered_subject, event_subject
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.live import LiveFrame, live_subject
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import Hosting, IsHosting
from wakeline.event_store import bus, client
from wakeline.event_store.bases import find_names, give_names, put_missing
from wakeline.event_store.bus import Bus
from wakeline.event_store.bus_options import BusOptions
from wakeline.event_store.service import StoreMetrics
from wakeline.launcher.hosting.nats_setup import write_nats_config


class Cluster:
    def __init__(self, folder, run=run_nats_here):
        self._run = run
        self.folder = folder
        self.processes = {}
        self.cert, self.key = folder / "cert.pem", folder / "key.pem"

    async def configure(self, size):
        options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", self.cert, "-keyout", self.key]
        subprocess.run(["openssl", "req", *options.split(), *files], check=True, capture_output=True)
        servers = [f"127.0.0.1:{free_port()}:{free_port()}" for _ in range(size)]
        tls = {"cert": self.cert, "key": self.key, "ca": self.cert, "verify_clients": True}
        write_nats_config(self.folder, servers, listen=None, **tls)

    def start(self):
        for config in self.folder.glob("*.conf"):
            options = ["-c", config, "-sd", config.with_suffix(""), "-l", f"{config}.log"]
            self.processes[config.stem.replace("nats", "wakeline")] = self._run(*options)

    def options(self, user, **changes):
        name, _, url = (self.folder / f"{user}.env").read_text().partition("=")
        tls = {"WAKELINE_NATS_CA": self.cert, "WAKELINE_NATS_CERT": self.cert, "WAKELINE_NATS_KEY": self.key}
        return BusOptions.from_environment({name: url, **tls, **changes})


@pytest.fixture
def cluster(tmp_path, run_nats):
    cluster = Cluster(tmp_path, run_nats)
    yield cluster
    for process in cluster.processes.values():
        process.kill()
        process.wait()


async def test_a_follower_misses_nothing_when_the_streams_leader_is_killed(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(bus, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(client, "QUIET_SECONDS", None)  # Only the bus can move the follower on.
    await cluster.configure(3)
    lags = []
    metrics = StoreMetrics(relay_lag=lags.append)
    asyncio.get_running_loop().call_soon(cluster.start)  # After the store has begun to wait for it.
    async with (
        store_on(cluster.options("event_store"), tmp_path / "store", wait=True, metrics=metrics) as stores,
        client_of(cluster.options("coder")) as log,
        aclosing(log.follow(session_id="a")) as following,
    ):
        followed = []

        async def follow():
            async for envelope in following:
                followed.append(envelope.seq)

        async def append_until(condition):
            while not condition():
                await log.append("a", "test", [note("x")])
                await asyncio.sleep(0.05)

        async def stream():
            with suppress(nats.errors.Error, TimeoutError):
                return await stores.jetstream.stream_info(JETSTREAM)

        follower = asyncio.create_task(follow())
        await append_until(lambda: len(followed) >= 10)
        before = await eventually(stream)
        assert before.config.num_replicas == 3

        cluster.processes[before.cluster.leader].kill()
        await append_until(lambda: len(followed) >= before.state.last_seq + 20 and lags[-1] <= 1)

        head = await log.head()
        await eventually(lambda: len(followed) >= head and lags[-1] == 0)
        follower.cancel()
        await asyncio.wait([follower])
        assert followed == list(range(1, head + 1))
        after = await eventually(stream)
        assert (after.state.messages, after.created) == (head, before.created)
        assert after.cluster.leader != before.cluster.leader


async def test_only_the_store_can_publish_stored_events(cluster, tmp_path):
    await cluster.configure(1)
    cluster.start()
    refusals = []

    async def note_refusal(error):
        refusals.append(str(error))

    async def hosting(_):
        return Hosting(hosting=True)

    async with AsyncExitStack() as stack:
        stores = await stack.enter_async_context(store_on(cluster.options("event_store"), tmp_path / "store"))
        log = await stack.enter_async_context(client_of(cluster.options("gateway")))
        following = await stack.enter_async_context(aclosing(log.follow(session_id="a")))
        hints, frames = [], []
        await stack.enter_async_context(log.bus.subscribe(live_subject(), LiveFrame, frames.append))
        await stack.enter_async_context(log.bus.subscribe(event_subject(), Envelope, hints.append))
        await stack.enter_async_context(log.bus.serve(IsHosting, hosting, worker="w"))
        await log.append("a", "test", [note("real")])
        (real,) = await take(following, 1)
        options = cluster.options("coder")
        coder = await stack.enter_async_context(
            await nats.connect(list(options.servers), tls=options.tls, error_cb=note_refusal)
        )
        forged = real.model_copy(update={"seq": 2, "data": {"text": "forged", "by": "x"}}).model_dump_json().encode()
        subject = event_subject("a", "_", real.type)

        for target in (subject, delivered_subject(subject), f"$JS.API.CONSUMER.CREATE.{JETSTREAM}", Purge.SUBJECT):
            await coder.publish(target, forged, headers={PREVIOUS_HEADER: "1"})
        for private in (ReadEvents.SUBJECT, "_INBOX.gateway.>"):
            await coder.subscribe(private)
        for target in (subject, delivered_subject(subject)):
            await coder.publish(ReadEvents.SUBJECT, b"{}", reply=target)
        await eventually(lambda: len(refusals) >= 6)
        assert len(refusals) == 6 and all("permissions violation" in refusal for refusal in refusals)

        async with client_of(options) as coders:
            assert (await coders.bus.ask(IsHosting(worker="w", session_id="a"))).hosting
            await coders.bus.publish(live_subject("s1"), live("Passed on, and not stored"))
            await eventually(lambda: frames)
            await coders.append("a", "test", [note("also real")])
            await put_missing(coders, {digest_of(each): each for each in (b"a", b"b")})
            await give_names(coders, {"a": digest_of(b"a")})
            assert await find_names(coders, ["a"]) == {"a": digest_of(b"a")}
        assert (await take(following, 1))[0].event == note("also real")
        await eventually(lambda: len(hints) >= 2)
        assert [hint.data["text"] for hint in hints] == ["real", "also real"]
        assert (await stores.jetstream.stream_info(JETSTREAM)).state.messages == 2
        assert (await log.ask(Verify())).events == 2


async def test_a_connection_that_fails_names_its_cause_and_no_password(cluster, monkeypatch):
    await cluster.configure(1)
    cluster.start()
    async with client_of(options := cluster.options("cli")):
        monkeypatch.setattr(bus, "CONNECT_SECONDS", 1)
    wrong_password = cluster.options("cli", WAKELINE_NATS_URL=options.servers[0].replace("cli:", "cli:hunter2"))
    untrusted = cluster.options("cli", WAKELINE_NATS_CA="")

    for bad, words in ((wrong_password, "Authorization Violation"), (untrusted, "certificate verify failed")):
        with pytest.raises(Unavailable, match=words) as unavailable:
            async with Bus.connect(bad):
                pass
        assert "cli:" not in str(unavailable.value)


@pytest.mark.parametrize(
    ("environ", "words"),
    [
        ({"WAKELINE_NATS_URL": ""}, "is not set"),
        ({"WAKELINE_NATS_URL": "nats://me:hunter2/x@127.0.0.1"}, "must look like"),
        ({"WAKELINE_NATS_URL": "http://127.0.0.1"}, "must look like"),
        ({"WAKELINE_NATS_CA": "/no/such.pem"}, "WAKELINE_NATS_CA is not a readable"),
        ({"WAKELINE_NATS_KEY": "key.pem"}, "must name its certificate"),
        ({"WAKELINE_NATS_REPLICAS": "many"}, "from 1 to 5"),
    ],
)
def test_bad_settings_are_named(environ, words):
    with pytest.raises(Refused, match=words) as refused:
        BusOptions.from_environment({"WAKELINE_NATS_URL": "nats://127.0.0.1", **environ})

    assert "hunter2" not in refused.value.detail
