"""The one change that Wakeline makes to the user's repository: a new branch."""

from collections.abc import Collection
from itertools import count

from wakeline.contracts.conductor import DeliveryRequested
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.workspace.clone import Clone, copy_objects
from wakeline.services.workspace.git import Git, GitFailed


def deliver(clone: Clone, request: DeliveryRequested, seconds: int) -> BranchDelivered:
    """Done again after a crash, this makes the same commits and finds the branch that it made."""
    tip = base = clone.repository.base_commit
    commits = []
    for planned in request.commits:
        tip = clone.commit(planned.tree, tip, planned.message, seconds)
        commits.append(tip)
    if tip is None:
        raise ValueError("there is no commit to deliver")
    # The user may have rewritten and pruned the base since the session started.
    shared = [base] if base and clone.user.resolve(f"{base}^{{commit}}") else []
    copy_objects(clone.git, clone.user, tip, shared, "-c", "core.fsync=loose-object", "unpack-objects", "-q")
    return BranchDelivered(branch=_create_branch(clone.user, request.branch, tip), commits=tuple(commits))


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
