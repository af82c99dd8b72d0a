"""What takes the place of the user's checkout when a repository was sent: its base commit, with no files beside it."""

import asyncio
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.session import Repository
from wakeline.event_store.client import Log
from wakeline.services.workspace import folders
from wakeline.services.workspace.git.clone import Clone, sent_folder
from wakeline.services.workspace.git.program import Git, GitFailed


async def prepare_clone(log: Log, clone: Clone) -> None:
    if clone.repository.pack and not _is_whole(clone):
        await asyncio.to_thread(_unpack, clone, await log.get(clone.repository.pack))
    digests = [base.included.pack for base in clone.bases if base.included and not base.pack]
    digests += [base.candidate.pack for base in clone.bases if base.candidate and base.candidate.pack]
    await asyncio.to_thread(clone.prepare, {digest: await _intact(log, digest) for digest in digests})


async def _intact(log: Log, digest: str) -> bytes:
    if await log.is_purged(digest):
        raise Refused("conflict", "a secret was purged from the changes that this session started from")
    return await log.get(digest)


@contextmanager
def keeping(cache: Path, repository: Repository, retention_days: int) -> Iterator[None]:
    """Each base that is sent gets a folder of its own, so those that no session has used lately are removed."""
    if repository.pack is None:
        yield
        return
    folder = sent_folder(cache, repository)
    with folders.occupied(folder):
        yield
    folders.prune(folder.parent, retention_days, folder)


def _is_whole(clone: Clone) -> bool:
    return (clone.user.folder / ".git" / "index").exists()


def _unpack(clone: Clone, pack: bytes) -> None:
    folder, repository = clone.user.folder, clone.repository
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_whole(clone):
            return
        folders.remove_folder(folder)
        folder.mkdir()
        git = Git.private(folder).using(GIT_DIR=str(folder / ".git"), GIT_WORK_TREE=str(folder))
        git.run("init", "--template=", f"--object-format={clone.object_format}")
        git.run("index-pack", "--stdin", stdin=pack)
        objects = git.text("cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)")
        if commits := [line.removeprefix("commit ") for line in objects.split("\n") if line.startswith("commit ")]:
            (folder / ".git" / "shallow").write_text("".join(f"{commit}\n" for commit in commits))
        base = repository.base_commit
        if base and git.resolve(f"{base}^{{tree}}") != repository.base_tree:
            raise GitFailed(f"the pack that was sent does not hold the base commit {base[:12]}")
        # git finds a tree's attributes in the index when there are no files.
        git.run("read-tree", base or "--empty")
