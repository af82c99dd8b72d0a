"""Stores a tree as a snapshot of its changes to its parent, and rebuilds trees from snapshots."""

import asyncio
import io
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.integrity import PURGED
from wakeline.contracts.store import MAX_APPENDED_BLOB_BYTES, Blob
from wakeline.contracts.workspace import ChangeList, CopiedRange, FileChange, Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.git.clone import DELETED, Clone, File
from wakeline.services.workspace.snapshots.changes import MAX_MOVED_BYTES

PUTS_AT_ONCE = 16
WHOLE_BYTES = 1024
"""A file of up to this size is stored whole, since a delta would save nothing."""


@dataclass(frozen=True)
class Delta:
    """A file's new bytes, and the spans that it borrows from its previous version."""

    own: bytes
    borrowed: tuple[CopiedRange, ...] = ()

    @classmethod
    def of(cls, content: bytes, borrowed: Sequence[CopiedRange]) -> "Delta":
        starts, ends = [0, *(span.offset + span.length for span in borrowed)], [span.offset for span in borrowed]
        own = (content[start:end] for start, end in zip(starts, [*ends, None], strict=True))
        return cls(b"".join(own), tuple(borrowed))


def to_delta(content: bytes, read_previous: Callable[[], bytes], secrets: Secrets) -> Delta | None:
    """Secrets are always borrowed, so that none is stored. None if the file has one that is new."""
    if spans := list(secrets.spans(content)):
        previous = read_previous()
        sources = [previous.find(content[offset : offset + length]) for offset, length in spans]
        if -1 in sources:
            return None
        pairs = zip(spans, sources, strict=True)
        borrowed = [
            CopiedRange(offset=offset, source_offset=source, length=length) for (offset, length), source in pairs
        ]
    else:
        borrowed = _same_ends(content, read_previous()) if len(content) > WHOLE_BYTES else []
    return Delta.of(content, borrowed)


def apply_delta(content: bytes, borrowed: Iterable[CopiedRange], previous: bytes) -> bytes:
    whole, own = bytearray(), io.BytesIO(content)
    for span in borrowed:
        whole += own.read(span.offset - len(whole))
        whole += previous[span.source_offset : span.source_offset + span.length]
        if len(whole) > MAX_MOVED_BYTES:  # An imported snapshot could borrow the same bytes without end.
            raise Refused("damaged", f"a snapshot makes a file of over {MAX_MOVED_BYTES // 10**6} MB")
    return bytes(whole) + own.read()


def _same_ends(content: bytes, previous: bytes) -> list[CopiedRange]:
    """The unchanged start and end of a file. They are whole lines, because `purge` finds a secret by its lines."""
    head = content.rfind(b"\n", 0, _shared_prefix(content, previous)) + 1
    same_from = len(content) - _shared_prefix(content[head:][::-1], previous[head:][::-1])
    tail = len(content) - (content.find(b"\n", same_from) + 1 or len(content))
    ends = (
        CopiedRange(offset=0, source_offset=0, length=head),
        CopiedRange(offset=len(content) - tail, source_offset=len(previous) - tail, length=tail),
    )
    return [end for end in ends if end.length]


def _shared_prefix(one: bytes, other: bytes) -> int:
    """How many bytes both start with."""
    view = memoryview(other)
    return bisect_left(range(1, len(other) + 1), True, key=lambda size: not one.startswith(view[:size]))


async def restore_tree(log: Log, clone: Clone, snapshots: Mapping[str, Snapshot], tree: str) -> None:
    """Make sure that a prepared clone has `tree`, by replaying the snapshots from the nearest tree that it has."""
    made, purged = None, list[str]()
    for snapshot in reversed(await asyncio.to_thread(_snapshots_to_apply, clone, snapshots, tree)):
        changes = ChangeList.model_validate_json(await log.get(snapshot.changes)).changes
        # A purge changes the trees that held the secret. Trees from after its removal get their recorded ids again.
        parent = made or snapshot.parent
        files = [await _load(log, clone, parent, change, was_purged=change.path in purged) for change in changes]
        made = await asyncio.to_thread(clone.write_tree, parent, files)
        purged = [] if made == snapshot.tree else [*purged, *await _purged_paths(log, snapshot, changes)]
        if made != snapshot.tree and not purged:
            raise Refused("damaged", f"the log's snapshot of tree {snapshot.tree[:12]} makes another tree")
    if purged:
        raise Refused(
            "conflict",
            f"a secret was purged from {one_line(purged[0], 300)}, so the files of the steps that had it there "
            "cannot be restored; `wakeline fork --at` an earlier event still works",
        )


async def _purged_paths(log: Log, snapshot: Snapshot, changes: Iterable[FileChange]) -> list[str]:
    renamed = await log.is_purged(snapshot.changes)
    return [
        change.path
        for change in changes
        if (change.content and await log.is_purged(change.content)) or (renamed and PURGED in change.path)
    ]


def _snapshots_to_apply(clone: Clone, snapshots: Mapping[str, Snapshot], tree: str) -> list[Snapshot]:
    chain: list[Snapshot] = []
    while not clone.has_all_files(tree):
        if tree not in snapshots or len(chain) > len(snapshots):
            raise Refused("not_found", f"this session has no tree {tree[:12]}")
        chain.append(snapshots[tree])
        tree = snapshots[tree].parent
    return chain


async def _load(log: Log, clone: Clone, parent: str, change: FileChange, *, was_purged: bool) -> File:
    content = await log.get(change.content) if change.content else b""
    if change.borrowed:
        previous, (*spans, last) = await asyncio.to_thread(clone.read_path, parent, change.path), change.borrowed
        if was_purged and last.source_offset:
            # The purge changed the previous version's length, and so where its end begins.
            last = last.model_copy(update={"source_offset": max(len(previous) - last.length, 0)})
        content = apply_delta(content, [*spans, last], previous)
    return File(change.path, change.mode, content)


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
    remaining = iter(blobs)
    while batch := list(islice(remaining, PUTS_AT_ONCE)):
        await asyncio.gather(*map(log.put, batch))


async def blobs_to_append(log: Log, blobs: Sequence[bytes]) -> list[Blob]:
    """A few small blobs go into their event's append, which saves a round trip and an fsync. Others are stored now."""
    if len(blobs) <= PUTS_AT_ONCE and sum(map(len, blobs)) <= MAX_APPENDED_BLOB_BYTES:
        return [Blob(content=blob) for blob in blobs]
    await store_blobs(log, blobs)
    return []
