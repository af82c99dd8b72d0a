"""Which of a step's changes go into its snapshot."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from wakeline.event_store.secrets import Secrets

MAX_STEP_BYTES = 50_000_000
MAX_STEP_FILES = 5000
MAX_NAMED = 10
TOO_LARGE = "too large to keep; delete them or add them to .gitignore"
IN_SUBMODULE = "inside a submodule, which cannot be changed from this repository, so they were put back"
HOLDS_SECRET = "they hold a secret; take it out"
BAD_NAME = "git cannot deliver a file by that name; rename them"
ENCRYPTED = "the repository encrypts them when they are committed, and Wakeline would deliver them in the clear"
GENERATED = "a build makes them, and the user's checkout has its own, ignored, in their place"
UNREADABLE = "they could not be read"


class Change(NamedTuple):
    path: str
    mode: str
    size: int


def screen(
    changes: Sequence[Change], tracked: Collection[str], submodules: Sequence[str], secrets: Secrets, max_bytes: int
) -> tuple[list[Change], dict[str, str]]:
    """The changes to keep, and for each other path the reason why not."""
    left_out = {}
    groups: dict[tuple[bool, str], list[Change]] = {}
    for change in changes:
        if not _is_deliverable(change) or secrets.mask(change.path) != change.path:
            left_out[change.path] = BAD_NAME
        elif any(f"{change.path}/".startswith(f"{submodule}/") for submodule in submodules):
            left_out[change.path] = IN_SUBMODULE
        elif change.size > max_bytes:
            left_out[change.path] = TOO_LARGE
        else:
            is_new = change.path not in tracked
            groups.setdefault((is_new, change.path.partition("/")[0] if is_new else change.path), []).append(change)
    # New files go in or stay out by top-level folder, so that a build's output does not trickle in over many steps.
    kept: list[Change] = []
    size = count = 0
    for (is_new, _), group in sorted(groups.items(), key=lambda item: (item[0][0], _size(item[1]))):
        if is_new and (size + _size(group) > MAX_STEP_BYTES or count + len(group) > MAX_STEP_FILES):
            left_out |= {change.path: TOO_LARGE for change in group}
        else:
            kept += group
            size, count = size + is_new * _size(group), count + is_new * len(group)
    return kept, left_out


def encrypts(filter_name: str) -> bool:
    """git-crypt, transcrypt, git-agecrypt and the like. Wakeline runs no filter."""
    return bool(re.search(r"crypt|sops|secret|vault|strongbox|gpg|^age", filter_name, re.IGNORECASE))


def describe(left_out: Mapping[str, str]) -> str:
    notes = []
    for reason in dict.fromkeys(left_out.values()):
        paths = [path.encode(errors="replace").decode() for path, why in left_out.items() if why == reason]
        more = f" and {len(paths) - MAX_NAMED:,} more" if len(paths) > MAX_NAMED else ""
        notes.append(f"[These files are left out of your work ({reason}): {', '.join(paths[:MAX_NAMED])}{more}]")
    return "\n".join(notes)


def _size(changes: Sequence[Change]) -> int:
    return sum(change.size for change in changes)


def _is_deliverable(change: Change) -> bool:
    parts = [part.lower().rstrip(". ") for part in change.path.replace("\\", "/").split("/")]
    is_text = change.path.encode(errors="replace").decode() == change.path and "\0" not in change.path
    is_file = change.mode in ("000000", "100644", "100755") or (change.mode == "120000" and parts[-1] != ".gitmodules")
    return is_text and is_file and not {"", ".git", "git~1"}.intersection(parts)
