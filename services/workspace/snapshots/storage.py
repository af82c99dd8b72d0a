"""Trees into the log, and back out of it."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, starmap

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.integrity import PURGED
from wakeline.contracts.workspace import ChangeList, FileChange, Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.git.clone import DELETED, Clone, File
from wakeline.services.workspace.snapshots.borrowing import Split, give_back, split

PUTS_AT_ONCE = 16


async def restore_tree(log: Log, clone: Clone, recipes: Mapping[str, Snapshot], tree: str) -> None:
    """Make sure that a prepared clone has `tree`, by replaying the snapshots from the nearest tree that it has."""
    for snapshot in reversed(await asyncio.to_thread(_missing, clone, recipes, tree)):
        changes = ChangeList.model_validate_json(await log.get(snapshot.changes)).changes
        files = [await _load(log, clone, snapshot.parent, change) for change in changes]
        if await asyncio.to_thread(clone.write_tree, snapshot.parent, files) != snapshot.tree:
            raise await _why_not_restored(log, snapshot, changes)


async def _why_not_restored(log: Log, snapshot: Snapshot, changes: Iterable[FileChange]) -> Refused:
    renamed = await log.is_purged(snapshot.changes)
    for change in changes:
        if (change.content and await log.is_purged(change.content)) or (renamed and PURGED in change.path):
            return Refused(
                "conflict",
                f"a secret was purged from {one_line(change.path, 300)}, so the files of the step that wrote it, "
                "and of later steps, cannot be restored; `wakeline fork --at` an earlier event still works",
            )
    return Refused("damaged", f"the log's snapshot of tree {snapshot.tree[:12]} makes another tree")


def _missing(clone: Clone, recipes: Mapping[str, Snapshot], tree: str) -> list[Snapshot]:
    chain: list[Snapshot] = []
    while not clone.has_whole(tree):
        if tree not in recipes or len(chain) > len(recipes):
            raise Refused("not_found", f"this session has no tree {tree[:12]}")
        chain.append(recipes[tree])
        tree = recipes[tree].parent
    return chain


async def _load(log: Log, clone: Clone, parent: str, change: FileChange) -> File:
    content = await log.get(change.content) if change.content else b""
    if change.borrowed:
        content = give_back(content, change.borrowed, await asyncio.to_thread(clone.read_path, parent, change.path))
    return File(change.path, change.mode, content)


@dataclass(frozen=True)
class Draft:
    """A tree that the clone has. Its snapshot may be recorded once its blobs are stored."""

    snapshot: Snapshot | None
    blobs: Sequence[bytes]
    with_secrets: list[str]
    """The paths that were left out, because they hold a new secret."""


async def record_tree(log: Log, clone: Clone, parent: str, files: Sequence[File]) -> tuple[Snapshot | None, list[str]]:
    """Store changes to `parent`. Also gives the draft's `with_secrets`."""
    draft = await asyncio.to_thread(draft_tree, clone, parent, files, log.secrets)
    await store_blobs(log, draft.blobs)
    return draft.snapshot, draft.with_secrets


def draft_tree(clone: Clone, parent: str, files: Iterable[File], secrets: Secrets) -> Draft:
    """Blocks."""
    splits = {file: split(file.content, partial(clone.read_path, parent, file.path), secrets) for file in files}
    kept = {file: parts for file, parts in splits.items() if parts}
    with_secrets = [file.path for file in splits if file not in kept]
    if not kept or (tree := clone.write_tree(parent, list(kept))) == parent:
        return Draft(None, (), with_secrets)
    listed = ChangeList(changes=tuple(starmap(_change, kept.items()))).model_dump_json().encode()
    blobs = [listed, *(parts.own for file, parts in kept.items() if file.mode != DELETED)]
    return Draft(Snapshot(parent=parent, tree=tree, changes=digest_of(listed)), blobs, with_secrets)


def _change(file: File, parts: Split) -> FileChange:
    content = None if file.mode == DELETED else digest_of(parts.own)
    return FileChange(path=file.path, mode=file.mode, content=content, borrowed=parts.borrowed)


async def store_blobs(log: Log, blobs: Iterable[bytes]) -> None:
    waiting = iter(blobs)
    while batch := list(islice(waiting, PUTS_AT_ONCE)):
        await asyncio.gather(*map(log.put, batch))
