"""Gets a session's clone ready: from the user's checkout or upload if that has the base, or else from the store."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.event_store.bases import Base, find_base
from wakeline.event_store.client import Log
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.kit.git_cancellation import run_cancellable
from wakeline.services.kit.text import one_line
from wakeline.services.workspace import folders
from wakeline.services.workspace.git import repair
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.snapshots.bases import restore_base


@dataclass(frozen=True)
class Gap:
    """A file of a base that neither the user's repository nor the store can give."""

    path: str
    stand_in: str | None
    """The id of the file's blob after a purge changed it. None for a file that was too large to store."""
    is_current: bool
    """The file is in the session's current base, not in one that `sync` has moved away from."""

    @property
    def cause(self) -> str:
        name = one_line(self.path, 300) or "the base commit"
        return f"a secret was purged from {name}" if self.stand_in else f"{name} was too large to store"


def refuse_to_run_with(gaps: Iterable[Gap]) -> None:
    if causes := [gap.cause for gap in gaps if gap.is_current]:
        lost = f"your repository no longer has the session's base, and {'; '.join(causes[:5])}"
        raise Refused("conflict", f"{lost}. So nothing can run on it, but `checkout`, `diff` and `sync` work")


async def prepare_clone(log: Log, clone: Clone, *, thoroughly: bool = False) -> list[Gap]:
    """Returns the files that cannot be had. `thoroughly` checks every cached object, not only the recent ones."""
    own = clone.repository
    if own.pack and not await asyncio.to_thread(_is_upload_intact, clone, thoroughly=thoroughly):
        await asyncio.to_thread(_unpack_upload, clone, await log.get(own.pack))
    digests = [base.included.pack for base in clone.bases if base.included and not base.pack]
    digests += [base.candidate.pack for base in clone.bases if base.candidate and base.candidate.pack]
    packs = {digest: await _unpurged_pack(log, digest) for digest in digests}
    lacking = await run_cancellable(partial(clone.prepare, packs, thoroughly=thoroughly))
    current = own.base_commit if own.pack else own.users_commit
    restored: dict[str, list[Gap]] = {}
    # A base's submodules are known only once it is there.
    while base := await _first_stored(log, {root: path for root, path in lacking.items() if root not in restored}):
        found = dict.fromkeys(base.listing.too_large) | await restore_base(log, clone, base.listing)
        is_current = base.root == current or (bool(base.folder) and current in restored)
        restored[base.root] = [Gap(base.folder + path, blob, is_current) for path, blob in found.items()]
        lacking = await asyncio.to_thread(clone.prepare, packs)
    if current in lacking and current not in restored:
        raise base_is_lost(own, clone.copy_error)
    return [gap for root in lacking for gap in restored.get(root, ())]


def base_is_lost(repository: Repository, copy_error: str | None = None) -> Refused:
    commit = (repository.users_commit or "")[:12]
    where = f"cannot be read from {repository.root} ({copy_error})" if copy_error else f"is not in {repository.root}"
    remedy = "name a clone that has it with --repo"
    return Refused("setup", f"the session's base commit {commit} {where}, and its files were never stored; {remedy}")


async def _first_stored(log: Log, folders: dict[str, str]) -> Base | None:
    for root, folder in folders.items():
        if base := await find_base(log, root, folder):
            return base
    return None


async def _unpurged_pack(log: Log, digest: str) -> bytes:
    if await log.is_purged(digest):
        raise Refused("conflict", "a secret was purged from the changes that this session started from")
    return await log.get(digest)


@contextmanager
def upload_in_use(clone: Clone, retention_days: int) -> Iterator[None]:
    """Keep an upload's folder while the block runs. Afterwards, delete those that no session has used lately."""
    if clone.repository.pack is None:
        yield
        return
    folder = clone.user.folder.parent
    with folders.occupied(folder):
        yield
    folders.prune(folder.parent, retention_days, folder)


def _is_upload_intact(clone: Clone, *, thoroughly: bool = False) -> bool:
    with folders.lock_file(clone.user.folder.with_suffix(".lock")):
        return _check_upload(clone, thoroughly=thoroughly)


def _check_upload(clone: Clone, *, thoroughly: bool = False) -> bool:
    own = clone.user.folder / ".git"
    if not (own / repair.INVENTORY).exists() or repair.discard_damaged(own, clone.object_format, thoroughly=thoroughly):
        return False
    try:
        Git.private(own).run("ls-files", "--unmerged")
    except GitFailed:
        return False
    return (own / "index").exists()


def _unpack_upload(clone: Clone, pack: bytes) -> None:
    """An uploaded repository has no checkout here, so one with its base commit and no files takes its place."""
    folder, repository = clone.user.folder, clone.repository
    with folders.lock_file(clone.user.folder.with_suffix(".lock")):
        if _check_upload(clone):
            return
        folders.remove_folder(folder)
        folder.mkdir()
        git = Git.private(folder).using(GIT_DIR=str(folder / ".git"), GIT_WORK_TREE=str(folder))
        git.run("init", "--template=", f"--object-format={clone.object_format}")
        git.run("index-pack", "--stdin", stdin=pack)
        objects = git.text("cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
        repair.set_shallow_commits(folder / ".git", frozenset(re.findall(r"(?m)^commit (\w+)", objects)))
        base = repository.base_commit
        if base and git.resolve(f"{base}^{{tree}}") != repository.base_tree:
            raise GitFailed(f"the pack that was sent does not hold the base commit {base[:12]}")
        # git finds a tree's attributes in the index when there are no files.
        git.run("read-tree", base or "--empty")
        repair.take_inventory(folder / ".git")
