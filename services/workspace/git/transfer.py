"""Copies commits from one repository into another. Everything blocks."""

import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from wakeline.services.kit.git import Git, GitFailed, lines
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git.repair import set_shallow_commits, shallow_commits
from wakeline.services.workspace.git.signing import read


def copy_commit(source: Git, clone: Git, commit: str) -> bool:
    """Copy a commit with its history, if the source has it. Returns whether the clone then has all of its files."""
    with suppress(GitFailed):
        _deepen(source, clone)
    fetched = [ref.name for ref in (clone.folder / "refs/bases").iterdir()]
    if commit in fetched and clone.has_files_of(commit):
        return True
    if not source.has(commit):
        return False
    shared = _present(source, (each for each in fetched if each != commit))
    _copy_history(source, clone, [commit], shared)
    # What came from a shallow, partial or damaged clone lacks parts of its history, perhaps those needed.
    is_complete = clone.has_files_of(commit)
    if shared and not is_complete:
        _copy_history(source, clone, [commit], ())
        is_complete = clone.has_files_of(commit)
    _update_shallow(clone, _shallow_commits_of(source))
    (clone.folder / "refs/bases" / commit).write_text(f"{commit}\n")
    return is_complete


def copy_missing_files(source: Git, clone: Git, commit: str) -> bool:
    """For a commit that was restored from the store: mark it as shallow, and copy any file that was not stored."""
    if clone.has(commit):
        try:
            clone.run("rev-list", "--quiet", commit)
        except GitFailed:
            set_shallow_commits(clone.folder, shallow_commits(clone.folder) | {commit})
    with suppress(GitFailed):
        missing = clone.text("rev-list", "--objects", "--quiet", "--missing=print", f"{commit}^{{tree}}").split()
        if present := _present(source, (id.removeprefix("?") for id in missing), "blob"):
            _copy_into_a_pack(source, clone, lines(present))
    return clone.has_files_of(commit)


def forget_fetched(clone: Git) -> None:
    """Forget which commits were copied, so that each is copied again with its whole history."""
    for ref in (clone.folder / "refs/bases").iterdir():
        remove_folder(ref)
    set_shallow_commits(clone.folder, frozenset())


def _present(git: Git, ids: Iterable[str], kind: str = "commit") -> list[str]:
    return [each.id for each in git.existing(list(ids)) if each.kind == kind]


def _shallow_commits_of(source: Git) -> frozenset[str]:
    return shallow_commits(source.path_of("shallow").parent)


def _deepen(source: Git, clone: Git) -> None:
    """Copy the history that a shallow source has fetched since. Later copies take it that the clone has it."""
    if ends := shallow_commits(clone.folder):
        sources_ends = _shallow_commits_of(source)
        if deepened := _present(source, ends - sources_ends):
            _copy_history(source, clone, deepened, ())
            _update_shallow(clone, sources_ends)


def _update_shallow(clone: Git, more: frozenset[str]) -> None:
    """Add to the clone's shallow commits, and drop those whose parents it now has."""
    ends = read(clone, _present(clone, shallow_commits(clone.folder) | more))
    present = set(_present(clone, {parent for end in ends for parent in end.header("parent")}))
    set_shallow_commits(clone.folder, frozenset(end.id for end in ends if not present.issuperset(end.header("parent"))))


def copy_objects(source: Git, target: Git, tip: str, shared: Iterable[str], *receiver: str) -> None:
    """Unlike a fetch or a push, this runs no hook, writes no ref, and takes shallow and partial clones as they are."""
    with tempfile.TemporaryFile() as pack:
        with _objects_of(source, [tip], shared, missing="allow-promisor") as listed:
            source.write_to(pack, "pack-objects", "--stdout", "-q", stdin=listed)
        target.run(*receiver, stdin=pack)


def _copy_history(source: Git, clone: Git, tips: Sequence[str], shared: Collection[str]) -> None:
    """Left to find the objects itself, pack-objects is quicker, but stops at the first tree that the source lacks."""
    try:
        as_the_source = clone.using(GIT_SHALLOW_FILE=str(source.path_of("shallow").absolute()))
        _copy_into_a_pack(source, as_the_source, _revisions(tips, shared), "--revs", "--missing=allow-any")
    except GitFailed:
        with _objects_of(source, tips, shared, missing="allow-any") as listed:
            _copy_into_a_pack(source, clone, listed)


def _revisions(tips: Sequence[str], shared: Iterable[str]) -> bytes:
    return lines([*tips, *(f"^{commit}" for commit in shared)])


@contextmanager
def _objects_of(source: Git, tips: Sequence[str], shared: Iterable[str], *, missing: str) -> Iterator[BinaryIO]:
    revisions = _revisions(tips, shared)
    with tempfile.TemporaryFile() as listed:
        try:
            source.write_to(listed, "rev-list", "--objects", "--stdin", f"--missing={missing}", stdin=revisions)
            yield listed
        except GitFailed as error:
            raise GitFailed(f"commit {tips[0][:12]} cannot be read from {source.folder}: {error}") from error


def _copy_into_a_pack(source: Git, clone: Git, listed: bytes | BinaryIO, *options: str) -> None:
    """Objects are copied as they are packed, and checked by their CRCs. index-pack would inflate and hash each one."""
    quoted = re.sub(r'["\\]', r"\\\g<0>", str(source.path_of("objects").absolute()))
    packing = ("pack-objects", "-q", "--non-empty", "--delta-base-offset", "--window=0", "--compression=1")
    reading_both = clone.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{quoted}"')
    reading_both.run(*packing, *options, "objects/pack/pack", stdin=listed)
