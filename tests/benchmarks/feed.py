"""From commit to WebSocket, through a real host: `python -m tests.benchmarks.feed`.

Agents append a step at a time, at random moments, and every client follows the whole log. A delay runs from an event's
`time`, which is when its transaction began, to when a client has its frame. So it includes the fsync.
"""

import asyncio
import json
import random
import time
from contextlib import AsyncExitStack
from datetime import datetime
from statistics import median, quantiles

from websockets.asyncio.client import connect

from tests.benchmarks.machine import host_of, step, throwaway_world
from tests.benchmarks.table import print_table
from wakeline.contracts.gateway import API, FEED

CLIENTS = 200
AGENTS = 10
STEPS = 12
"""For each agent, in as many seconds."""
RATE = AGENTS * len(step(0))


async def work(log, session_id):
    began, chance = time.monotonic(), random.Random(session_id)
    for number in range(STEPS):
        await asyncio.sleep(began + number + chance.random() - time.monotonic())
        requested, replied, used, *results = step(number)
        for events in ([requested], [replied, used], results):
            await log.append(session_id, "coder", events)


async def listen(socket):
    return [(await socket.recv(), time.time()) for _ in range(RATE * STEPS)]


async def delays(host, clients):
    """In milliseconds, for each event at each client. Also the host's CPU seconds for each frame."""
    head = await host.log.head()
    url = f"{host.address.gateway_url.replace('http', 'ws', 1)}{API}{FEED}?after={head}"
    options = {"additional_headers": {"Authorization": f"Bearer {host.address.token}"}, "proxy": None}
    async with AsyncExitStack() as stack:
        sockets = [await stack.enter_async_context(connect(url, **options)) for _ in range(clients)]
        spent = host.cpu_seconds()
        working = asyncio.gather(*(work(host.log, f"for-{clients}-{number}") for number in range(AGENTS)))
        heard, _ = await asyncio.gather(asyncio.gather(*map(listen, sockets)), working)
        spent = host.cpu_seconds() - spent
    found = []
    for frames in heard:
        for seq, (frame, arrived) in enumerate(frames, head + 1):
            envelope = json.loads(frame)
            assert envelope["seq"] == seq
            found.append(1000 * (arrived - datetime.fromisoformat(envelope["time"]).timestamp()))
    return found, spent / len(found)


async def measure(world):
    async with host_of(world.home) as host:
        one, _ = await delays(host, 1)
        many, cpu = await delays(host, CLIENTS)
    name = f"Commit to WebSocket, {CLIENTS} clients, {RATE} events/s, 95th percentile"
    return [
        (name, f"{quantiles(many, n=20)[-1]:.0f} ms", f"{quantiles(one, n=20)[-1]:.0f} ms for one", "Under 100 ms"),
        ("The same, median", f"{median(many):.0f} ms", f"{median(one):.0f} ms for one", ""),
        ("The same, CPU of the host and NATS", f"{cpu * 1000:.3f} ms a frame", "", ""),
    ]


def main():
    with throwaway_world() as world:
        print_table(asyncio.run(measure(world)))


if __name__ == "__main__":
    main()
