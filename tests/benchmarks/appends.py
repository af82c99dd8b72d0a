"""Durable appends through a real host: `python -m tests.benchmarks.appends`.

Each writer has a session of its own, and waits for one append's fsync before it sends the next. An append is one event
of a coder's step. The last round has a JetStream stream, as a home with a consumer has, and stops when that has them
all.
"""

import asyncio
import sqlite3
import time
from contextlib import closing

from tests.benchmarks.machine import host_of, step, throwaway_world
from tests.benchmarks.table import print_table
from wakeline.contracts.audit import Query

WRITERS = 64
STEPS = 100


async def through_the_host(host, name, writers, events, *, streamed=False):
    """Appends a second, and the host's CPU seconds for each."""

    async def write(session_id):
        for event in events:
            await host.log.append(session_id, "coder", [event])

    began, spent = time.perf_counter(), host.cpu_seconds()
    await asyncio.gather(*(write(f"{name}-{number}") for number in range(writers)))
    if streamed:
        await host.until_relayed()
    count = writers * len(events)
    return count / (time.perf_counter() - began), (host.cpu_seconds() - spent) / count


def bare_sqlite(path, events):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (body TEXT)")
        began = time.perf_counter()
        for event in events:
            database.execute("INSERT INTO events VALUES (?)", (event.model_dump_json(),))
        return len(events) / (time.perf_counter() - began)


async def measure(world):
    events = [event for number in range(STEPS) for event in step(number)]
    count = Query(sql="SELECT count(*) FROM events")
    async with host_of(world.home) as host:
        await host.client.query(count)
        alone, _ = await through_the_host(host, "alone", 1, events * 2)
        together, cpu = await through_the_host(host, "together", WRITERS, events)
        await host.until_relayed()
        await host.client.query(count)
        streamed, _ = await through_the_host(host, "streamed", WRITERS, events, streamed=True)
        assert (await host.client.query(count)).rows == [[(2 * WRITERS + 2) * len(events)]]
    bare = f"{bare_sqlite(world.folder / 'bare.sqlite', events * 10):,.0f}/s in bare SQLite, with an fsync each"
    return [
        (f"Durable appends, {WRITERS} writers", f"{together:,.0f}/s", bare, "At least 3,000/s"),
        ("The same, CPU of the host and NATS", f"{cpu * 1000:.2f} ms an append", "", ""),
        ("The same, until JetStream has them", f"{streamed:,.0f}/s", "", ""),
        ("Durable appends, one writer", f"{alone:,.0f}/s", bare, ""),
    ]


def main():
    with throwaway_world() as world:
        print_table(asyncio.run(measure(world)))


if __name__ == "__main__":
    main()
