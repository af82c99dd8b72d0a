"""Makes the tree on which a commit's tests judge a session's work. The user's repository gets none of it."""

import asyncio
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.event_store.client import Log
from wakeline.services.workspace.git.candidates import with_candidates_files
from wakeline.services.workspace.git.packs import Packed
from wakeline.services.workspace.git.tree_files import GitTree
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.split.trees import with_tests_of


async def with_work_of(log: Log, cache: Path, repository: Repository, session_id: str) -> Repository:
    """The repository, with the session's code in the place of its candidate's, and that tree's pack in the store."""
    trees = await RecordedTrees.read(log, cache, session_id, "tested", None)
    session, clone, candidate = trees.session, trees.clone, repository.candidate
    assert candidate, "a request with `work_of` has `check`"
    if session.ending is None:
        raise Refused("conflict", f"session {session_id} has not ended, so its work cannot be tested yet")
    if session.base != repository.base_tree:
        raise Refused("invalid", f"session {session_id} did not start from the base of {candidate.name}")
    work = session.head if session.ending.commit else session.base
    await trees.restore(work)

    def pack() -> Packed:
        clone.add_pack(*with_candidates_files(Packed(repository), log.secrets).packs)
        base, own, theirs = (GitTree(clone, tree) for tree in (session.base, work, candidate.tree))
        tree = with_tests_of(clone, base, own, theirs, session.commands)
        mixed = candidate.model_copy(update={"tree": tree, "work_of": session_id})
        return with_candidates_files(Packed(repository.model_copy(update={"candidate": mixed})), log.secrets, clone.git)

    packed = await asyncio.to_thread(pack)
    await log.put(*packed.packs)
    return packed.repository
