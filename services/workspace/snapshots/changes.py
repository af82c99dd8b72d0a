"""Which of a step's changes go into its snapshot."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from wakeline.contracts.workspace import LeftOut
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import printable
from wakeline.services.workspace.git.listings import DELETED, LINK, REGULAR, Entry
from wakeline.services.workspace.sandboxes.defaults import MAX_FILE_BYTES, is_within

MAX_STEP_BYTES = 50_000_000
MAX_STEP_FILES = 5000
MAX_MOVED_BYTES = 100_000_000
MAX_NAMED = 10
TOO_LARGE = "too large to keep; delete them or add them to .gitignore"
TOO_LARGE_TO_CHANGE = f"a file over {MAX_FILE_BYTES // 10**6} MB cannot be changed, so they are delivered as they were"
IN_SUBMODULE = "inside a submodule, which cannot be changed from this repository, so they were put back"
POINTER_MOVED = "a submodule cannot be added, removed or moved to another commit from here"
HOLDS_SECRET = "they hold a secret; take it out"
BAD_NAME = "git cannot deliver a file by that name; rename them"
ENCRYPTED = "the repository encrypts them when they are committed, and Wakeline would deliver them in the clear"
GENERATED = "the user's checkout has its own, ignored, in their place"
BUILT = "a build or a test run made them; a line `!PATH` in the top .gitignore keeps one that belongs"
UNREADABLE = "they could not be read"
IGNORED = (
    "git ignores them, even after `git add -f`; to deliver one, end .gitignore with a line `!PATH`, after one for each "
    "ignored folder above it, with a backslash before any `[`"
)
SPECIAL = "git holds only files and links, and no pipe or device"
HOLDS_PLACEHOLDER = "they hold {}, which Wakeline showed in place of other text; put that text back"
IN_LFS = "Git LFS holds their content, and only its pointer is here, which an edit would break"
_POINTER_START = b"version https://git-lfs.github.com/spec/"
_POINTER = re.compile(rb"version \S+\s+(ext-\S+ \S+\s+)*oid \S+\s+size \d+\s*")


class Change(NamedTuple):
    path: str
    mode: str
    size: int


BlobSizes = Callable[[Sequence[str]], list[int]]


def screen(
    changes: Sequence[Change],
    tracked: Mapping[str, Entry],
    submodules: Sequence[str],
    secrets: Secrets,
    sizes: BlobSizes,
) -> tuple[list[Change], dict[str, str]]:
    """The changes to keep, and for each other path the reason why not."""
    left_out, new = {}, []
    moved = _moved(changes, tracked, sizes) if _size(changes) > MAX_FILE_BYTES or not _fits(changes) else ()
    for change in changes:
        if not _is_deliverable(change) or secrets.mask(change.path) != change.path:
            left_out[change.path] = BAD_NAME
        elif is_within(change.path, submodules):
            left_out[change.path] = IN_SUBMODULE
        elif change.size > (MAX_MOVED_BYTES if change.path in moved else MAX_FILE_BYTES):
            left_out[change.path] = TOO_LARGE_TO_CHANGE if change.path in tracked else TOO_LARGE
        elif change.path not in tracked and change.path not in moved:
            new.append(change)
    if not _fits(new):
        left_out |= {change.path: TOO_LARGE for change in _bulk(new, tracked)}
    return [change for change in changes if change.path not in left_out], left_out


def _moved(changes: Sequence[Change], tracked: Mapping[str, Entry], sizes: BlobSizes) -> set[str]:
    """Files that only have a new name or mode, going by their sizes. Keeping just the deletion would lose them."""
    gone = [change for change in changes if change.path in tracked and change.mode != tracked[change.path].mode]
    freed = Counter(sizes([tracked[change.path].id for change in gone]) if gone else ())
    arrived = [change for change in (*gone, *(c for c in changes if c.path not in tracked)) if change.mode != DELETED]
    moved = set()
    for change in arrived:
        if freed[change.size] > 0:
            freed[change.size] -= 1
            moved.add(change.path)
    return moved


def _bulk(new: Sequence[Change], tracked: Collection[str]) -> list[Change]:
    """The new files to leave out when there are too many. A large group stays out whole, or it would trickle in.

    Files form a group if they are in one new folder, or have one extension in an old folder.
    """
    old_folders = {path[: slash.start()] for path in tracked for slash in re.finditer("/", path)}
    groups: dict[tuple[str, ...], list[Change]] = {}
    for change in new:
        folders = (change.path[: slash.start()] for slash in re.finditer("/", change.path))
        folder = next((folder for folder in folders if folder not in old_folders), None)
        key = (folder,) if folder else (posixpath.dirname(change.path), posixpath.splitext(change.path)[1])
        groups.setdefault(key, []).append(change)
    small = {change for group in groups.values() if _fits(group, share=0.01) for change in group}
    return [change for change in new if change not in small] if _fits(small) else list(new)


def _fits(changes: Collection[Change], share: float = 1) -> bool:
    return len(changes) <= share * MAX_STEP_FILES and _size(changes) <= share * MAX_STEP_BYTES


def encrypts(filter_name: str) -> bool:
    """Whether a git filter is git-crypt, transcrypt or the like. Wakeline runs no filter, so it cannot encrypt."""
    return bool(re.search(r"crypt|sops|secret|vault|strongbox|gpg|^age", filter_name, re.IGNORECASE))


def breaks_a_pointer(content: bytes) -> bool:
    """A Git LFS pointer that was edited as if it were the file. Delivering it would lose the file's content."""
    return content.startswith(_POINTER_START) and not _POINTER.fullmatch(content)


def grouped(left_out: Mapping[str, str], is_loss: Callable[[str, str], bool], secrets: Secrets) -> tuple[LeftOut, ...]:
    groups: dict[tuple[str, bool], list[str]] = {}
    for path, reason in left_out.items():
        groups.setdefault((reason, is_loss(path, reason)), []).append(path)
    return tuple(
        LeftOut(
            reason=reason,
            paths=tuple(printable(secrets.mask(path)) for path in paths[:MAX_NAMED]),
            count=len(paths),
            is_loss=lost,
        )
        for (reason, lost), paths in groups.items()
    )


def describe(left_out: Sequence[LeftOut]) -> str:
    return "\n".join(f"[These files are left out of your work ({each.reason}): {each.names}]" for each in left_out)


def _size(changes: Collection[Change]) -> int:
    return sum(change.size for change in changes)


def _is_deliverable(change: Change) -> bool:
    parts = [part.lower().rstrip(". ") for part in change.path.replace("\\", "/").split("/")]
    is_text = change.path.encode(errors="replace").decode() == change.path and "\0" not in change.path
    is_file = change.mode in (DELETED, *REGULAR) or (change.mode == LINK and parts[-1] != ".gitmodules")
    return is_text and is_file and not {"", ".git", "git~1"}.intersection(parts)
