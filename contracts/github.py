"""What was asked of GitHub for a session, and what was done there."""

from typing import Annotated, Literal

from pydantic import StringConstraints

from wakeline.contracts.base import Event, ObjectId

WebAddress = Annotated[str, StringConstraints(pattern=r"^https?://\S+$")]


class GitHubEvent(Event):
    repository: str
    """`OWNER/NAME`."""
    by: str

    @property
    def stream(self) -> str:
        return "github"


class PullRequestAsked(GitHubEvent, wire="PULL_REQUEST_ASKED"):
    """A person wants the branch pushed once it is delivered. A fork does not inherit the wish."""


class PullRequestPublished(GitHubEvent, wire="PULL_REQUEST_PUBLISHED"):
    """The branch was pushed, and its pull request describes this session."""

    action: Literal["opened", "updated"]
    number: int
    url: WebAddress
    title: str
    draft: bool
    branch: str
    base: str
    commit: ObjectId


class FeedbackPulled(GitHubEvent, wire="FEEDBACK_PULLED"):
    """Review comments and failed checks became a follow-up. They are not pulled in again."""

    number: int
    branch: str
    """The pull request's, which the follow-up's own may differ from."""
    items: tuple[str, ...]


class IssueFiled(GitHubEvent, wire="ISSUE_FILED"):
    """A discovery became an issue."""

    discovery_id: str
    number: int
    url: WebAddress
