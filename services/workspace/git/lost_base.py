"""What a branch starts from when the user's history has lost its base. Everything blocks.

It is always a commit with the base's own files. On any other, the branch would undo what the user has changed since.
"""

from wakeline.contracts.bases import NewStart
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git.signing import Commit

MAX_COMMITS_SEARCHED = 10_000


def new_start(user: Git, lost: Commit) -> NewStart:
    """History that the user has removed is never brought back, since they may have had to get rid of it."""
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


def is_rewritten(user: Git, base: str, base_name: str) -> bool:
    """git keeps an amended commit for weeks, so having the base does not mean that the user still wants it."""
    branch = user.resolve(f"refs/heads/{base_name}^{{commit}}")
    others = (*filter(None, [user.resolve(f"{base_name}^{{commit}}")]), "--branches", "--remotes", "--tags", "HEAD")
    return bool(user.text("rev-list", "-1", "--ignore-missing", base, "--not", *([branch] if branch else others), "--"))


def start_content(lost: Commit, start: NewStart) -> bytes:
    return lost.raw if start.kind == "restored" else lost.with_parent(None)
