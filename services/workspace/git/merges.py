"""Three-way merges of trees."""

import asyncio
import os

from wakeline.contracts.conductor import MergeRequested
from wakeline.contracts.workspace import MergePrepared
from wakeline.event_store.client import Log
from wakeline.services.kit.git import GitFailed, printable
from wakeline.services.kit.text import clip
from wakeline.services.workspace.git.clone import DELETED, Clone, File
from wakeline.services.workspace.snapshots.storage import record_tree

MAX_CONFLICTS = 1000
MAX_NOTES_CHARS = 8000


async def merge(log: Log, clone: Clone, request: MergeRequested) -> MergePrepared:
    files, conflicts, notes = await asyncio.to_thread(_merge, clone, request)
    snapshot, left_out = await record_tree(log, clone, request.head, files)
    notes += [f"{path} holds a secret that the merged work no longer has, so redo your change." for path in left_out]
    return MergePrepared(
        task_id=request.task_id,
        attempt=request.attempt,
        head=request.head,
        tree=snapshot.tree if snapshot else request.head,
        snapshot=snapshot,
        conflicts=tuple(dict.fromkeys([*conflicts, *left_out]))[:MAX_CONFLICTS],
        notes=clip(log.secrets.mask("\n".join(notes)), MAX_NOTES_CHARS),
    )


def _merge(clone: Clone, request: MergeRequested) -> tuple[list[File], list[str], list[str]]:
    """The changes to the head, the conflicted paths, and git's account of them."""
    base = clone.commit(request.base, None, "base")
    head, task = clone.commit(request.head, base, "head"), clone.commit(request.tree, base, "task")
    # git labels conflict markers with the names that it was given, which here are commit ids.
    labels = {head: "merged-work", task: f"task-{request.task_id}"}

    def relabel(text: bytes) -> bytes:
        for commit, label in labels.items():
            text = text.replace(commit.encode(), label.encode())
        return text

    report = clone.merge(head, task)
    if not report:
        raise GitFailed(f"git could not merge task {request.task_id}")
    paths, _, messages = report.partition(b"\0\0")
    tree, *conflicts = relabel(paths).rstrip(b"\0").decode(errors="replace").split("\0")
    files = [
        File(os.fsdecode(relabel(os.fsencode(path))), mode, b"" if mode == DELETED else relabel(clone.read(blob)))
        for path, (mode, blob) in clone.changes(request.head, tree).items()
    ]
    lines = printable(os.fsdecode(relabel(messages))).split("\0")
    notes = [line.strip() for line in lines if line.startswith("CONFLICT") and line.endswith("\n")]
    if notes and not conflicts:
        # A conflict over a renamed folder belongs to no one file.
        conflicts = [file.path for file in files]
    return files, conflicts, notes


def exact(clone: Clone, before: str, after: str) -> bytes:
    """A patch from which `git apply` makes `after`, byte for byte."""
    return clone.git.run("diff-tree", "-r", "--no-renames", "--patch", "--binary", before, after)


def combine(clone: Clone, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The three-way merge, and where it conflicts."""
    if base == ours:
        return theirs, []
    root = clone.commit(base, None, "base")
    report = clone.merge(clone.commit(ours, root, "ours"), clone.commit(theirs, root, "theirs"))
    if not report:
        raise GitFailed(f"git could not merge trees {ours[:12]} and {theirs[:12]}")
    # git adds its messages only to a merge that conflicts, and a renamed folder's conflict names no file.
    listed, has_messages, _ = report.partition(b"\0\0")
    tree, *paths = listed.rstrip(b"\0").decode(errors="replace").split("\0")
    return tree, paths or (["a renamed folder"] if has_messages else [])
