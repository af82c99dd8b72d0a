"""What was asked of GitHub for a session, and what was done there."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import StringConstraints

from wakeline.contracts.base import Event, ObjectId, Refused
from wakeline.contracts.settings import Section, ServiceAddress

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


_REPOSITORY = r"(?P<name>[\w-]+/(?!\.\.?(?:/|$))[\w.-]+?)"


class GitHubHost(Section):
    api_url: ServiceAddress = "https://api.github.com"

    @property
    def web(self) -> str:
        """An Enterprise Server has its API under a path. The others have it on a subdomain."""
        api = urlsplit(self.api_url)
        return f"{api.scheme}://{api.netloc if api.path else api.netloc.removeprefix('api.')}".lower()

    def issue_at(self, url: str) -> tuple[str, int]:
        pattern = rf"{re.escape(self.web)}/{_REPOSITORY}/issues/(?P<number>\d{{1,10}})/?([?#].*)?"
        if found := re.fullmatch(pattern, url.strip(), re.ASCII | re.IGNORECASE):
            return found["name"], int(found["number"])
        raise Refused(
            "invalid", f"--issue must look like {self.web}/OWNER/NAME/issues/1; for another host, set github.api_url"
        )

    def repository_at(self, remote: str) -> str | None:
        """`OWNER/NAME`, if a git remote is on this site."""
        web = urlsplit(self.web)
        host, user = re.escape(web.hostname or ""), r"(?:[^/@]+@)?"
        start = rf"{web.scheme}://{user}{re.escape(web.netloc)}/|ssh://{user}{host}(?::\d+)?/|{user}{host}:"
        found = re.fullmatch(rf"(?:{start}){_REPOSITORY}(?:\.git)?/?", remote, re.ASCII | re.IGNORECASE)
        return found["name"] if found else None
