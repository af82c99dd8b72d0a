"""Three-way merges of trees."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.contracts.conductor import MergeRequested
from wakeline.contracts.workspace import MergePrepared
from wakeline.event_store.client import Log
from wakeline.services.kit.git import GitFailed
from wakeline.services.kit.text import clip
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.listings import DELETED
from wakeline.services.workspace.snapshots.storage import record_tree

MAX_CONFLICTS = 1000
MAX_NOTES_CHARS = 8000


class _Merged(NamedTuple):
    commits: tuple[str, str]
    tree: str
    conflicts: list[bytes]
    messages: bytes

    @property
    def paths(self) -> list[str]:
        return _named(self.conflicts, is_clean=not self.messages)  # git adds messages only to a merge that conflicts.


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
    """The changes to the head, the conflicted paths, and git's messages about them."""
    merged = _merge_trees(clone, request.base, request.head, request.tree)
    # git labels conflict markers with the names that it was given, which here are commit ids.
    labels = dict(zip(merged.commits, ("merged-work", f"task-{request.task_id}"), strict=True))

    def relabel(text: bytes) -> bytes:
        for commit, label in labels.items():
            text = text.replace(commit.encode(), label.encode())
        return text

    conflicts = [relabel(path).decode(errors="replace") for path in merged.conflicts]
    files = [
        File(os.fsdecode(relabel(os.fsencode(path))), mode, b"" if mode == DELETED else relabel(clone.read(blob)))
        for path, (mode, blob) in clone.changes(request.head, merged.tree).items()
    ]
    lines = relabel(merged.messages).decode(errors="replace").split("\0")
    notes = [line.strip() for line in lines if line.startswith("CONFLICT") and line.endswith("\n")]
    if notes and not conflicts:
        # A conflict over a renamed folder belongs to no one file.
        conflicts = [file.path for file in files]
    return files, conflicts, notes


def combine(clone: Clone, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The merged tree and the conflicted paths, for a merge that is not recorded. Blocks."""
    if base == ours:
        return theirs, []
    merged = _merge_trees(clone, base, ours, theirs)
    return merged.tree, merged.paths


def conflicts_between(clone: Clone, ours: str, theirs: str) -> list[str]:
    """The paths that conflict when two commits are merged from where their histories part. Blocks."""
    return _merge_commits(clone, (ours, theirs)).paths


def conflicts_of_pairs(clone: Clone, pairs: Sequence[tuple[str, str]]) -> list[list[str]]:
    """The same for many pairs, by one git, which is 2.39 or later. It fails if any pair cannot be merged. Blocks."""
    asked = "".join(f"{ours} {theirs}\n" for ours, theirs in pairs).encode()
    output = clone.git.run("merge-tree", "--stdin", "--name-only", "--no-messages", stdin=asked)
    if len(reports := [each.split(b"\0") for each in output.split(b"\0\0")[:-1]]) != len(pairs):
        raise GitFailed(f"git merged {len(reports)} of {len(pairs)} pairs")
    return [_named(conflicts, is_clean=status == b"1") for status, _, *conflicts in reports]


def _named(conflicts: Sequence[bytes], *, is_clean: bool) -> list[str]:
    """A renamed folder's conflict names no file."""
    return [path.decode(errors="replace") for path in conflicts] or ([] if is_clean else ["a renamed folder"])


def _merge_trees(clone: Clone, base: str, ours: str, theirs: str) -> _Merged:
    root = clone.scratch_commit(base, None, "base")
    return _merge_commits(clone, (clone.scratch_commit(ours, root, "head"), clone.scratch_commit(theirs, root, "task")))


def _merge_commits(clone: Clone, commits: tuple[str, str]) -> _Merged:
    if not (report := clone.git.run("merge-tree", "--write-tree", "--name-only", "-z", *commits, ok=(0, 1))):
        raise GitFailed(f"git could not merge {commits[0][:12]} and {commits[1][:12]}")
    listed, _, messages = report.partition(b"\0\0")
    tree, *conflicts = listed.rstrip(b"\0").split(b"\0")
    return _Merged(commits, tree.decode(), conflicts, messages)
