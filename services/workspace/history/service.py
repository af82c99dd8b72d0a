"""Answers requests for a recorded session's diff, its files at an event, blame, branches and conflicts."""

import asyncio
import io
import os
import tarfile
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO

from wakeline.contracts import history as api
from wakeline.contracts.base import Message, Refused
from wakeline.contracts.conductor import DeliveryRequested, PlannedCommit
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.client import Log
from wakeline.services.kit.commit_messages import commit_message, slug
from wakeline.services.kit.git import GitFailed, printable
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.delivery import deliver, pack_delivery
from wakeline.services.workspace.git.listings import SUBMODULE, Entry
from wakeline.services.workspace.history.conflicts import list_changed_paths, try_merges
from wakeline.services.workspace.history.line_origin import find_line_origin
from wakeline.services.workspace.history.recorded_trees import RecordedTrees, change_of

UNFINISHED = "This task is unfinished: it was not merged, and may not have passed its checks or reviews."


async def answer(log: Log, cache: Path, request: api.HistoryRequest) -> Message | IO[bytes]:
    if isinstance(request, api.FindLineOrigin):
        return await find_line_origin(log, cache, request)
    if isinstance(request, api.ListChangedPaths):
        return await list_changed_paths(log, cache, request)
    if isinstance(request, api.TryMerges):
        return await try_merges(log, cache, request)
    read = partial(RecordedTrees.read, log, cache, request.session_id, repo=request.repo)
    match request:
        case api.ReadSessionDiff():
            return await _diff(await read("compared with its base"), request)
        case api.ReadFilesAtEvent():
            return await _files(await read("checked out", at=request.at), request)
        case api.MakeBranches():
            return await _branches(await read("put on a branch", needs_checkout=True), request.task_id)


async def _diff(trees: RecordedTrees, query: api.DiffQuery) -> api.SessionDiff:
    """The patches are not masked here. That is for the gateway and its client, which each know their own secrets."""
    session, unmerged = trees.session, list[api.UnmergedTask]()
    if query.task_id is None:
        before, (after, unmerged) = session.base, await _all_work(trees)
    else:
        before, after = change_of(session, session.task(query.task_id))
    await trees.restore(before, after)
    is_binary = query.patches == "binary"
    files = await asyncio.to_thread(queries.diff, trees.clone, before, after, None)
    return api.SessionDiff(
        before=before,
        after=after,
        files=tuple(api.PatchedFile(**dict(file), patch="" if is_binary else patch) for file, patch in files),
        unmerged=tuple(unmerged),
        binary_patch=await asyncio.to_thread(queries.binary_patch, trees.clone, before, after) if is_binary else b"",
    )


async def _all_work(trees: RecordedTrees) -> tuple[str, list[api.UnmergedTask]]:
    """The merged work, with that of each task which is still under way and does not conflict with it."""
    session, unmerged = trees.session, []
    tree = session.head
    for task in sorted(session.tasks.values(), key=lambda task: (task.phase != "merging", task.queued_at)):
        before, after = change_of(session, task)
        if task.phase == "done" or before == after:
            continue
        merged, conflicts = await trees.combine(before, tree, after) if task.is_active else (tree, [])
        included = task.is_active and not conflicts
        tree = merged if included else tree
        unmerged.append(api.UnmergedTask(task_id=task.id, phase=task.phase, included=included, conflicts=conflicts))
    return tree, unmerged


async def _files(trees: RecordedTrees, request: api.ReadFilesAtEvent) -> api.FilesAtEvent | IO[bytes]:
    tree, description = await asyncio.to_thread(trees.last_event_tree)
    await trees.restore(tree)
    clone, last = trees.clone, trees.history[-1]
    entries, gaps = await asyncio.to_thread(trees.files_of, tree)
    if request.path is not None:
        blobs = [id for path, (mode, id) in entries.items() if printable(path) == request.path and mode != SUBMODULE]
        if not blobs:
            raise Refused("not_found", f"{description} has no file {request.path[:300]!r} at event {last.seq}")
        if len(blobs) > 1:
            raise Refused("conflict", "several names that are not UTF-8 read like this one; the archive has them all")
        return io.BytesIO(await asyncio.to_thread(clone.read, blobs[0]))
    missing = [api.MissingFile(path=gap.path, cause=gap.cause, is_left_out=not gap.stand_in) for gap in gaps]
    about = api.FilesAtEvent(seq=last.seq, tree=tree, description=description, missing=missing)
    if request.as_archive:
        return await asyncio.to_thread(_archive, clone, entries, about)
    sizes = await asyncio.to_thread(clone.sizes, [id for _, id in entries.values()])
    listed = tuple(
        api.ListedFile(path=printable(path), mode=mode, size=0 if mode == SUBMODULE else size)
        for (path, (mode, _)), size in zip(entries.items(), sizes, strict=True)
    )
    return about.model_copy(update={"files": listed})


def _archive(clone: Clone, entries: Mapping[str, Entry], about: api.FilesAtEvent) -> IO[bytes]:
    """A temporary tar file of `entries`, with `about` as the comment of its pax header."""
    with tempfile.TemporaryDirectory(dir=clone.path) as scratch:
        git = clone.git.using(GIT_INDEX_FILE=f"{scratch}/index")
        # A submodule's files follow its entry, and replace that in the index.
        listing = "".join(f"{mode} {id}\t{path}\0" for path, (mode, id) in entries.items())
        git.run("update-index", "-z", "--index-info", stdin=os.fsencode(listing))
        tree = git.text("write-tree")
    archive = tempfile.TemporaryFile(dir=clone.path)  # noqa: SIM115
    archive.write(tarfile.TarInfo.create_pax_global_header({"comment": about.model_dump_json()}))
    # The clone has no worktree, so no `export-ignore` applies. The prefix gives an empty tree one member to read.
    options = ("--worktree-attributes", "--prefix=./")
    clone.git.write_to(archive, "-c", "tar.umask=022", "archive", *options, tree, stdin=b"")
    return archive


async def _branches(trees: RecordedTrees, task_id: str | None) -> api.Branches:
    """Make the branches, signed as this process's git would sign. For an uploaded repository, make packs instead."""
    clone, seconds = trees.clone, int(trees.history[-1].time.timestamp())
    if not (planned := await _plan_branches(trees, task_id)):
        raise Refused("conflict", f"{task_id or 'session ' + trees.session.id} has changed no file")
    branches, packs = [], []
    for name, commits in planned.items():
        await trees.restore(*(commit.tree for commit in commits))
        request = DeliveryRequested(branch=name, commits=commits)
        try:
            if clone.repository.pack:
                made, pack = await asyncio.to_thread(pack_delivery, clone, request, seconds)
                packs.append(pack)
            else:
                made = await asyncio.to_thread(deliver, clone, request, seconds)
        except GitFailed as error:
            raise Refused("setup", f"git cannot make the branch {name}: {error}") from error
        branches.append(made)
    return api.Branches(repo=clone.repository.root, branches=branches, packs=packs)


async def _plan_branches(trees: RecordedTrees, task_id: str | None) -> dict[str, tuple[PlannedCommit, ...]]:
    """The merged commits, and one for each other task. A task that conflicts with those gets a branch of its own."""
    session = trees.session
    name = f"unfinished/{slug(session.start.goal)}-{session.id}"
    # Commits that were delivered keep their times, and so their ids.
    merged = session.dated if isinstance(session.delivery, BranchDelivered) else session.commits
    commits, apart = merged, {}
    for task in [session.task(task_id)] if task_id else session.tasks.values():
        before, after = change_of(session, task)
        if task.phase == "done" or before == after:
            continue
        head = commits[-1].tree if commits else session.base
        tree, conflicts = await trees.combine(before, head, after)
        message = commit_message(session.id, task.spec, UNFINISHED, session.start.repository, ())
        if conflicts:
            count = max((n for n, commit in enumerate(merged, 1) if commit.tree == before), default=0)
            apart[f"{name}-{slug(task.id)}"] = (*merged[:count], PlannedCommit(tree=after, message=message))
        elif tree != head:
            commits += (PlannedCommit(tree=tree, message=message),)
    together = f"{name}-{slug(task_id)}" if task_id else name
    return ({together: commits} if commits else {}) | apart
