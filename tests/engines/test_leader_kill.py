import asyncio
import subprocess
import threading
from contextlib import suppress

import nats.errors
import pytest

from tests.engines.daemons import program
from tests.support.cluster import NAMES, TOKEN, Cluster
from tests.support.crew import Crew, bash, finish
from tests.support.ports import free_port
from tests.support.waiting import eventually, until
from wakeline.contracts.envelope import JETSTREAM
from wakeline.event_store.bus import Bus
from wakeline.event_store.bus_options import URL, BusOptions


def start_three_servers(world, cluster):
    folder, servers = world.folder / "credentials", {}
    addresses = [f"--server=127.0.0.1:{free_port()}:{free_port()}" for _ in range(3)]
    assert world.cli("nats-config", folder, *addresses).code == 0
    for number in (1, 2, 3):
        command = [program("nats-server"), "-c", folder / f"nats-{number}.conf", "-sd", folder / str(number)]
        servers[f"wakeline-{number}"] = server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        cluster.callback(cluster.enter_context(server).kill)
    return servers


async def stream_of(cluster):
    async with Bus.connect(BusOptions.from_environment({URL: cluster.nats_url("event_store")}), wait=True) as bus:

        async def stream():
            with suppress(nats.errors.Error, TimeoutError):
                return await bus.jetstream.stream_info(JETSTREAM)

        return await eventually(stream)


@pytest.mark.timeout(600)
def test_a_session_finishes_when_the_streams_leader_is_killed(world, monkeypatch):
    asked, killed = threading.Event(), threading.Event()

    def held(_):
        asked.set()
        assert killed.wait(180)
        return bash("echo after >> ledger")

    world.project({"wakeline.toml": 'test = "true"\n'})
    world.script(Crew({"T1": [bash("echo before >> ledger"), held, finish()]}))
    with Cluster(world) as cluster:
        servers = start_three_servers(world, cluster)
        members = {name: cluster.start(name) for name in NAMES}
        for member in members.values():
            until(lambda member=member: member.probe("/readyz") == (200, "ready"), 180)
        monkeypatch.setenv("WAKELINE_URL", members["gateway"].url)
        monkeypatch.setenv("WAKELINE_TOKEN", TOKEN)
        run = cluster.command("run", ["run", "Keep a ledger", "--repo", world.repo, "--yes"])

        assert asked.wait(180)
        before = asyncio.run(stream_of(cluster))
        servers[before.cluster.leader].kill()
        killed.set()

        assert run.exit_code() == 0, run.log
        final = world.cli("status", "--json").final
        assert world.git("show", f"{final['ending']['branch']}:ledger") == "before\nafter"
        assert len(world.asked("T1")) == 3
        last = world.events(final["session_id"])[-1]["seq"]
        until(lambda: asyncio.run(stream_of(cluster)).state.messages >= last)
        after = asyncio.run(stream_of(cluster))
        assert (after.config.num_replicas, after.created) == (3, before.created)
        assert after.cluster.leader != before.cluster.leader
