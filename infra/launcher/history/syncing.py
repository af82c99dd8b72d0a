"""The base that a finished session's work is to be merged onto again."""

from pathlib import Path

from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.session import BaseMoved, SessionEnded
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.signing import as_it_is_now


def move_base(history: record.History, root: str, onto: str) -> BaseMoved:
    """Blocks, as it runs git."""
    name, former = history[-1].session_id, record.repository(history).at(root)
    own = (envelope.event for envelope in history if envelope.session_id == name)
    ending = next((event for event in own if isinstance(event, SessionEnded)), None)
    if ending is None:
        raise Refused("conflict", f"session {name} has not ended; finish it with `wakeline resume`, then sync it")
    if ending.commit is None:
        raise Refused("conflict", f"session {name} delivered nothing, so there is nothing to merge again")
    if former.pack:
        why = f"the repository of session {name} was sent without its history, so it cannot be synced"
        raise Refused("conflict", f"{why}; `wakeline fetch {name}`, and rebase the branch with git")
    moved = inspect_repository(Path(former.root, former.folder), onto)
    if (moved.root, moved.folder) != (former.root, former.folder):
        raise Refused("setup", f"the session's repository is no longer at {former.root}")
    if moved.base_commit == former.base_commit:
        raise Refused("conflict", f"{onto} has not moved: {ending.branch} is already on top of it")
    user = Git.of_user(Path(moved.root))
    tip = as_it_is_now(user, ending.branch or "", ending.commit)
    if user.text("merge-base", moved.base_commit or onto, tip, ok=(0, 1, 128)) == tip:
        raise Refused("conflict", f"{onto} already holds the work of session {name}")
    return BaseMoved(repository=moved)


def added_commits(root: Path, ending: SessionEnded, onto: str) -> list[str]:
    """What people have put on a delivered branch, and `onto` lacks, the oldest first. Blocks."""
    user, branch = Git.of_user(root), f"refs/heads/{ending.branch}"
    listing = ("rev-list", "--reverse", "--no-merges", "--abbrev-commit", "--invert-grep", "--grep=^Wakeline-Session: ")
    return user.text(*listing, branch, f"^{ending.commit}", f"^{onto}", "--", ok=(0, 128)).split()
