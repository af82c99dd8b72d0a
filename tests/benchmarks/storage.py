"""What edits add to the store, and how long restoring and forgetting take: `python -m tests.benchmarks.storage`."""

import asyncio
import json
import random
import shutil
import sqlite3
import time
from contextlib import closing

from tests.benchmarks.machine import host_of, outlast_host, step, throwaway_world
from tests.benchmarks.table import print_table
from tests.support.crew import Crew, bash, finish
from tests.support.folding import started
from wakeline.contracts.conductor import WorkspaceRequested
from wakeline.contracts.history import ReadFilesAtEvent
from wakeline.contracts.session import SessionSuspended
from wakeline.contracts.workspace import SandboxSpawned
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.history.service import answer
from wakeline.services.workspace.snapshots.storage import draft_tree, store_blobs

EDITS, STEPS, AT_ONCE = 5, 3000, 20
SESSION = "long"


def one_line():
    noise = random.Random(0)
    return json.dumps([{"id": number, "hash": noise.randbytes(16).hex()} for number in range(86_000)])


def stored(home):
    with closing(sqlite3.connect(home / "store/events.sqlite")) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def after_edits(count):
    """The store's size after a session that changes so many bytes of a file, one in each step."""
    edits = [bash(f'sed -i \'s/"id": {n}0000,/"id": {n}0001,/\' data.json') for n in range(1, count + 1)]
    with throwaway_world() as world:
        world.project({"data.json": one_line()})
        result = world.run(Crew({"t1": [bash("echo A note > NOTES"), *edits, finish()]}), "--test", "true")
        assert result.final["branch"], result.stderr
        outlast_host(world.home)
        return stored(world.home)


def one_file(number):
    lines = (f"limit_{line} = {max(number - line + 999, 0) // 1000}\n" for line in range(1000))
    return File("limits.py", "100644", "".join(lines).encode())


def many_files(number):
    return File(f"notes/{number // 50}/{number}.txt", "100644", b"Page %d has been read.\n" % number)


async def record_steps(log, world, file_at):
    """A session whose steps are made up, and whose snapshots are real. Gives the `seq` of its last result."""
    repository = inspect_repository(world.project(), None)
    (clone := Clone(world.folder / "recording", repository)).prepare()
    place = {"workspace_id": "T1", "tree": (tree := repository.base_tree)}
    events = [started().model_copy(update={"repository": repository}), WorkspaceRequested(**place, task_id=None)]
    await log.append(SESSION, "test", [*events, SandboxSpawned(**place, task_id=None, kind="local", branch="t1")])
    for first in range(0, STEPS, AT_ONCE):
        events, blobs = [], []
        for number in range(first, first + AT_ONCE):
            draft = draft_tree(clone, tree, [file_at(number)], log.secrets)
            asked, replied, used, completed, edited = step(number)
            asked = asked.model_copy(update=dict.fromkeys(("system", "tools"), draft.snapshot.changes))
            completed = completed.model_copy(update={"workspace_id": "T1", "snapshot": draft.snapshot})
            events += [asked, replied, used, completed, edited]
            tree, blobs = draft.snapshot.tree, [*blobs, *draft.blobs]
        await store_blobs(log, blobs)
        last = (await log.append(SESSION, "test", events)).last_seq
    await log.append(SESSION, "test", [SessionSuspended(cause="pause", reason="Paused.")])
    return last - 1


def seconds_of(world, *arguments):
    began = time.monotonic()
    result = world.call(*arguments)
    assert result.code == 0, result.stderr
    return time.monotonic() - began


async def long_session(world, name, file_at):
    async with host_of(world.home) as host:
        last = await record_steps(host.log, world, file_at)
        size = f"{stored(world.home) / STEPS / 1000:.1f} KB stored a step"
        began = time.monotonic()
        await answer(host.log, world.folder / "empty", ReadFilesAtEvent(session_id=SESSION, at=last, as_archive=True))
        rows = [(f"Restoring after {STEPS:,} steps on {name}", f"{time.monotonic() - began:.2f} s; {size}", "", "1 s")]
        first = seconds_of(world, "checkout", SESSION, "--at", 3, world.folder / "first")
        shutil.rmtree(world.home / "cache/clones")
        seconds = seconds_of(world, "checkout", SESSION, "--at", last, world.folder / "last")
        file = file_at(STEPS - 1)
        assert (world.folder / "last" / file.path).read_bytes() == file.content
        rows.append(("The same as a `checkout` command", f"{seconds:.2f} s", f"Before any step: {first:.2f} s", ""))
        if file_at is many_files:
            checking, forgetting = (seconds_of(world, *each) for each in (["verify"], ["forget", SESSION, "--yes"]))
            rows.append((f"`forget` of {5 * STEPS:,} events", f"{forgetting:.1f} s", f"`verify`: {checking:.1f} s", ""))
        return rows


def main():
    none, several = after_edits(0), after_edits(EDITS)
    name = f"{EDITS} one-byte edits of a {len(one_line()) / 1e6:.0f} MB line"
    rows = [(name, f"{several / 1e6:.2f} MB stored", f"No edit of it: {none / 1e6:.2f} MB", "The file once")]
    for name, file_at in (("one file", one_file), ("a new file each", many_files)):
        with throwaway_world() as world:
            rows += asyncio.run(long_session(world, name, file_at))
    print_table(rows)


if __name__ == "__main__":
    main()
