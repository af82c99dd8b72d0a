"""The one change that Wakeline makes to the user's repository: a new branch."""

import asyncio
from collections.abc import Collection
from itertools import count

from wakeline.contracts.conductor import DeliveryRequested
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.client import Log
from wakeline.services.workspace.clone import Clone, copy_objects
from wakeline.services.workspace.git import Git, GitFailed
from wakeline.services.workspace.packs import pack_commits

_UNPACK = ("-c", "core.fsync=loose-object", "unpack-objects", "-q")


def deliver(clone: Clone, request: DeliveryRequested, seconds: int) -> BranchDelivered:
    """Done again after a crash, this makes the same commits and finds the branch that it made."""
    base, commits = clone.repository.base_commit, _commit(clone, request, seconds)
    tip = _tip(base, commits)
    # The user may have rewritten and pruned the base since the session started.
    shared = [base] if base and clone.user.resolve(f"{base}^{{commit}}") else []
    copy_objects(clone.git, clone.user, tip, shared, *_UNPACK)
    return BranchDelivered(branch=_create_branch(clone.user, request.branch, tip), commits=commits)


async def deliver_to_store(log: Log, clone: Clone, request: DeliveryRequested, seconds: int) -> BranchDelivered:
    """For a repository that was sent. Its owner makes the branch, with `receive`."""
    base, commits = clone.repository.base_commit, await asyncio.to_thread(_commit, clone, request, seconds)
    pack = await asyncio.to_thread(pack_commits, clone.git, _tip(base, commits), base)
    return BranchDelivered(branch=request.branch, commits=commits, pack=await log.put(pack))


def receive(git: Git, base: str | None, delivered: BranchDelivered, pack: bytes) -> str:
    """Gives the branch's name here. The pack is another machine's work, so git checks every object and link in it."""
    tip = _tip(base, delivered.commits)
    git.run(*_UNPACK, "--strict", stdin=pack)
    if (
        tuple(git.text("rev-list", "--reverse", tip, *([f"^{base}"] if base else []), "--").split())
        != delivered.commits
    ):
        raise GitFailed("its commits are not those that the session delivered")
    return _create_branch(git, git.text("check-ref-format", "--branch", delivered.branch), tip)


def _commit(clone: Clone, request: DeliveryRequested, seconds: int) -> tuple[str, ...]:
    tip, commits = clone.repository.base_commit, []
    for planned in request.commits:
        tip = clone.commit(planned.tree, tip, planned.message, seconds)
        commits.append(tip)
    return tuple(commits)


def _tip(base: str | None, commits: tuple[str, ...]) -> str:
    if (tip := commits[-1] if commits else base) is None:
        raise ValueError("there is no commit to deliver")
    return tip


def _create_branch(git: Git, wanted: str, tip: str) -> str:
    branches = _branches(git)
    while True:
        name = free_name(wanted, [name for name, commit in branches.items() if commit != tip], branches)
        if branches.get(name) == tip:
            return name
        try:
            # The empty old value makes git refuse a branch that has appeared meanwhile.
            patient = ("-c", "core.filesRefLockTimeout=5000", "-c", "core.fsync=reference")
            git.run(*patient, "update-ref", "--no-deref", "-m", "wakeline: deliver", f"refs/heads/{name}", tip, "")
        except GitFailed:
            before, branches = branches, _branches(git)
            if branches == before:
                raise
        else:
            return name


def free_name(wanted: str, taken: Collection[str], branches: Collection[str]) -> str:
    """git keeps branches as paths, so `a` rules out `a/b`, and `a/b` rules out `a`."""
    if any(wanted.startswith(f"{branch}/") for branch in branches):
        wanted = wanted.replace("/", "-")
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(n for n in names if n not in taken and not any(branch.startswith(f"{n}/") for branch in branches))


def _branches(git: Git) -> dict[str, str]:
    rows = git.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads").split("\n")
    return {name: commit for name, _, commit in (row.partition(" ") for row in rows if row)}
