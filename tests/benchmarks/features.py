"""Each feature on a usual input and on ten times that: `python -m tests.benchmarks.features [WORD...]`.

A figure is one call to a host that is already running: through REST, then the dashboard, and then the command, whose
own start is included. So the first of a row also pays for whatever the host then keeps. Words choose the features, and
only their inputs are then made.
"""

import asyncio
import sys
from typing import NamedTuple

from tests.benchmarks import feature_inputs as inputs
from tests.benchmarks.feature_flows import FLOWS, Stage, command, request, timed, web_client
from tests.benchmarks.feature_inputs import EVAL, QUEUE, SQL, USUAL, Sizes
from tests.benchmarks.machine import host_of, outlast_host, throwaway_world
from tests.benchmarks.table import print_table

SCALES = (1, 10)
NOT_MADE = {"session_id": "", "branch": ""}


class Feature(NamedTuple):
    name: str
    unit: str
    rest: str | tuple[str, dict] | None = None
    """A path to get, or a path and a body to post."""
    page: str | tuple[str, dict] | None = None
    command: tuple | None = None
    home: str | None = None
    """A new one for the command, whose host then starts too."""
    before: tuple | None = None
    """A command that makes its input."""


def features(world, ended, steps):
    name, branch = ended["session_id"], ended["branch"]
    session, repo, middle = f"sessions/{name}", ("--repo", world.repo), steps // 6
    archive, atif, sql = world.folder / "session.jsonl", world.folder / "session.json", {"sql": SQL}
    as_atif = {"sessions": [name], "format": "atif"}
    export, export_atif = ("export", name, "-o", archive), ("export", name, "--format=atif", "-o", atif)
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
        Feature("Export", "steps", ("export", {"sessions": [name]}), None, export),
        Feature("Export as ATIF", "steps", ("export", as_atif), None, export_atif),
        Feature("Import an export", "steps", command=("import", archive), home="other", before=export),
        Feature("Assess an ATIF export", "steps", command=("assess", atif), before=export_atif),
        Feature("Queue", "items", f"batches/{QUEUE}", None, ("queue", "list")),
        Feature("Queue report", "items", f"batches/{QUEUE}/report", "/queue", ("queue", "report")),
        Feature("Eval report", "attempts", f"evals/{EVAL}", f"/evals/{EVAL}", ("eval", EVAL)),
        Feature("Tokens", "tokens", "tokens", None, ("token", "list")),
        Feature("Check", "files", command=("check", "work", *repo)),
    )


async def time_feature(world, web, feature):
    if feature.before and not feature.before[-1].exists():
        await command(world, *feature.before)
    home = str(world.folder / (feature.home or "home"))
    return (
        feature.rest and await timed(request(web, "/api/v1/", feature.rest)),
        feature.page and await timed(request(web, "", feature.page)),
        feature.command and await timed(command(world, *feature.command, WAKELINE_HOME=home)),
    )


async def time_features(world, sizes, ended, words, units):
    times = {}
    async with host_of(world.home) as host, web_client(host.address.gateway_url, host.address.token) as web:
        if "items" in units:
            await inputs.add_queue(host.log, sizes)
        if "attempts" in units:
            await inputs.add_eval(host.log, sizes, ended["session_id"])
        await inputs.add_tokens(host.client, sizes)
        for each in features(world, ended, sizes["steps"]):
            if is_chosen(each.name, words):
                times[each.name, each.unit] = await time_feature(world, web, each)
        for flow in (flow for name, (flow, _) in FLOWS.items() if is_chosen(name, words)):
            async for name, unit, *seconds in flow(Stage(world, host, sizes, ended["session_id"])):
                times[name, unit] = seconds
    return times


def is_chosen(name, words):
    return not words or any(f" {word.casefold()}" in f" {name.casefold()}" for word in words)


def measure(sizes, words):
    with throwaway_world() as world:
        units = {each.unit for each in features(world, NOT_MADE, 0) if is_chosen(each.name, words)}
        units = units.union(*(needed for name, (_, needed) in FLOWS.items() if is_chosen(name, words)))
        world.project()
        inputs.configure(world)
        if units & {"sessions", "items"}:
            inputs.many_sessions(world, sizes)
        ended = inputs.long_session(world, sizes) if units & {"steps", "attempts"} else NOT_MADE
        inputs.branch_to_check(world, sizes)
        try:
            return asyncio.run(time_features(world, sizes, ended, words, units))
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
