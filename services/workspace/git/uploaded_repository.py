"""The stand-in for the user's checkout when a repository was uploaded: its base commit, with no files. All blocks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace import folders
from wakeline.services.workspace.git import repair
from wakeline.services.workspace.git.clone import Clone


@contextmanager
def in_use(clone: Clone, retention_days: int) -> Iterator[None]:
    """Keep an upload's folder while the block runs. Afterwards, delete those that no session has used lately."""
    if clone.repository.pack is None:
        yield
        return
    folder = clone.path.parent
    with folders.occupied(folder):
        yield
    folders.prune(folder.parent, retention_days, folder)


def is_intact(clone: Clone, *, thoroughly: bool = False) -> bool:
    with folders.lock_file(clone.user.folder.with_suffix(".lock")):
        return _is_intact(clone, thoroughly=thoroughly)


def _is_intact(clone: Clone, *, thoroughly: bool = False) -> bool:
    own = clone.user.folder / ".git"
    if not (own / repair.INVENTORY).exists() or repair.discard_damaged(own, clone.object_format, thoroughly=thoroughly):
        return False
    try:
        Git.private(own).run("ls-files", "--unmerged")
    except GitFailed:
        return False
    return (own / "index").exists()


def unpack(clone: Clone, pack: bytes) -> None:
    folder, repository = clone.user.folder, clone.repository
    with folders.lock_file(clone.user.folder.with_suffix(".lock")):
        if _is_intact(clone):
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
