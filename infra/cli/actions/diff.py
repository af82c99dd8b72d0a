"""Shows a session's work so far, as one patch. This needs the store on this machine."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.cli.terminal.timeline import DIFF_STYLES
from wakeline.contracts.workspace import FileDiff
from wakeline.gateway.views.wording import counted
from wakeline.launcher.history.progress import Progress
from wakeline.services.workspace.git import patches, reading
from wakeline.services.workspace.git.locating import named_root
from wakeline.services.workspace.history.recorded_trees import RecordedTrees


async def diff(prefix: str | None, task_id: str | None, repo: Path | None, *, stat: bool, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection, connection.log() as log:
        history = await log.history((await connection.find(prefix)).session_id)
        progress = Progress.of(history, "compared with its base")
        past = RecordedTrees(log, connection.home.cache, history, root=await named_root(history, repo))
        if task_id is None:
            before, after = progress.board.session.base, await _all_work(screen, progress, past)
        else:
            before, after = progress.change(progress.task(task_id))
        await past.restore(before, after)
        files = await asyncio.to_thread(reading.diff, past.clone, before, after, log.secrets)
    if not files:
        screen.note("No file has changed.")
    elif as_json:
        for file, patch in files:
            screen.json(file.model_dump() | ({} if stat else {"patch": patch}))
    elif stat:
        _show_counts(screen, [file for file, _ in files])
    elif sys.stdout.isatty():
        for line in "".join(patch for _, patch in files).removesuffix("\n").split("\n"):
            style = "bold" if line.startswith("diff ") else DIFF_STYLES.get(line[:1], "")
            screen.result(line.removesuffix("\r"), style)
    else:
        sys.stdout.buffer.write(await asyncio.to_thread(patches.exact, past.clone, before, after))
        sys.stdout.buffer.flush()


async def _all_work(screen: Screen, progress: Progress, past: RecordedTrees) -> str:
    """The merged work, with that of each task which is still under way."""
    tree = progress.board.session.head
    for task in sorted(progress.board.tasks.values(), key=lambda task: (task.phase != "merging", task.queued_at)):
        before, after = progress.change(task)
        if task.phase == "done" or before == after:
            continue
        if not task.is_active:
            screen.note(f"Left out: {task.id} ({task.phase}). --task {task.id} shows its work.", "yellow")
            continue
        await past.restore(before, tree, after)
        merged, conflicts = await asyncio.to_thread(patches.combine, past.clone, before, tree, after)
        if conflicts:
            where = one_line(", ".join(conflicts), 300)
            screen.note(f"Left out: {task.id}, which conflicts in {where}. --task {task.id} shows its work.", "yellow")
        else:
            screen.note(f"Included, but not merged yet: {task.id} ({task.phase.replace('_', ' ')}).", "dim")
            tree = merged
    return tree


def _show_counts(screen: Screen, files: Sequence[FileDiff]) -> None:
    for file in files:
        counts = "binary" if file.binary else f"+{file.added} -{file.removed}"
        screen.result(f"{file.status:8} {counts:>13}  {one_line(file.path, 4096)}")
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    screen.result(f"{counted(len(files), 'file')}, +{added} -{removed}", "bold")
