"""Reading a short and a long session through a real host's gateway, while its coder takes steps."""

import asyncio
import time
from statistics import fmean, median

import httpx

from tests.benchmarks.machine import host_of, step, throwaway_world
from tests.benchmarks.table import print_table
from tests.gateway.story import created, hosted, started

SIZES = (150, 15_000)
READS = 20
ROUTES = {
    "`GET /sessions/ID`": "/api/v1/sessions/{}",
    "`GET /tasks`": "/api/v1/tasks?session_id={}",
    "A session's page": "/sessions/{}",
}


async def fill(host, session_id, size):
    await host.log.append(session_id, "test", [started(), created("T1")])
    events = [event for number in range(size // 5) for event in step(number)]
    for start in range(0, len(events), 25):
        await host.log.append(session_id, "test", events[start : start + 25])


async def read(host, http, session_id, path):
    """Seconds, on the clock and of the host's CPU, for a read that has a new step to take in."""
    await host.log.append(session_id, "test", step(0))
    cpu, began = sum(host.process.cpu_times()[:2]), time.perf_counter()
    (await http.get(path.format(session_id))).raise_for_status()
    return time.perf_counter() - began, sum(host.process.cpu_times()[:2]) - cpu


async def measure(home):
    rows = []
    async with host_of(home) as host, hosted(host.log):
        headers = {"Authorization": f"Bearer {host.address.token}"}
        async with httpx.AsyncClient(
            base_url=host.address.gateway_url, headers=headers, timeout=60, trust_env=False
        ) as http:
            await fill(host, "warm", 5)
            for path in ROUTES.values():
                await read(host, http, "warm", path)
            for size in SIZES:
                await fill(host, f"s{size}", size)
                for name, path in ROUTES.items():
                    first, *later = [await read(host, http, f"s{size}", path) for _ in range(READS + 1)]
                    seconds = first[0], median(wall for wall, _ in later), first[1], fmean(cpu for _, cpu in later)
                    rows.append((name, f"{size:,}", *(f"{each * 1000:,.0f} ms" for each in seconds)))
    return rows


def main():
    with throwaway_world() as world:
        print_table(
            asyncio.run(measure(world.home)), ("Read", "Events", "First", "Later, median", "CPU, first", "CPU, later")
        )


if __name__ == "__main__":
    main()
