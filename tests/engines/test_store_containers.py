import asyncio
from contextlib import aclosing

import pytest
from testcontainers.core.container import DockerContainer

from tests.engines.daemons import free_port
from tests.support.stores import client_of, note, store_on, take
from tests.support.waiting import eventually
from wakeline.contracts.envelope import JETSTREAM
from wakeline.contracts.integrity import Verify


@pytest.fixture
def nats_url(nats_image):
    port = free_port()
    command = ["/usr/sbin/nats-server", "--addr", "127.0.0.1", "--port", str(port), "--jetstream"]
    with DockerContainer(nats_image, command=command, network_mode="host"):
        yield f"nats://127.0.0.1:{port}"


@pytest.fixture
def database_url(postgres_image):
    port = free_port()
    variables = {"POSTGRES_USER": "user", "POSTGRES_PASSWORD": "word", "POSTGRES_DB": "log", "PGPORT": str(port)}
    with DockerContainer(postgres_image, env=variables, network_mode="host"):
        yield f"postgresql://user:word@127.0.0.1:{port}/log"


async def test_two_stores_keep_one_log_on_nats_and_postgresql_in_containers(nats_url, database_url):
    async with (
        store_on(nats_url, database_url, wait=True) as bus,
        store_on(nats_url, database_url, wait=True),
        client_of(nats_url) as log,
        aclosing(log.follow()) as following,
    ):
        await asyncio.gather(*(log.append("a", "test", [note(str(number))]) for number in range(50)))
        followed = await take(following, 50)
        content = bytes(range(256)) * 5000

        async def is_relayed():
            return (await bus.jetstream.stream_info(JETSTREAM)).state.messages == 50

        assert [envelope.seq for envelope in followed] == list(range(1, 51))
        assert {envelope.data["text"] for envelope in followed} == set(map(str, range(50)))
        assert await log.get(await log.put(content)) == content
        verified = await log.ask(Verify())
        assert (verified.events, verified.fault) == (50, None)
        await eventually(is_relayed)
