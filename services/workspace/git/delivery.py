"""The one change that Wakeline makes to the user's repository: a new branch, or more commits on one that it made."""

from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.contracts.conductor import DeliveryRequested
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.workspace.git.clone import Clone, copy_objects
from wakeline.services.workspace.git.packs import pack_commits
from wakeline.services.workspace.git.program import Git, GitFailed

_UNPACK = ("-c", "core.fsync=loose-object", "unpack-objects", "-q")
_UPDATE = ("-c", "core.filesRefLockTimeout=5000", "-c", "core.fsync=reference", "update-ref", "--no-deref")


def deliver(clone: Clone, request: DeliveryRequested, seconds: int) -> BranchDelivered:
    """Done again after a crash, this makes the same commits and finds the branch that it made."""
    base, commits = clone.repository.base_commit, _commit(clone, request, seconds)
    tip = _tip(base, commits)
    # The user may have rewritten and pruned the base since the session started.
    own = clone.repository.users_commit
    shared = [own] if own and clone.user.resolve(f"{own}^{{commit}}") else []
    copy_objects(clone.git, clone.user, tip, shared, *_UNPACK)
    return BranchDelivered(
        branch=_place(clone.user, request.branch, commits or (tip,), request.extends), commits=commits
    )


def pack_delivery(clone: Clone, request: DeliveryRequested, seconds: int) -> tuple[BranchDelivered, bytes]:
    """For a repository that was sent. Its owner makes the branch, with `receive`."""
    base, commits = clone.repository.base_commit, _commit(clone, request, seconds)
    pack = pack_commits(clone.git, _tip(base, commits), base)
    return BranchDelivered(branch=request.branch, commits=commits, pack=digest_of(pack), extends=request.extends), pack


def receive(git: Git, base: str | None, delivered: BranchDelivered, *packs: bytes) -> str:
    """Gives the branch's name here. The packs come from another machine, so git checks every object and link."""
    tip = _tip(base, delivered.commits)
    for pack in packs:
        git.run(*_UNPACK, "--strict", stdin=pack)
    received = git.text("rev-list", "--reverse", tip, *([f"^{base}"] if base else []), "--").split()
    if tuple(received) != delivered.commits:
        raise GitFailed("its commits are not those that the session delivered")
    name = git.text("check-ref-format", "--branch", delivered.branch)
    return _place(git, name, delivered.commits or (tip,), delivered.extends)


def _commit(clone: Clone, request: DeliveryRequested, seconds: int) -> tuple[str, ...]:
    tip, commits = clone.repository.base_commit, []
    for planned in request.commits:
        tip = clone.commit(planned.tree, tip, planned.message, planned.seconds or seconds)
        commits.append(tip)
    return tuple(commits)


def _tip(base: str | None, commits: tuple[str, ...]) -> str:
    if (tip := commits[-1] if commits else base) is None:
        raise ValueError("there is no commit to deliver")
    return tip


def _place(git: Git, wanted: str, commits: tuple[str, ...], extends: Collection[str]) -> str:
    """Moves a branch only forward, only from where a delivery left it, and never under someone's feet."""
    now = _branches(git).get(wanted)
    if now and now in extends and now in commits and not _is_in_use(git, f"refs/heads/{wanted}"):
        # If this fails because the branch has just moved, a new name is found below.
        with suppress(GitFailed):
            git.run(*_UPDATE, "-m", "wakeline: follow up", f"refs/heads/{wanted}", commits[-1], now)
    return _create_branch(git, wanted, commits[-1])


def _is_in_use(git: Git, ref: str) -> bool:
    """A worktree that is rebasing or bisecting a branch has a detached head, and will return to the branch."""
    if f"branch {ref}" in git.text("worktree", "list", "--porcelain").split("\n"):
        return True
    common = Path(git.folder, git.text("rev-parse", "--git-common-dir"))
    notes = (f"{place}{name}" for place in ("", "worktrees/*/") for name in ("rebase-*/head-name", "BISECT_START"))
    held = {path.read_text(errors="replace").strip() for note in notes for path in common.glob(note)}
    return not held.isdisjoint({ref, ref.removeprefix("refs/heads/")})


def _create_branch(git: Git, wanted: str, tip: str) -> str:
    branches = _branches(git)
    while True:
        name = free_name(wanted, [name for name, commit in branches.items() if commit != tip], branches)
        if branches.get(name) == tip:
            return name
        try:
            # The empty old value makes git refuse a branch that has appeared meanwhile.
            git.run(*_UPDATE, "-m", "wakeline: deliver", f"refs/heads/{name}", tip, "")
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
