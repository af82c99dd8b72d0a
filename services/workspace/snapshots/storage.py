"""Stores a tree as a snapshot of its changes to its parent. `restoring` rebuilds it."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from wakeline.contracts.base import digest_of
from wakeline.contracts.groups import in_groups
from wakeline.contracts.store import MAX_APPENDED_BLOB_BYTES, Blob
from wakeline.contracts.workspace import ChangeList, FileChange, Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.listings import DELETED
from wakeline.services.workspace.snapshots.deltas import to_delta

PUTS_AT_ONCE = 16


@dataclass(frozen=True)
class Draft:
    """A tree that the clone has. Its snapshot may be recorded once its blobs are stored."""

    snapshot: Snapshot | None
    blobs: Sequence[bytes]
    with_secrets: list[str]
    """The paths that were left out, because they hold a new secret."""


async def record_tree(log: Log, clone: Clone, parent: str, files: Sequence[File]) -> tuple[Snapshot | None, list[str]]:
    """Store changes to `parent`. Also returns the paths that were left out because they hold a new secret."""
    draft = await asyncio.to_thread(draft_tree, clone, parent, files, log.secrets)
    await store_blobs(log, draft.blobs)
    return draft.snapshot, draft.with_secrets


def draft_tree(clone: Clone, parent: str, files: Iterable[File], secrets: Secrets) -> Draft:
    """Write the tree into the clone, and make its snapshot, without storing anything. Blocks."""
    deltas = {file: to_delta(file.content, partial(clone.read_path, parent, file.path), secrets) for file in files}
    kept = {file: delta for file, delta in deltas.items() if delta}
    with_secrets = [file.path for file in deltas if file not in kept]
    if not kept or (tree := clone.write_tree(parent, list(kept))) == parent:
        return Draft(None, (), with_secrets)
    own = {file: delta.own for file, delta in kept.items() if file.mode != DELETED}
    digests = {file: digest_of(content) for file, content in own.items()}
    changes = (
        FileChange(path=file.path, mode=file.mode, content=digests.get(file), borrowed=delta.borrowed)
        for file, delta in kept.items()
    )
    listed = ChangeList(changes=tuple(changes)).model_dump_json().encode()
    return Draft(Snapshot(parent=parent, tree=tree, changes=digest_of(listed)), [listed, *own.values()], with_secrets)


async def store_blobs(log: Log, blobs: Iterable[bytes]) -> None:
    for batch in in_groups(blobs, PUTS_AT_ONCE):
        await asyncio.gather(*map(log.put, batch))


async def blobs_to_append(log: Log, blobs: Sequence[bytes]) -> list[Blob]:
    """A few small blobs go into their event's append, which saves a round trip and an fsync. Others are stored now."""
    if len(blobs) <= PUTS_AT_ONCE and sum(map(len, blobs)) <= MAX_APPENDED_BLOB_BYTES:
        return [Blob(content=blob) for blob in blobs]
    await store_blobs(log, blobs)
    return []
