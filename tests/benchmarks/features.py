"""Each feature on a usual input and on ten times that: `python -m tests.benchmarks.features [WORD...]`.

A figure is one call to a host that is already running: through REST, then the dashboard, and then the command, whose
own start is included. So the first of a row also pays for whatever the host then keeps. Words choose the rows.
"""

import asyncio
import os
import sys
import time
from typing import NamedTuple

import httpx

from tests.benchmarks import feature_inputs as inputs
from tests.benchmarks.feature_inputs import EVAL, QUEUE, USUAL, Sizes
from tests.benchmarks.machine import host_of, outlast_host, throwaway_world
from tests.benchmarks.table import print_table
from tests.gateway.story import ENDED, started
from tests.support.waiting import eventually
from tests.support.webhooks import PATH, SECRET, receiving
from tests.support.world import wait_for
from wakeline.gateway.webhooks.sender import serve_webhooks
from wakeline.gateway.webhooks.settings import Webhook

SCALES = (1, 10)
SQL = "SELECT * FROM delivered_commits ORDER BY seq DESC LIMIT 20"


class Feature(NamedTuple):
    name: str
    unit: str
    rest: str | tuple[str, dict] | None = None
    """A path to get, or a path and a body to post."""
    page: str | tuple[str, dict] | None = None
    command: tuple | None = None
    home: str | None = None
    """A new one for the command, whose host then starts too."""


def features(world, ended, steps):
    name, branch = ended["session_id"], ended["branch"]
    session, repo, middle = f"sessions/{name}", ("--repo", world.repo), steps // 6
    archive, atif, sql = world.folder / "session.jsonl", world.folder / "session.json", {"sql": SQL}
    as_atif = {"sessions": [name], "format": "atif"}
    return (
        Feature("Sessions", "sessions", "sessions", "/", ("sessions",)),
        Feature("Sessions of a repository", "sessions", f"sessions?repo={world.repo}", None, ("sessions", *repo)),
        Feature("Tasks", "sessions", "tasks", "/board"),
        Feature("Sandboxes", "sessions", "sandboxes", "/sandboxes"),
        Feature("Approvals, agents", "sessions", "approvals", "/agents"),
        Feature("Health", "sessions", "health", "/health"),
        Feature("Timeline search", "sessions", None, "/timeline?search=nowhere"),
        Feature(
            "Memory search",
            "sessions",
            "memory/memories?query=sum",
            "/memory?query=sum",
            ("memory", "search", "sum", *repo),
        ),
        Feature("Rebuild the views", "sessions", ("rebuild", {})),
        Feature("Query", "sessions", ("query", sql), ("/audit/table", sql), ("query", SQL)),
        Feature("Verify", "sessions", ("verify", {})),
        Feature("Backup", "sessions", command=("backup", world.folder / "backup")),
        Feature("Status", "steps", session, f"/{session}", ("status", name)),
        Feature("Events", "steps", f"sandboxes/{name}.T1/events", f"/sandbox/{name}.T1", ("events", name)),
        Feature("Diff", "steps", f"{session}/diff", f"/{session}/diff", ("diff", name)),
        Feature("Replay", "steps", None, f"/replay/{name}", ("replay", name)),
        Feature("Replay check", "steps", f"{session}/replay-check", None, ("replay", name, "--check")),
        Feature("Blame", "steps", command=("blame", f"notes/{middle}.md:41", "--rev", branch, *repo)),
        Feature("Bisect", "steps", command=("bisect", name, "--test", f"test ! -e notes/{middle}.md")),
        Feature("Export", "steps", ("export", {"sessions": [name]}), None, ("export", name, "-o", archive)),
        Feature("Export as ATIF", "steps", ("export", as_atif), None, ("export", name, "--format=atif", "-o", atif)),
        Feature("Import an export", "steps", command=("import", archive), home="other"),
        Feature("Assess an ATIF export", "steps", command=("assess", atif)),
        Feature("Queue", "items", f"batches/{QUEUE}", None, ("queue", "list")),
        Feature("Queue report", "items", f"batches/{QUEUE}/report", "/queue", ("queue", "report")),
        Feature("Eval report", "attempts", f"evals/{EVAL}", f"/evals/{EVAL}", ("eval", EVAL)),
        Feature("Tokens", "tokens", "tokens", None, ("token", "list")),
        Feature("Check", "files", command=("check", "work", *repo)),
    )


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def request(web, prefix, wanted):
    path, body = (wanted, None) if isinstance(wanted, str) else wanted
    reply = await web.request("GET" if body is None else "POST", prefix + path, json=body)
    assert reply.is_success, reply.text


async def command(world, feature):
    home = world.folder / (feature.home or "home")
    result = await asyncio.to_thread(
        wait_for, world.spawn(*feature.command, env=os.environ | {"WAKELINE_HOME": str(home)})
    )
    assert result.code == 0, (feature.name, result.stdout, result.stderr)


async def webhooks(log, count):
    """From when that many sessions have ended together until the receiver has heard of each."""
    with receiving() as receiver:
        async with serve_webhooks(log, [Webhook(url=receiver.url + PATH, secret=SECRET)]):
            await asyncio.gather(*(log.append(f"ended{n}", "test", [started(), ENDED]) for n in range(count)))
            return await timed(eventually(lambda: len(receiver.taken) >= count))


async def time_features(world, sizes, ended, words):
    times = {}
    async with host_of(world.home) as host:
        await inputs.add_queue(host.log, sizes)
        await inputs.add_eval(host.log, sizes, ended["session_id"])
        await inputs.add_tokens(host.client, sizes)
        address = {"base_url": host.address.gateway_url, "headers": {"Authorization": f"Bearer {host.address.token}"}}
        async with httpx.AsyncClient(**address, timeout=None, trust_env=False) as web:
            for each in features(world, ended, sizes["steps"]):
                if is_chosen(each.name, words):
                    times[each.name, each.unit] = (
                        each.rest and await timed(request(web, "/api/v1/", each.rest)),
                        each.page and await timed(request(web, "", each.page)),
                        each.command and await timed(command(world, each)),
                    )
        if is_chosen("Webhooks", words):
            times["Webhooks", "messages"] = (await webhooks(host.log, sizes["messages"]), None, None)
    return times


def is_chosen(name, words):
    return not words or any(word.casefold() in name.casefold() for word in words)


def measure(sizes, words):
    with throwaway_world() as world:
        inputs.many_sessions(world, sizes)
        ended = inputs.long_session(world, sizes)
        inputs.branch_to_check(world, sizes)
        try:
            return asyncio.run(time_features(world, sizes, ended, words))
        finally:
            outlast_host(world.folder / "other")


def main(*words):
    small, large = (measure(Sizes(scale), words) for scale in SCALES)
    rows = []
    for name, unit in small:
        pairs = zip(small[name, unit], large[name, unit], strict=True)
        sizes = ", ".join(f"{USUAL[unit] * scale:,}" for scale in SCALES)
        rows.append((name, f"{sizes} {unit}", *(f"{few:.2f}, {many:.2f} s" if few else "" for few, many in pairs)))
    print_table(rows, ("Feature", "Small, large", "REST", "Dashboard", "Command"))


if __name__ == "__main__":
    main(*sys.argv[1:])
