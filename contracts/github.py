"""GitHub: which host is meant, the events for what was done there, and the requests that push a branch to it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints

from wakeline.contracts.base import Event, Message, ObjectId, Refused, Request
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Section, ServiceAddress

_REPOSITORY = r"(?P<name>[\w-]+/(?!\.\.?(?:/|$))[\w.-]+?)"
NO_TOKEN = "set GITHUB_TOKEN to a token that may write to the repository"
RepositoryName = Annotated[str, StringConstraints(pattern=r"^[\w-]+/\.{0,2}[\w-][\w.-]*$", max_length=200)]
"""`OWNER/NAME`."""
WebAddress = Annotated[str, StringConstraints(pattern=r"^https?://\S+$")]


class GitHubEvent(Event):
    STREAM = "github"

    repository: str
    """`OWNER/NAME`."""
    by: str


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

    def with_token(self, environ: Mapping[str, str]) -> "GitHubAccess":
        token = environ.get("GITHUB_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Refused("setup", "GITHUB_TOKEN may hold only printable ASCII")
        return GitHubAccess(api_url=self.api_url, token=token or None)


class GitHubAccess(GitHubHost):
    """A token, and the only host that it may be sent to. It is never stored."""

    token: str | None = Field(default=None, pattern=r"^[!-~]([ -~]*[!-~])?$", max_length=10_000, repr=False)

    def check_host(self, servers_api_url: str) -> None:
        """A gateway calls only the GitHub that its config names, so no caller can point it at another address."""
        if self.api_url != servers_api_url:
            raise Refused("setup", f"the server's github.api_url is {servers_api_url}, and yours must be the same")


def is_url(repo: str) -> bool:
    return bool(re.match(r"\w+://|[\w.-]+@[\w.-]+:", repo))


class OriginRepository(Message):
    repository: str


class FindOrigin(Request[OriginRepository]):
    """Which repository of that host a checkout's `origin` is. `wakeline up` answers, as it does `PushBranch`."""

    SUBJECT = "wakeline.checkout.origin"

    api_url: ServiceAddress
    root: str


class Pushed(Section):
    branch: str = Field(min_length=1, max_length=1000)
    commit: ObjectId
    base: str | None = Field(default=None, min_length=1, max_length=1000)
    """The branch to merge into. Defaults to the repository's default branch."""


class PushBranch(Request[Pushed]):
    """Pushes a delivered commit from the checkout, never by force. Refused if that would publish other commits."""

    SUBJECT = "wakeline.checkout.push"

    session_id: str
    access: GitHubAccess
    repository: str
    branch: str
    checkout: Repository
    local_branch: str
    commit: ObjectId
    unsigned: bool
    """Signing failed when the commit was delivered."""
