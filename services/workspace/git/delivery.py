"""The one change that Wakeline makes to the user's repository: a new branch, or more commits on one that it made."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count, takewhile

from wakeline.contracts.base import digest_of
from wakeline.contracts.bases import NewStart
from wakeline.contracts.conductor import DeliveryRequested
from wakeline.contracts.repository import Repository
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git import signing
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.packs import object_format, pack_commits
from wakeline.services.workspace.git.repair import set_shallow_commits
from wakeline.services.workspace.git.signing import Commit, NotSigned, Signer
from wakeline.services.workspace.git.transfer import copy_objects

MAX_COMMITS_SEARCHED = 10_000
_UNPACK = ("-c", "core.fsync=loose-object", "unpack-objects", "-q")
_UPDATE = ("-c", "core.filesRefLockTimeout=5000", "-c", "core.fsync=reference", "update-ref", "--no-deref")


def deliver(clone: Clone, request: DeliveryRequested, seconds: int) -> BranchDelivered:
    """Make the branch in the user's repository. After a crash, this finds the commits and the branch that it made."""
    base, commits = clone.repository.base_commit, _commit(clone, request, seconds)
    tip = _tip(base, commits)
    delivery = BranchDelivered(branch=request.branch, commits=commits, extends=request.extends)
    own = clone.repository.users_commit
    if own and not clone.user.has_files_of(own):
        return _branch_without_base(clone.git, clone.user, own, tip, delivery)
    copy_objects(clone.git, clone.user, tip, [own] if own else [], *_UNPACK)
    return _branch_on_base(clone.user, clone.repository, tip, delivery)


def withhold(clone: Clone, request: DeliveryRequested, seconds: int) -> BranchDelivered:
    return BranchDelivered(branch=request.branch, commits=_commit(clone, request, seconds), withheld=True)


def pack_delivery(clone: Clone, request: DeliveryRequested, seconds: int) -> tuple[BranchDelivered, bytes]:
    """Pack the commits for a repository that was uploaded. Its owner makes the branch, with `receive`."""
    base, commits = clone.repository.base_commit, _commit(clone, request, seconds)
    pack = pack_commits(clone.git, _tip(base, commits), base)
    return BranchDelivered(branch=request.branch, commits=commits, pack=digest_of(pack), extends=request.extends), pack


def receive(git: Git, repository: Repository, delivered: BranchDelivered, *packs: bytes) -> BranchDelivered:
    """Make a branch from packs. Returns the delivery with the branch's name and commits as they are here."""
    tip, checked = _unpack_checked(git, repository, delivered, packs)
    return _branch_on_base(git, repository, tip, checked)


def receive_without_base(
    git: Git, repository: Repository, delivered: BranchDelivered, sent: bytes, pack: bytes
) -> BranchDelivered:
    """Make a branch in a checkout that has lost the base commit. `sent` is the pack that was uploaded."""
    assert repository.base_commit is not None
    with Git.temporary(object_format(repository)) as source:
        source.run("index-pack", "--stdin", stdin=sent)
        set_shallow_commits(source.folder, frozenset([repository.base_commit]))
        tip, checked = _unpack_checked(source, repository, delivered, [pack])
        return _branch_without_base(source, git, repository.base_commit, tip, checked)


def _unpack_checked(
    git: Git, repository: Repository, delivered: BranchDelivered, packs: Sequence[bytes]
) -> tuple[str, BranchDelivered]:
    """The packs come from another machine, so git checks every object and link."""
    base = repository.base_commit
    tip = _tip(base, delivered.commits)
    for pack in packs:
        git.run(*_UNPACK, "--strict", stdin=pack)
    received = git.text("rev-list", "--reverse", tip, *([f"^{base}"] if base else []), "--").split()
    if tuple(received) != delivered.commits:
        raise GitFailed("its commits are not those that the session delivered")
    return tip, delivered.model_copy(update={"branch": git.text("check-ref-format", "--branch", delivered.branch)})


def _branch_on_base(user: Git, repository: Repository, tip: str, delivery: BranchDelivered) -> BranchDelivered:
    base = repository.users_commit
    start = NewStart(commit=base, kind="restored") if base and is_rewritten(user, base, repository) else None
    return _make_branch(user, base, tip, delivery).model_copy(update={"new_start": start})


def _branch_without_base(source: Git, user: Git, base: str, tip: str, delivery: BranchDelivered) -> BranchDelivered:
    """Give the commits a new start, since the user has lost the base. Their trees stay as they were checked."""
    (lost,), commits = signing.read(source, [base]), signing.chain(source, base, tip)
    start = new_start(user, lost)
    files = lost.header("tree")
    if start.kind != "same_files":
        copy_objects(source, user, files[0], (), *_UNPACK)
        content = lost.raw if start.kind == "restored" else lost.with_parent(None)
        user.run("hash-object", "-w", "-t", "commit", "--stdin", stdin=content)
    for commit in commits:
        copy_objects(source, user, commit.header("tree")[0], files, *_UNPACK)
    made, _ = signing.copy_commits(user, commits, start.commit, None)
    return _make_branch(user, start.commit, _tip(start.commit, tuple(made)), delivery).model_copy(
        update={"new_start": start}
    )


def sign_branch(git: Git, base: str | None, delivered: str, commit: str) -> tuple[str, str]:
    """Sign a delivered branch, and return its name and new tip. No tree changes, so it may be checked out."""
    if (holder := next(signing.delivered_branches(git, delivered, commit), None)) is None:
        raise NotSigned(f"no branch of {git.folder} is as the session left it; fetch it, or name its latest follow-up")
    name, tip = holder
    if _is_rebased_or_bisected(git, ref := f"refs/heads/{name}"):
        raise NotSigned("it is being rebased or bisected; finish that first")
    commits = signing.chain(git, base, tip)
    signed = list(takewhile(lambda each: each.is_signed, commits))
    signer = Signer(git, interactive=True, trusts_the_checkout=not _may_hold_agents_files(git, base, tip))
    made, failure = signing.copy_commits(git, commits[len(signed) :], signed[-1].id if signed else base, signer)
    if failure:
        raise NotSigned(failure)
    if made:
        git.run(*_UPDATE, "-m", "wakeline: sign", ref, made[-1], tip)
    return name, made[-1] if made else tip


def _may_hold_agents_files(git: Git, base: str | None, tip: str) -> bool:
    """Whether, since the base, the checkout took a commit of Wakeline's or changed a file that the branch changes."""
    since = ("HEAD", *([f"^{base}"] if base else []), "--")
    if git.resolve("HEAD") and git.text("rev-list", "-1", "--grep=^Wakeline-Session: ", *since):
        return True
    paths = git.text("log", "-z", "--format=", "--name-only", "--no-renames", f"{base}..{tip}" if base else tip, "--")
    there = {path for path in paths.split("\0") if path and os.path.lexists(git.folder / path)}
    if base is None:
        return bool(there)
    changed = git.records("diff", "-z", "--name-only", "--no-renames", base, "--")
    return not there <= set(git.records("ls-tree", "-r", "-z", "--name-only", base)) - set(changed)


def _make_branch(git: Git, base: str | None, tip: str, delivery: BranchDelivered) -> BranchDelivered:
    """Makes the branch from unsigned commits that the repository has. `base` is the user's own commit below them."""
    wanted, signer = signing.chain(git, base, tip), Signer(git)
    former = signing.read(git, [each for each in delivery.extends if git.commit_of(each)])
    tips = [*signing.branches_named_like(git, delivery.branch).values(), *(each.id for each in reversed(former))]
    there = signing.longest_shared(git, base, wanted, tips)
    onto = there[-1].id if there else base
    made, unsigned = signing.copy_commits(git, wanted[len(there) :], onto, signer if signer.is_enabled else None)
    if signer.is_enabled and not all(each.is_signed for each in there):
        unsigned = unsigned or "an earlier delivery left them unsigned"
    ids = (*(each.id for each in there), *made) or (tip,)
    extends = [each.id for each in there if any(each.content == earlier.content for earlier in former)]
    branch = _move_or_create_branch(git, delivery.branch, ids, extends)
    return BranchDelivered(branch=branch, commits=ids[len(ids) - len(delivery.commits) :], unsigned=unsigned)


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


def _move_or_create_branch(git: Git, wanted: str, commits: tuple[str, ...], extends: Collection[str]) -> str:
    """A branch is moved only forward, only from where a delivery left it, and only if no worktree is using it."""
    now = signing.branches(git).get(wanted)
    if now and now in extends and not _is_in_use(git, f"refs/heads/{wanted}"):
        # If this fails because the branch has just moved, a new name is found below.
        with suppress(GitFailed):
            git.run(*_UPDATE, "-m", "wakeline: follow up", f"refs/heads/{wanted}", commits[-1], now)
    return _create_branch(git, wanted, commits[-1])


def _is_in_use(git: Git, ref: str) -> bool:
    return f"branch {ref}" in git.text("worktree", "list", "--porcelain").split("\n") or _is_rebased_or_bisected(
        git, ref
    )


def _is_rebased_or_bisected(git: Git, ref: str) -> bool:
    """A worktree that is rebasing or bisecting a branch has a detached head, and will return to the branch."""
    common = git.common_folder()
    notes = (f"{place}{name}" for place in ("", "worktrees/*/") for name in ("rebase-*/head-name", "BISECT_START"))
    held = {path.read_text(errors="replace").strip() for note in notes for path in common.glob(note)}
    return not held.isdisjoint({ref, ref.removeprefix("refs/heads/")})


def _create_branch(git: Git, wanted: str, tip: str) -> str:
    branches = signing.branches(git)
    while True:
        name = free_name(wanted, [name for name, commit in branches.items() if commit != tip], branches)
        if branches.get(name) == tip:
            return name
        try:
            # The empty old value makes git refuse a branch that has appeared meanwhile.
            git.run(*_UPDATE, "-m", "wakeline: deliver", f"refs/heads/{name}", tip, "")
        except GitFailed:
            before, branches = branches, signing.branches(git)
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


def new_start(user: Git, lost: Commit) -> NewStart:
    """Choose the commit that replaces a lost base. History that the user removed is never brought back."""
    (tree,) = lost.header("tree")
    alone = user.text("hash-object", "-t", "commit", "--stdin", stdin=lost.with_parent(None))
    search = ("rev-list", "--no-commit-header", "--format=%T %H", f"--max-count={MAX_COMMITS_SEARCHED}")
    rows = user.text(*search, "--ignore-missing", "--branches", "--remotes", "HEAD", "--").splitlines()
    same_files = [commit for files, commit in map(str.split, rows) if files == tree and commit not in (alone, lost.id)]
    if same_files:
        return NewStart(commit=same_files[-1], kind="same_files")
    if all(user.has_files_of(parent) for parent in lost.header("parent")):
        return NewStart(commit=lost.id, kind="restored")
    return NewStart(commit=alone, kind="no_history")


def is_rewritten(user: Git, base: str, repository: Repository) -> bool:
    """Whether the base is no longer on its branch. git keeps an amended commit for weeks, so it may still exist."""
    base_name, place = repository.base_name, "remotes/origin" if repository.url else "heads"
    branch = user.commit_of(f"refs/{place}/{base_name}")
    others = (*filter(None, [user.commit_of(base_name)]), "--branches", "--remotes", "--tags", "HEAD")
    return bool(user.text("rev-list", "-1", "--ignore-missing", base, "--not", *([branch] if branch else others), "--"))
