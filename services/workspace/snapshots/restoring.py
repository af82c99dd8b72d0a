"""Rebuilds a tree from snapshots. They are folded in memory, so the trees on the way are never written."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import PURGED
from wakeline.contracts.workspace import ChangeList, FileChange, Snapshot
from wakeline.event_store.bases import Content, get_all
from wakeline.event_store.client import Log
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.snapshots.changes import MAX_MOVED_BYTES
from wakeline.services.workspace.snapshots.deltas import Patched

_MARK = PURGED.encode()


async def restore_tree(log: Log, clone: Clone, snapshots: Mapping[str, Snapshot], tree: str) -> None:
    """Make sure that a prepared clone has `tree`, by replaying the snapshots from an earlier tree that it has."""
    if not clone.is_known_whole(tree) and (chain := await asyncio.to_thread(_chain_to, tree, clone, snapshots)):
        await _replay(log, clone, chain)


def _chain_to(tree: str, clone: Clone, snapshots: Mapping[str, Snapshot]) -> list[Snapshot]:
    """The snapshots to apply, the oldest first."""
    if clone.has_all_files(tree):
        return []
    chain: list[Snapshot] = []
    while tree in snapshots and not clone.is_known_whole(tree) and len(chain) <= len(snapshots):
        chain.append(snapshots[tree])
        tree = snapshots[tree].parent
    # git is slow to say that it lacks a tree, so it is asked about the first ancestor, the second, the fourth...
    places = {chain[2**power - 1].parent: 2**power - 1 for power in range(len(chain[1:]).bit_length())}
    if (present := clone.git.existing(places)) and clone.has_all_files(present[0].id):
        return chain[places[present[0].id] :: -1]
    if not clone.has_all_files(tree):
        raise Refused("not_found", f"this session has no tree {tree[:12]}")
    return chain[::-1]


async def _replay(log: Log, clone: Clone, chain: Sequence[Snapshot]) -> None:
    lists = await _get(log, (snapshot.changes for snapshot in chain))
    by_path = await asyncio.to_thread(_changes_by_path, [lists[snapshot.changes].content for snapshot in chain])
    blobs = await _get(log, (each.content for changes in by_path.values() for each in changes if each.content))
    made, purged = await asyncio.to_thread(_write, clone, chain[0].parent, by_path, blobs)
    if made == chain[-1].tree:
        return
    if any(each.is_purged for each in lists.values()):
        purged += [path for path in by_path if PURGED in path]
    if purged:
        raise Refused(
            "conflict",
            f"a secret was purged from {one_line(purged[0], 300)}, so the files of the steps that had it there "
            "cannot be restored; `wakeline fork --at` an earlier event still works",
        )
    if len(chain) == 1:
        raise Refused("damaged", f"the log's snapshot of tree {chain[0].tree[:12]} makes another tree")
    # The order of changes matters where a file took a folder's place. Halving also finds a damaged snapshot.
    await _replay(log, clone, chain[: len(chain) // 2])
    await _replay(log, clone, chain[len(chain) // 2 :])


def _write(
    clone: Clone, parent: str, by_path: Mapping[str, Sequence[FileChange]], blobs: Mapping[str, Content]
) -> tuple[str, list[str]]:
    """The tree, and the paths that were made from what a purge left. Those that still show its mark come first."""
    files, purged = [], list[str]()
    for path, changes in by_path.items():
        previous = clone.read_path(parent, path) if changes[0].borrowed else b""
        content, is_purged = _content_after(changes, previous, blobs)
        files.append(File(path, changes[-1].mode, content))
        if is_purged:
            purged.insert(0 if _MARK in content else len(purged), path)
    return clone.write_tree(parent, files), purged


async def _get(log: Log, digests: Iterable[str]) -> dict[str, Content]:
    wanted = list(dict.fromkeys(digests))
    return dict(zip(wanted, [each async for batch in get_all(log, wanted) for each in batch], strict=True))


def _changes_by_path(lists: Iterable[bytes]) -> dict[str, list[FileChange]]:
    """Each file's changes, from the last one that borrows nothing."""
    by_path: dict[str, list[FileChange]] = {}
    for listed in lists:
        for change in ChangeList.model_validate_json(listed).changes:
            if change.borrowed:
                by_path.setdefault(change.path, []).append(change)
            else:
                by_path[change.path] = [change]
    return by_path


def _content_after(changes: Iterable[FileChange], previous: bytes, blobs: Mapping[str, Content]) -> Content:
    """A purge spoils the versions that held the secret. Those from after its removal are exact again."""
    file, is_purged = Patched(previous), False
    for change in changes:
        own = blobs[change.content] if change.content else Content(b"", is_purged=False)
        content, is_purged = own.content, is_purged or own.is_purged
        if is_purged and change.borrowed and (last := change.borrowed[-1]).source_offset:
            file = Patched(_at_former_size(bytes(file), last.source_offset + last.length))
            content = _at_former_size(content, last.offset - sum(span.length for span in change.borrowed[:-1]))
        file.apply(content, change.borrowed)
    return Content(bytes(file), is_purged)


def _at_former_size(content: bytes, size: int) -> bytes:
    """Makes each mark of a purge as long as the secret was, so that later deltas find their ranges."""
    first, *rest = content.split(_MARK)
    room = min(size, MAX_MOVED_BYTES) - len(first) - sum(map(len, rest))
    if not rest:
        return content
    widths = ((room + place) // len(rest) for place in range(len(rest)))
    return first + b"".join(_MARK.ljust(width) + part for width, part in zip(widths, rest, strict=True))
