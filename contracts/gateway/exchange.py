"""What the API takes and gives for export, import, verify and GitHub."""

from typing import Literal

from pydantic import Field

from wakeline.contracts.base import Digest, Message, Refused, Token
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.gateway.views import SessionView
from wakeline.contracts.github import FeedbackPulled, GitHubAccess, PushBranch, Pushed, RepositoryName
from wakeline.contracts.integrity import Anchor
from wakeline.contracts.session import Quotation
from wakeline.contracts.settings import Section


class NewExport(Section):
    sessions: tuple[Token, ...] | None = Field(default=None, min_length=1)
    """None means every session. With `report`, an archive then leaves out those that a purge has changed."""
    format: Literal["archive", "atif"] = "archive"
    report: bool = False
    """Send an `ExportReport` as the first line, before the file's own lines."""
    files: bool = False
    """List the stored files in the report, so that a client can search them for secrets that only it knows.

    An archive has their contents anyway. For ATIF they follow the report, one to a line, as an archive's blobs.
    """


class ExportReport(Message):
    sessions: int
    left_out: tuple[str, ...] = ()
    """A sentence for each session that was left out."""
    notes: tuple[str, ...] = ()
    """A sentence for each base, or file of a base, that was left out."""
    exposed_paths: tuple[str, ...] = ()
    """Stored files that hold a secret. Files are stored exactly, so they cannot be masked."""
    exposed_events: tuple[str, ...] = ()
    """The ids of events that were recorded before their secret could be recognised."""
    files: dict[Digest, tuple[str, ...]] = Field(default_factory=dict)
    """By each stored file's blob, the paths that it has had."""


class ImportedSession(Message):
    session_id: str
    imported: bool
    """False if it was here already."""
    events: int
    source_id: str | None
    """For an ATIF trajectory, the id that its own tool gave it."""
    goal: str
    """Its first 1,000 characters."""


class ImportReport(Message):
    sessions: tuple[ImportedSession, ...]


class NewVerification(Section):
    anchor: Anchor | None = None
    """From an earlier verification. The log must still hold it."""


class OwnGitHub(Message):
    api_url: str
    """The only GitHub that this gateway calls."""
    has_token: bool


class GitHubRequest(Signed):
    access: GitHubAccess | None = None
    """Its `api_url` must be the gateway's. Without a token, the gateway's own is used."""
    repository: RepositoryName | None = None
    """Defaults to the `origin` of the session's checkout. Needed if the server cannot see that checkout."""


class NewPullRequest(GitHubRequest):
    pushed: Pushed | None = None
    """Says that the caller has pushed the branch. Needed if the server cannot see the session's checkout."""


class PullRequestWish(Signed):
    repository: RepositoryName


class PullRequestFeedback(Message):
    pulled: FeedbackPulled
    """Record this in the follow-up, so that the same items are not read again."""
    quotation: Quotation | None
    """For the follow-up's `untrusted`. None if there is nothing new."""
    left: int
    """How many more items did not fit."""
    unread: tuple[str, ...]
    """A sentence for each check or log that could not be read."""


class TakenFeedback(Section):
    pulled: FeedbackPulled


def remote_branch(session: SessionView, pulled: list[FeedbackPulled]) -> str:
    """The session's branch on GitHub. A follow-up for feedback keeps the pull request's, whatever its local name."""
    if not (session.ending and session.ending.branch):
        raise Refused("conflict", f"session {session.session_id} has delivered no branch")
    return pulled[0].branch if pulled else session.ending.branch


def push_request(session: SessionView, access: GitHubAccess, name: str, branch: str) -> PushBranch:
    checkout, ending = session.repository, session.ending
    assert checkout and ending and ending.branch and ending.commit, "a session with a branch has these"
    if ending.new_start:
        checkout = checkout.model_copy(update={"base_commit": ending.new_start.commit})
    return PushBranch(
        session_id=session.session_id,
        access=access,
        repository=name,
        branch=branch,
        checkout=checkout,
        local_branch=ending.branch,
        commit=ending.commit,
        unsigned=bool(ending.unsigned),
        published=session.unpushed.builds_on if session.unpushed else (),
    )
