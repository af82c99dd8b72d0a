"""Trees into the log, and back out of it."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import PURGED
from wakeline.contracts.workspace import Borrowed, ChangeList, FileChange, Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.clone import DELETED, Clone, File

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
    while not clone.has(tree):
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


async def record_tree(
    log: Log, clone: Clone, parent: str, files: Sequence[File], branch: str | None = None
) -> tuple[Snapshot | None, list[str]]:
    """Store changes to `parent`. Also returns the paths that were left out, because they hold a new secret."""
    kept: dict[File, tuple[bytes, tuple[Borrowed, ...]]] = {}
    left_out = []
    for file in files:
        holds_secret = any(log.secrets.spans(file.content))
        previous = await asyncio.to_thread(clone.read_path, parent, file.path) if holds_secret else b""
        if (parts := borrow(file.content, previous, log.secrets) if holds_secret else (file.content, ())) is None:
            left_out.append(file.path)
        else:
            kept[file] = parts
    if not kept:
        return None, left_out
    tree, changes = await asyncio.gather(
        asyncio.to_thread(clone.write_tree, parent, list(kept), branch), _store(log, kept)
    )
    return (None if tree == parent else Snapshot(parent=parent, tree=tree, changes=changes)), left_out


async def _store(log: Log, files: Mapping[File, tuple[bytes, tuple[Borrowed, ...]]]) -> str:
    async def store(file: File) -> FileChange:
        content, borrowed = files[file]
        digest = None if file.mode == DELETED else await log.put(content)
        return FileChange(path=file.path, mode=file.mode, content=digest, borrowed=borrowed)

    changes: list[FileChange] = []
    waiting = iter(files)
    while batch := list(islice(waiting, PUTS_AT_ONCE)):
        changes += await asyncio.gather(*map(store, batch))
    return await log.put(ChangeList(changes=tuple(changes)).model_dump_json().encode())


def borrow(content: bytes, previous: bytes, secrets: Secrets) -> tuple[bytes, tuple[Borrowed, ...]] | None:
    """Cut the secrets out of a file. None if its previous version could not give one of them back."""
    pieces, borrowed, start = [], [], 0
    for offset, length in secrets.spans(content):
        source = previous.find(content[offset : offset + length])
        if source < 0:
            return None
        pieces.append(content[start:offset])
        borrowed.append(Borrowed(offset=offset, source_offset=source, length=length))
        start = offset + length
    return b"".join([*pieces, content[start:]]), tuple(borrowed)


def give_back(content: bytes, borrowed: Iterable[Borrowed], previous: bytes) -> bytes:
    whole = bytearray(content)
    for span in borrowed:
        whole[span.offset : span.offset] = previous[span.source_offset : span.source_offset + span.length]
    return bytes(whole)
