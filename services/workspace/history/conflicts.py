"""Tries merges of delivered branches in the private clone. The user's repository is only read."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import TaskCompleted
from wakeline.contracts.history import ChangedPaths, ListChangedPaths, TriedMerge, TriedMerges, TryMerges
from wakeline.contracts.model.fold import fold
from wakeline.contracts.model.session import Session
from wakeline.contracts.session import BaseMoved, SessionEnded, SessionForked, SessionResumed, SessionStarted
from wakeline.event_store.client import Log
from wakeline.services.kit.git import GitFailed, printable
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.merges import conflicts_between, conflicts_of_pairs
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

_DELIVERY = tuple(
    kind.WIRE for kind in (SessionStarted, SessionForked, SessionResumed, BaseMoved, TaskCompleted, SessionEnded)
)
"""They say where a session's repository is, and what it began and ended with."""


@dataclass(frozen=True)
class _Branch:
    """A delivered branch."""

    clone: Clone
    tree: str
    commit: str

    def changed_paths(self) -> ChangedPaths:
        changes = self.clone.git.changes(self.clone.repository.base_tree, self.tree)
        return ChangedPaths(paths=tuple(printable(path) for path, *_ in changes))

    def tip(self) -> str:
        """The delivered commit, or a stand-in on the same base if the clone lacks it, as when it was signed."""
        clone, repository = self.clone, self.clone.repository
        if clone.git.has(self.commit):
            return self.commit
        base = repository.base_commit or clone.commit(repository.base_tree, None, "base")
        return clone.commit(self.tree, base, "tip")


async def list_changed_paths(log: Log, cache: Path, request: ListChangedPaths) -> ChangedPaths:
    with suppress(GitFailed):
        return await asyncio.to_thread((await _as_left(log, cache, request.session_id)).changed_paths)
    return await asyncio.to_thread((await _restore(log, cache, request.session_id)).changed_paths)


async def try_merges(log: Log, cache: Path, request: TryMerges) -> TriedMerges:
    with suppress(GitFailed, Refused):
        branches = {name: await _as_left(log, cache, name) for name in dict.fromkeys(chain(*request.pairs))}
        if len(clones := {each.clone.path: each.clone for each in branches.values()}) == 1:
            commits = [(branches[ours].commit, branches[theirs].commit) for ours, theirs in request.pairs]
            found = await asyncio.to_thread(conflicts_of_pairs, clones.popitem()[1], commits)
            return TriedMerges(merges=tuple(TriedMerge(conflicts=tuple(paths)) for paths in found))
    return await _restore_and_merge(log, cache, request)


async def _restore_and_merge(log: Log, cache: Path, request: TryMerges) -> TriedMerges:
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


async def _as_left(log: Log, cache: Path, session_id: str) -> _Branch:
    """A branch in the clone that it was delivered from. That still has its files, unless the cache was deleted."""
    history = record.existing(await log.history(session_id, types=_DELIVERY), session_id)
    commit = _commit_of(session := fold(history))
    return _Branch(Clone(cache.resolve(), session.start.repository), session.head, commit)


def _commit_of(session: Session) -> str:
    if not (session.opened and session.ending and session.ending.commit):
        raise Refused("conflict", f"session {session.id} has delivered nothing")
    return session.ending.commit


async def _restore(log: Log, cache: Path, session_id: str) -> _Branch:
    trees = await RecordedTrees.read(log, cache, session_id, "merged", None)
    commit = _commit_of(session := trees.session)
    try:
        await trees.restore(session.base, session.head)
    except GitFailed as error:
        raise Refused("setup", f"git cannot restore the files of session {session_id}: {error}") from error
    return _Branch(trees.clone, session.head, commit)
