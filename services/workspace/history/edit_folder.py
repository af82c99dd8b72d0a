"""The folder of a manual edit: writes a tree into it, and stores the person's changes as a snapshot."""

import asyncio
import os
import posixpath
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.workspace import Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import GitFailed, printable
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git import merges
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.line_endings import LineEndings
from wakeline.services.workspace.git.listings import DELETED, LINK, SUBMODULE, Entry
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.inside.moves import places_after_moves
from wakeline.services.workspace.sandboxes.defaults import LITTER
from wakeline.services.workspace.snapshots import changes
from wakeline.services.workspace.snapshots.changes import Change
from wakeline.services.workspace.snapshots.storage import record_tree

RUN_ON_OPENING = {
    *(".git", ".vscode", ".devcontainer", ".devcontainer.json", ".idea", ".run", ".zed", ".helix", ".fleet"),
    *(".vim", ".vimrc", ".lvimrc", ".exrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals.el", ".dir-locals-2.el"),
    *(".envrc", ".mise.toml", "mise.toml", ".cursor", ".claude", ".mcp.json"),
}
"""Settings that name commands for an editor or a shell to run when it opens a folder."""
PROJECT_FILES = (".code-workspace", ".sublime-project")
EDITOR_TEMP_FILES = (".*.sw[a-p]", "*~", ".#*", r"\#*#")
REASONS = {changes.IN_SUBMODULE: "a submodule cannot be changed from this repository"}


async def write_folder(trees: RecordedTrees, tree: str, folder: Path) -> list[str]:
    """Fill a new folder. Gives the paths that were withheld, which the edit leaves as they are."""
    await trees.restore(tree)
    entries = await asyncio.to_thread(trees.clone.entries, tree)
    given = safe_to_open(entries)
    try:
        await asyncio.to_thread(trees.clone.check_out, given, folder)
    except (OSError, GitFailed) as error:
        await asyncio.to_thread(remove_folder, folder)
        raise Refused("setup", f"cannot write to {folder}: {error}") from error
    return [printable(path) for path, entry in entries.items() if path not in given and entry.mode != SUBMODULE]


def safe_to_open(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """The entries less links, which could lead an editor to the person's files, and settings that run on opening."""
    # git takes any folder with a HEAD and `refs` or `commondir` for a repository, and obeys the config in it.
    marked = {
        "/".join(parts[:depth])
        for parts in (path.lower().split("/") for path in entries)
        for depth, part in enumerate(parts)
        if part in ("refs", "commondir")
    }
    heads = {posixpath.join(folder, "head") for folder in marked}
    return {
        path: entry
        for path, entry in entries.items()
        if entry.mode not in (LINK, SUBMODULE) and not _runs_on_opening(path) and path.lower() not in heads
    }


def _runs_on_opening(path: str) -> bool:
    return path.lower().endswith(PROJECT_FILES) or not RUN_ON_OPENING.isdisjoint(path.lower().split("/"))


async def store_edit(
    log: Log, trees: RecordedTrees, folder: Path, original: str, current: str
) -> tuple[Snapshot | None, list[str]]:
    """Store the folder's changes since `original` on top of `current`, all or none. Also gives its ignored files."""
    clone = trees.clone
    await trees.restore(original, current)
    try:
        files, ignored = await asyncio.to_thread(_read_edit, clone, folder, original, log.secrets)
        if files and original != current:
            files = await asyncio.to_thread(_rebase, clone, files, original, current)
    except (OSError, GitFailed) as error:
        raise Refused("invalid", f"the folder cannot be read ({error})") from error
    snapshot, with_secrets = await record_tree(log, clone, current, files)
    _refuse_left_out(dict.fromkeys(with_secrets, changes.HOLDS_SECRET))
    return snapshot, ignored


def _read_edit(clone: Clone, folder: Path, tree: str, secrets: Secrets) -> tuple[list[File], list[str]]:
    """The folder's changes to `tree`, and its new files that are ignored or withheld."""
    entries = clone.entries(tree)
    given = safe_to_open(entries)
    present = _list_files(clone, folder, ())
    wanted = _list_files(clone, folder, (*LITTER, *EDITOR_TEMP_FILES), "--exclude-per-directory=.gitignore")
    gone = [path for path in given if path not in present]
    wanted |= present.intersection(places_after_moves(gone, wanted - given.keys()))
    new = {path for path in wanted if path not in given and not _runs_on_opening(path)}
    ignored = sorted(_list_files(clone, folder, LITTER) - new - given.keys())
    found = [Change(path, DELETED, 0) for path in gone]
    for path in sorted(new | (present & given.keys())):
        change = _change_at(folder, path)
        if path not in given or given[path] != Entry(change.mode, clone.blob_id(_content(folder, change))):
            found.append(change)
    submodules = [path for path, entry in entries.items() if entry.mode == SUBMODULE]
    kept, left_out = changes.screen(found, entries, submodules, secrets, clone.sizes)
    written = [change.path for change in kept if change.mode != DELETED]
    filters = clone.filters(written) if written else {}
    _refuse_left_out(left_out | {path: changes.ENCRYPTED for path, name in filters.items() if changes.encrypts(name)})
    files = [File(change.path, change.mode, _content(folder, change)) for change in kept]
    return LineEndings(clone).stored(entries, files), [printable(path) for path in ignored]


def _list_files(clone: Clone, folder: Path, excluded: Iterable[str], *options: str) -> set[str]:
    """The folder's files, listed by the private clone with an empty index, so that none of them configures git."""
    with tempfile.TemporaryDirectory(dir=clone.path) as scratch:
        git = clone.git.using(GIT_INDEX_FILE=f"{scratch}/index", GIT_WORK_TREE=str(folder))
        patterns = (f"--exclude={pattern}" for pattern in excluded)
        return set(git.records("-C", str(folder), "ls-files", "-z", "--others", *patterns, *options))


def _change_at(folder: Path, path: str) -> Change:
    if path.endswith("/"):
        raise Refused("invalid", f"{printable(path)} is a git repository of its own")
    status = (folder / path).lstat()
    mode = LINK if stat.S_ISLNK(status.st_mode) else "100755" if status.st_mode & stat.S_IXUSR else "100644"
    return Change(path, mode, status.st_size)


def _content(folder: Path, change: Change) -> bytes:
    if change.mode == DELETED:
        return b""
    place = folder / change.path
    return os.fsencode(place.readlink()) if change.mode == LINK else place.read_bytes()


def _rebase(clone: Clone, files: list[File], original: str, current: str) -> list[File]:
    """Merge an edit of the tree `original` into `current`, and give the files that it changes there."""
    tree, conflicts = merges.combine(clone, original, current, clone.write_tree(original, files))
    if conflicts:
        raise Refused("invalid", f"the task has since changed the same lines of {', '.join(conflicts[:10])}")
    changed = clone.changes(current, tree)
    return [File(path, mode, b"" if mode == DELETED else clone.read(blob)) for path, (mode, blob) in changed.items()]


def _refuse_left_out(left_out: Mapping[str, str]) -> None:
    if reason := next(iter(left_out.values()), None):
        paths = [printable(path) for path, why in left_out.items() if why == reason]
        raise Refused("invalid", f"{', '.join(paths[: changes.MAX_NAMED])} ({REASONS.get(reason, reason)})")
