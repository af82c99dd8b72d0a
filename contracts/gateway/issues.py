"""GitHub's issues as items of the queue: what the API takes, and what it answers with."""

from typing import Self

from pydantic import Field, model_validator

from wakeline.contracts.base import Message, Token
from wakeline.contracts.batches import MAX_ITEMS
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.gateway.exchange import GitHubRequest
from wakeline.contracts.github import LabelName, RepositoryName
from wakeline.contracts.planner import Priority
from wakeline.contracts.session import MAX_MESSAGE_CHARS
from wakeline.contracts.worker import Folder, StartOptions


class IssueStart(StartOptions):
    repo: Folder
    """An absolute path."""
    goal: str | None = Field(default=None, max_length=MAX_MESSAGE_CHARS)
    """Your own words, which go before each issue."""
    kind: CommitKind | None = None


class NewIssues(GitHubRequest):
    urls: tuple[str, ...] = Field(default=(), max_length=MAX_ITEMS)
    """Each is taken as it is now."""
    label: LabelName | None = None
    """Each open issue of `repository` that a writer gave this label is taken, as it stood then."""
    repository: RepositoryName | None = None
    """Needed with `label`."""
    request: IssueStart
    priority: Priority = "medium"
    after: Token | None = None
    pull_request: bool = False

    @model_validator(mode="after")
    def _names_issues(self) -> Self:
        if not (self.urls or self.label) or (self.label and not self.repository):
            raise ValueError("give `urls`, or `label` and `repository`")
        return self


class QueuedIssue(Message):
    url: str
    batch_id: str | None = None
    item_id: str | None = None
    """None if the issue was declined."""
    is_new: bool = False
    note: str = ""
    """Why it was declined, or what of it did not fit in the goal."""


class QueuedIssues(Message):
    issues: tuple[QueuedIssue, ...]
