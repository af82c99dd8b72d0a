"""What takes the place of the user's checkout when a repository was sent: its base commit, with no files beside it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wakeline.contracts.repository import Repository
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace import folders
from wakeline.services.workspace.git import repair
from wakeline.services.workspace.git.clone import Clone, sent_folder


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


def is_whole(clone: Clone, *, thoroughly: bool = False) -> bool:
    """Blocks."""
    with _locked(clone):
        return _is_whole(clone, thoroughly=thoroughly)


def _is_whole(clone: Clone, *, thoroughly: bool = False) -> bool:
    own = clone.user.folder / ".git"
    if not (own / repair.INVENTORY).exists() or repair.discard_damaged(own, clone.object_format, thoroughly=thoroughly):
        return False
    try:
        Git.private(own).run("ls-files", "--unmerged")
    except GitFailed:
        return False
    return (own / "index").exists()


@contextmanager
def _locked(clone: Clone) -> Iterator[None]:
    clone.user.folder.parent.mkdir(parents=True, exist_ok=True)
    with clone.user.folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def unpack(clone: Clone, pack: bytes) -> None:
    """Blocks."""
    folder, repository = clone.user.folder, clone.repository
    with _locked(clone):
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
        repair.take_inventory(folder / ".git")
