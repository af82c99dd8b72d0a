"""Changes between trees, outside the merge queue. Nothing here is recorded. Every function blocks."""

from wakeline.services.kit.git import GitFailed
from wakeline.services.workspace.git.clone import Clone


def exact(clone: Clone, before: str, after: str) -> bytes:
    """A patch from which `git apply` makes `after`, byte for byte."""
    return clone.git.run("diff-tree", "-r", "--no-renames", "--patch", "--binary", before, after)


def combine(clone: Clone, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The three-way merge, and where it conflicts."""
    if base == ours:
        return theirs, []
    root = clone.commit(base, None, "base")
    report = clone.merge(clone.commit(ours, root, "ours"), clone.commit(theirs, root, "theirs"))
    if not report:
        raise GitFailed(f"git could not merge trees {ours[:12]} and {theirs[:12]}")
    # git adds its messages only to a merge that conflicts, and a renamed folder's conflict names no file.
    listed, has_messages, _ = report.partition(b"\0\0")
    tree, *paths = listed.rstrip(b"\0").decode(errors="replace").split("\0")
    return tree, paths or (["a renamed folder"] if has_messages else [])
