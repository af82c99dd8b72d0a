"""A delivered branch in the user's checkout: fetches it, signs it, and finds the commits that people added to it."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.bases import lost_base, not_signed
from wakeline.contracts.gateway import SessionSummary
from wakeline.contracts.history import Branches
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.workspace import BranchDelivered
from wakeline.services.kit.git import Git, GitFailed, git_problem
from wakeline.services.workspace.git.checkout import has_identity, is_older
from wakeline.services.workspace.git.delivery import receive, receive_without_base, sign_branch
from wakeline.services.workspace.git.signing import NotSigned, delivered_branches

GetPack = Callable[[str], Awaitable[bytes]]


async def fetch_branch(
    session: SessionSummary, delivered: BranchDelivered | None, folder: Path | None, get_pack: GetPack
) -> tuple[Path, SessionEnded]:
    """Returns the checkout's root, and the session's ending with the branch and the commit as they are there."""
    name, repository, ending = session.session_id, session.repository, session.ending
    if session.is_unfinished:
        raise Refused("conflict", f"session {name} is {session.status}, and has no branch until it ends")
    if not (repository and delivered and ending and ending.branch and ending.commit):
        raise Refused("conflict", f"session {name} delivered no branch")
    git = await asyncio.to_thread(target_checkout, repository, session.started, folder)
    if delivered.pack is None:
        if (tip := dict(delivered_branches(git, delivered.branch, ending.commit)).get(delivered.branch)) is None:
            raise Refused("conflict", f"session {name} delivered {delivered.branch} straight to {repository.root}")
        unsigned = ending.unsigned if tip == ending.commit else None
        return git.folder, ending.model_copy(update={"commit": tip, "unsigned": unsigned})
    here = await _receive(git, repository, delivered, await get_pack(delivered.pack), get_pack)
    reasons = (*ending.reasons, *lost_base(here.new_start, here.branch), *([not_signed(name)] if here.unsigned else []))
    changes = {"branch": here.branch, "commit": here.commits[-1], "unsigned": here.unsigned, "reasons": reasons}
    return git.folder, ending.model_copy(update=changes | {"new_start": here.new_start})


async def receive_branches(session: SessionSummary, made: Branches, folder: Path | None, get_pack: GetPack) -> Branches:
    """Make the branches that a server has packed for `wakeline branch`."""
    assert session.repository
    git = await asyncio.to_thread(target_checkout, session.repository, session.started, folder)
    pairs = zip(made.branches, made.packs, strict=True)
    here = [await _receive(git, session.repository, branch, pack, get_pack) for branch, pack in pairs]
    return Branches(repo=str(git.folder), branches=here)


async def _receive(
    git: Git, repository: Repository, delivered: BranchDelivered, pack: bytes, get_pack: GetPack
) -> BranchDelivered:
    base = repository.users_commit
    try:
        if repository.pack and base and not await asyncio.to_thread(git.has_files_of, base):
            sent = await get_pack(repository.pack)
            return await asyncio.to_thread(receive_without_base, git, repository, delivered, sent, pack)
        included = [await get_pack(repository.included.pack)] if repository.included else []
        return await asyncio.to_thread(receive, git, repository, delivered, *included, pack)
    except GitFailed as error:
        raise Refused("damaged", f"git cannot take the branch {delivered.branch}: {error}") from error


def sign_delivery(session: SessionSummary, folder: Path | None) -> tuple[Path, str, str]:
    """Returns the checkout's root, the branch and its new tip. This blocks, and may ask for a passphrase."""
    repository, ending = session.repository, session.ending
    if not (repository and ending and ending.branch and ending.commit):
        raise Refused("conflict", f"session {session.session_id} has delivered no branch")
    git = target_checkout(repository, session.started, folder)
    base = ending.new_start.commit if ending.new_start else repository.users_commit
    try:
        return git.folder, *sign_branch(git, base, ending.branch, ending.commit)
    except (NotSigned, GitFailed) as error:
        raise Refused("setup", f"{ending.branch} was not signed: {error}") from error


def target_checkout(repository: Repository, began: datetime, folder: Path | None) -> Git:
    """The checkout that is to get the branch: `folder`, or the one that was sent, or the current folder. Blocks."""
    if problem := git_problem():
        raise Refused("setup", problem)
    root, base = Path(repository.root), repository.users_commit
    # Without a base commit, nothing could show that the current folder is the same project.
    folder = (folder or (root if (root / ".git").exists() or base is None else Path())).absolute()
    try:
        git = Git.of_user(Path(Git.of_user(folder).text("rev-parse", "--show-toplevel")))
    except GitFailed as error:
        raise Refused("bad_request", f"{folder} is not in a git checkout; name one with --repo") from error
    is_recorded = git.folder == root and is_older(git, began)
    # A clone that is merely behind would get a branch on a made-up base, from which no pull request can be opened.
    is_behind = repository.url is not None and not _has_fetched_since(git, began)
    if base and not git.has(base) and (is_behind or not (is_recorded or has_identity(repository.at(str(git.folder))))):
        lacks = f"{git.folder} lacks the session's base commit {base[:12]}"
        raise Refused("conflict", f"{lacks}; `git fetch` it, or name another checkout with --repo")
    return git


def _has_fetched_since(git: Git, time: datetime) -> bool:
    mark = git.path_of("FETCH_HEAD")
    return mark.exists() and mark.stat().st_mtime > time.timestamp()


def added_commits(root: Path, ending: SessionEnded, onto: str) -> list[str]:
    """What people have put on a delivered branch, and `onto` lacks, the oldest first. Blocks."""
    user, branch = Git.of_user(root), f"refs/heads/{ending.branch}"
    listing = ("rev-list", "--reverse", "--no-merges", "--abbrev-commit", "--invert-grep", "--grep=^Wakeline-Session: ")
    return user.text(*listing, branch, f"^{ending.commit}", f"^{onto}", "--", ok=(0, 128)).split()
