"""The files of a base commit, as the store holds them: each git object is one exact blob, which all sessions share.

No event names them. The store finds them by the commit's id, so they can be added to a session of any age.
"""

from typing import Literal

from wakeline.contracts.base import Digest, Done, Message, ObjectId, Request

MAX_FILE_BYTES = 100_000_000
MAX_BASE_BYTES = 1_000_000_000

ObjectKind = Literal["commit", "tree", "blob"]


class StoredObject(Message):
    kind: ObjectKind
    path: str
    """Empty for the commit and its root folder."""
    content: Digest


class ObjectPage(Message):
    """Neighbouring paths. Bases that agree on them share the page."""

    objects: tuple[StoredObject, ...]


class BaseListing(Message):
    """A commit without its history, or a tree."""

    pages: tuple[Digest, ...]
    submodules: dict[str, ObjectId]
    """By path. Each has a listing of its own, if it was checked out."""
    too_large: tuple[str, ...] = ()
    """The files that are not stored."""


class NewStart(Message):
    """The commit below a delivered branch, where the base had been rewritten. It has the base's files."""

    commit: ObjectId
    kind: Literal["same_files", "restored", "no_history"]
    """One of the user's own commits; the base itself, on its parents; or a copy of the base with no parent."""


def own_name(root: str) -> str:
    """For the listing of a commit or a tree that was read from git."""
    return f"base/{root}"


def imported_name(root: str) -> str:
    """Anyone can write an archive, so its listing never stands in the way of one that is read from git."""
    return f"imported-base/{root}"


def imported_session_name(session_id: str) -> str:
    """For the events that a session was imported from. Only the name is kept, to say that it was."""
    return f"imported-session/{session_id}"


def imported_claim_name(session_id: str, epoch: int) -> str:
    """Likewise for one of its claims, since an imported session can be resumed here."""
    return f"imported-claim/{session_id}/{epoch}"


def listing_names(root: str) -> tuple[str, str]:
    return own_name(root), imported_name(root)


def not_signed(session_id: str) -> str:
    """Reasons go into pull requests, so this leaves out the cause, which can name the user's files."""
    return f"The commits could not be signed. To sign them, run `wakeline sign {session_id}`."


def lost_base(start: NewStart | None, branch: str) -> list[str]:
    if start is None:
        return []
    gone, commit = "Your history no longer had the commit that this session started from", start.commit[:12]
    if start.kind == "same_files":
        return [f"{gone}. The branch is on {commit}, which has the same files."]
    what = "that commit" if start.kind == "restored" else "a copy of that commit with no history"
    return [
        f"{gone}. The branch is on {what} ({commit}), so it holds what you have since rewritten or removed. "
        f"For the work alone on today's history, run `git rebase --onto HEAD {commit} {branch}`."
    ]


class StoreOldBases(Request[Done]):
    """Stores any base that these sessions left unstored. The workspace service of a home's host answers."""

    SUBJECT = "wakeline.checkout.store_bases"

    session_ids: tuple[str, ...]
    until_idle: bool = False
    """It answers only once the host has stopped storing other sessions' bases too."""
