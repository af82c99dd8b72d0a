"""`wakeline branch`: puts work that was never delivered on a branch. This needs the repository and the store here."""

import asyncio
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import DeliveryRequested, PlannedCommit
from wakeline.contracts.workspace import BranchDelivered
from wakeline.launcher.history.progress import Progress
from wakeline.services.conductor.naming import commit_message, slug
from wakeline.services.conductor.state.board import Board
from wakeline.services.kit.git import GitFailed
from wakeline.services.workspace.git import patches
from wakeline.services.workspace.git.delivery import deliver
from wakeline.services.workspace.git.locating import usable_root
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

Commits = tuple[PlannedCommit, ...]
UNFINISHED = "This task is unfinished: it was not merged, and may not have passed its checks or reviews."


async def branch(prefix: str, task_id: str | None, repo: Path | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection, connection.log() as log:
        session_id = (await connection.find(prefix)).session_id
        history = await log.history(session_id)
        progress = Progress.of(history, "put on a branch")
        root = await usable_root(log, connection.home.cache, history, repo)
        past = RecordedTrees(log, connection.home.cache, history, root=root)
        if not (branches := await _branches(progress, past, task_id)):
            raise Refused("conflict", f"{task_id or 'session ' + session_id} has changed no file")
        for name, commits in branches.items():
            await past.restore(*(commit.tree for commit in commits))
            request = DeliveryRequested(branch=name, commits=commits)
            try:
                made = await asyncio.to_thread(deliver, past.clone, request, int(history[-1].time.timestamp()))
            except GitFailed as error:
                raise Refused("setup", f"git cannot make the branch {name}: {error}") from error
            if as_json:
                screen.json({"session_id": session_id, "branch": made.branch, "commit": made.commits[-1], "repo": root})
            else:
                screen.note(f"The work, as it stands and unverified, is on this branch of {root}:")
                screen.result(made.branch)


async def _branches(progress: Progress, past: RecordedTrees, task_id: str | None) -> dict[str, Commits]:
    """The merged commits, and one for each other task. A task that conflicts with those gets a branch of its own."""
    board = progress.board
    name, merged = f"unfinished/{slug(board.session.start.goal)}-{board.session.id}", _merged(board)
    commits, apart = merged, {}
    for task in [progress.task(task_id)] if task_id else board.tasks.values():
        before, after = progress.change(task)
        if task.phase == "done" or before == after:
            continue
        head = commits[-1].tree if commits else board.session.base
        await past.restore(before, head, after)
        tree, conflicts = await asyncio.to_thread(patches.combine, past.clone, before, head, after)
        message = commit_message(board.session.id, task.spec, UNFINISHED, board.session.start.repository, ())
        if conflicts:
            count = max((n for n, commit in enumerate(merged, 1) if commit.tree == before), default=0)
            apart[f"{name}-{slug(task.id)}"] = (*merged[:count], PlannedCommit(tree=after, message=message))
        elif tree != head:
            commits += (PlannedCommit(tree=tree, message=message),)
    together = f"{name}-{slug(task_id)}" if task_id else name
    return ({together: commits} if commits else {}) | apart


def _merged(board: Board) -> Commits:
    """Those that were delivered keep their times, and so their ids."""
    return board.session.dated if isinstance(board.session.delivery, BranchDelivered) else board.session.commits
