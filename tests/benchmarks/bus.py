"""What FastStream costs on each path, against bare nats-py: `python -m tests.benchmarks.bus`.

The store and its client share this process, so a figure is the CPU time of both ends, without nats-server's. The two
ways take turns, and a figure is the median of the rounds.
"""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.benchmarks.machine import step
from tests.benchmarks.table import print_table
from tests.support.nats import NatsServer
from tests.support.stores import client_of, store_on
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.store import CHUNK_BYTES, Append, GetChunk, Identify, PutChunk, ReadEvents
from wakeline.event_store import bus

ROUNDS = 5
STORE_SUBJECTS = frozenset(kind.SUBJECT for kind in (Append, GetChunk, Identify, PutChunk, ReadEvents))


async def cpu_each(work, count, *, at_once=1):
    async def repeat():
        for _ in range(count // at_once):
            await work()

    began = time.process_time()
    await asyncio.gather(*(repeat() for _ in range(at_once)))
    return (time.process_time() - began) / count


@asynccontextmanager
async def subscribed(client, deliver, *, bare):
    async def receive(message):
        deliver(Envelope.model_validate_json(message.data))

    if bare:
        subscription = await client.connection.subscribe("bench", cb=receive)
        yield
        await subscription.unsubscribe()
    else:
        async with client.subscribe("bench", Envelope, deliver):
            yield


async def broadcasts(client, envelope, *, bare):
    def publish():
        if bare:
            return client.connection.publish("bench", envelope.model_dump_json().encode())
        return client.publish("bench", envelope)

    async def deliver():
        await publish()
        await received.get()

    received = asyncio.Queue()
    async with subscribed(client, received.put_nowait, bare=bare):
        delivery = await cpu_each(deliver, 256)
    return {"Event, published and delivered": delivery, "Event, only published": await cpu_each(publish, 256)}


async def requests(log):
    events, large = step(1), os.urandom(CHUNK_BYTES)
    digest = await log.put(large)

    def append():
        return log.append(f"s{uuid.uuid4().int % 64}", "coder", events[2:3])

    return {
        "Request and reply": await cpu_each(lambda: log.ask(Identify()), 128),
        "Append, one writer": await cpu_each(append, 64),
        "Append, 64 writers": await cpu_each(append, 1024, at_once=64),
        "Page of 1,000 events": await cpu_each(lambda: log.page(ReadEvents()), 3),
        "Blob of 2 KB, stored": await cpu_each(lambda: log.put(os.urandom(2000)), 64),
        "Chunk of 512 KiB, read": await cpu_each(lambda: log.get(digest), 8),
    }


async def one_round(url, folder, *, bare):
    with patch.object(bus, "BARE_SUBJECTS", STORE_SUBJECTS if bare else frozenset()):
        async with store_on(url, folder), client_of(url) as log:
            figures = await requests(log)
            (envelope,) = (await log.page(ReadEvents(limit=1))).envelopes
            return figures | await broadcasts(log.bus, envelope, bare=bare) | {"Import": import_seconds(bare=bare)}


def import_seconds(*, bare):
    """Of an interpreter that also loads the contracts, as every process on the bus does."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    library = "nats" if bare else "faststream.nats"
    subprocess.run([sys.executable, "-I", "-c", f"import wakeline.contracts.store, {library}"], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    rounds = {True: [], False: []}
    with tempfile.TemporaryDirectory() as folder:
        server = NatsServer(Path(folder, "nats"))
        server.start()
        try:
            for bare in (True, False) * ROUNDS:
                rounds[bare].append(asyncio.run(one_round(server.url, Path(folder, "store"), bare=bare)))
        finally:
            server.kill()
    rows = [
        (name, *(f"{median(each[name] for each in rounds[bare]) * 1000:.2f} ms" for bare in (True, False)))
        for name in rounds[True][0]
    ]
    print_table(rows, ("Path", "Bare nats-py", "FastStream"))


if __name__ == "__main__":
    main()
