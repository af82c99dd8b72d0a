"""Tries merges of delivered branches in the private clone. The user's repository is only read."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.history import ChangedPaths, ListChangedPaths, TriedMerge, TriedMerges, TryMerges
from wakeline.event_store.client import Log
from wakeline.services.kit.git import GitFailed, printable
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.merges import conflicts_between
from wakeline.services.workspace.history.recorded_trees import RecordedTrees


@dataclass(frozen=True)
class _Branch:
    """A delivered branch, whose files the clone has."""

    clone: Clone
    tree: str
    commit: str

    def tip(self) -> str:
        """The delivered commit, or a stand-in on the same base if the clone lacks it, as when it was signed."""
        clone, repository = self.clone, self.clone.repository
        if clone.git.has(self.commit):
            return self.commit
        base = repository.base_commit or clone.commit(repository.base_tree, None, "base")
        return clone.commit(self.tree, base, "tip")


async def list_changed_paths(log: Log, cache: Path, request: ListChangedPaths) -> ChangedPaths:
    branch = await _restore(log, cache, request.session_id)
    changes = await asyncio.to_thread(branch.clone.changes, branch.clone.repository.base_tree, branch.tree)
    return ChangedPaths(paths=tuple(map(printable, changes)))


async def try_merges(log: Log, cache: Path, request: TryMerges) -> TriedMerges:
    branches: dict[str, _Branch] = {}
    for session_id in dict.fromkeys(chain(*request.pairs)):
        with suppress(Refused):
            branches[session_id] = await _restore(log, cache, session_id)
    # Only now, since one branch's commit may come into the clone as part of another's base.
    tips = {session_id: await asyncio.to_thread(branch.tip) for session_id, branch in branches.items()}

    def merge(ours: str, theirs: str) -> TriedMerge:
        if ours not in branches or theirs not in branches:
            return TriedMerge(problem="their files cannot be restored")
        if (clone := branches[ours].clone).path != branches[theirs].clone.path:
            return TriedMerge(problem="they were sent as different uploads")
        try:
            return TriedMerge(conflicts=tuple(conflicts_between(clone, tips[ours], tips[theirs])))
        except GitFailed as error:
            return TriedMerge(problem=str(error))

    return TriedMerges(merges=tuple([await asyncio.to_thread(merge, *pair) for pair in request.pairs]))


async def _restore(log: Log, cache: Path, session_id: str) -> _Branch:
    trees = await RecordedTrees.read(log, cache, session_id, "merged", None)
    session = trees.session
    if not (session.ending and session.ending.commit):
        raise Refused("conflict", f"session {session_id} has delivered nothing")
    try:
        await trees.restore(session.base, session.head)
    except GitFailed as error:
        raise Refused("setup", f"git cannot restore the files of session {session_id}: {error}") from error
    return _Branch(trees.clone, session.head, session.ending.commit)
