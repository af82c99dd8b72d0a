"""A home with a million events: `python -m tests.benchmarks.million [EVENTS]`.

Commands start cold, with no host running, and take turns between the two homes. Each figure of a command or a query is
a median. It needs 3 GB of disk, and some minutes to fill the home. With `$PREPARED`, that is kept for the next run,
which then leaves out the figures of filling it.
"""

import asyncio
import os
import re
import shutil
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import httpx

from tests.benchmarks.machine import host_of, outlast_host, throwaway_world
from tests.benchmarks.projects import prepared_folder
from tests.benchmarks.recording import multiply, record
from tests.benchmarks.table import print_table
from tests.support.crew import SILENT
from tests.support.world import wait_for
from wakeline.contracts.audit import Query
from wakeline.event_store.integrity import verify
from wakeline.event_store.sqlite import SqliteDatabase
from wakeline.launcher.home import Home

AUDIT = Path(__file__).parents[2] / "docs" / "audit.md"
PAGES = ("/", "/sandboxes", "/board", "/agents", "/health", "/timeline", "/replay", "/memory")
MILLION = 1_000_000
SMALL = "with two sessions"


async def seconds(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def verified(store):
    with closing(SqliteDatabase(store)) as database, database.transaction(commit=False) as log:
        assert verify(log, None).fault is None


async def views(host):
    spent = host.cpu_seconds()
    rebuilt = await host.client.rebuild()
    spent = host.cpu_seconds() - spent
    return [
        ("Views rebuilt", f"{rebuilt.events / rebuilt.seconds:,.0f} events/s", "", "20,000 events/s"),
        ("The same, CPU of the host, NATS and DuckDB", f"{spent / rebuilt.events * 1e6:.0f} µs an event", "", ""),
    ]


async def queries(host):
    """In milliseconds, through the REST API."""
    documented = re.findall(r"```sql\n(.*?)```", AUDIT.read_text(), re.DOTALL)
    await host.client.query(Query(sql="SELECT 1"))
    return [1000 * median([await seconds(host.client.query(Query(sql=sql))) for _ in range(3)]) for sql in documented]


async def pages(host):
    """The seconds of the first page that a host serves, and of the slowest one after it."""
    signed = {"Authorization": f"Bearer {host.address.token}"}
    async with httpx.AsyncClient(
        base_url=host.address.gateway_url, headers=signed, timeout=None, trust_env=False
    ) as web:
        replies = [(await web.get(path)).raise_for_status() for path in (PAGES[0], *PAGES)]
    first, *later = (reply.elapsed.total_seconds() for reply in replies)
    return first, max(later)


async def filled(home):
    checked = await seconds(asyncio.to_thread(verified, home / "store"))
    async with host_of(home) as host:
        return [("`verify` passes", f"{checked:.0f} s", "", ""), *await views(host)]


async def hosted(large, small):
    async with host_of(small) as host:
        (first_of_few, later_of_few), few = await pages(host), await queries(host)
    shutil.rmtree(Home(large).checkpoints, ignore_errors=True)
    async with host_of(large) as host:
        afresh = max(await pages(host))
    outlast_host(large)
    async with host_of(large) as host:
        (first, later), many = await pages(host), await queries(host)
        events = await host.log.head()
    spans = [f"{min(times):.0f} to {max(times):.0f} ms" for times in (many, few)]
    return [
        ("Stored", f"{events:,} events", "", ""),
        (f"The {len(many)} documented queries", spans[0], f"{spans[1]} {SMALL}", "Under 300 ms"),
        ("A host's first dashboard page", f"{first:.2f} s", f"{first_of_few:.2f} s {SMALL}", "Under 1 s"),
        (f"The slowest of {len(PAGES)} pages after that", f"{later:.2f} s", f"{later_of_few:.2f} s {SMALL}", ""),
        ("The slowest page once, with no checkpoints", f"{afresh:.2f} s", "", ""),
    ]


def command(world, *arguments, home):
    began = time.perf_counter()
    result = wait_for(world.spawn(*arguments, env=os.environ | {"WAKELINE_HOME": str(home)}))
    assert result.code == 0, result.stderr
    return time.perf_counter() - began


def first_request(world, repo, home):
    """The model refuses it, which stops the session."""
    asked = []
    world.script(lambda _: asked.append(time.perf_counter()) or SILENT)
    began = time.perf_counter()
    arguments = ("run", "Round the refunds", "--repo", repo, "--yes")
    result = wait_for(world.spawn(*arguments, env=os.environ | {"WAKELINE_HOME": str(home)}))
    assert asked, result.stderr
    return asked[0] - began


def compare(name, start, homes, other, *, turns, target=""):
    times = {home: [] for home in homes}
    for home in homes * turns:
        outlast_host(home)
        times[home].append(start(home=home))
    large, baseline = map(median, times.values())
    return name, f"{large:.2f} s, {large / baseline:.2f}x", f"{baseline:.2f} s {other}", target


def commands(world, folder, empty):
    large, small, session = folder / "home", folder / "small", (folder / "session").read_text()
    to_empty = partial(compare, homes=(large, empty), other="when empty", target="Within 1.1x")
    to_small = partial(compare, homes=(large, small), other=SMALL, turns=1)
    return [
        to_empty("`wakeline sessions`", partial(command, world, "sessions"), turns=3),
        to_empty(
            "`wakeline run`, to its first model request", partial(first_request, world, folder / "project"), turns=5
        ),
        to_small("`wakeline status SESSION`", partial(command, world, "status", session)),
        to_small("`wakeline events SESSION`", partial(command, world, "events", session)),
    ]


def disk(home):
    folders = {"the store": "store", "the views": "cache/views", "checkpoints": "cache/checkpoints"}
    for name, folder in folders.items():
        size = sum(path.stat().st_size for path in (home / folder).rglob("*") if path.is_file())
        yield f"Disk: {name}", f"{size / 1e6:,.0f} MB", "", ""


def fill(world, folder, size):
    """The recorded sessions name the repository by its path, so it stays where it is."""
    shutil.rmtree(folder, ignore_errors=True)
    world.repo = folder / "project"
    session = record(world)
    outlast_host(world.home)
    for name in ("home", "small"):
        shutil.copytree(world.home, folder / name, ignore=shutil.ignore_patterns("cache"))
    multiply(folder / "home" / "store", size)
    rows = asyncio.run(filled(folder / "home"))
    outlast_host(folder / "home")
    (folder / "session").write_text(session)
    return rows


def main(size=MILLION):
    folder = prepared_folder() / ("million" if size == MILLION else f"events-{size}")
    with throwaway_world() as world:
        filling = [] if (folder / "session").exists() else fill(world, folder, size)
        large, small = folder / "home", folder / "small"
        empty = shutil.copytree(small, world.folder / "empty", ignore=shutil.ignore_patterns("store", "cache"))
        try:
            rows = [*asyncio.run(hosted(large, small)), *commands(world, folder, empty)]
        finally:
            for home in (small, empty, large):
                outlast_host(home)
        print_table([*rows, *filling, *disk(large)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
