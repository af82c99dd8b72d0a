"""GitHub: which host is meant, the events for what was done there, and the requests that push a branch to it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from wakeline.contracts.addresses import ServiceAddress
from wakeline.contracts.base import Event, Message, ObjectId, Refused, Request
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Dollars, Section
from wakeline.contracts.worker import Command, Ref

_REPOSITORY = r"(?P<name>[\w-]+/(?!\.\.?(?:/|$))[\w.-]+?)"
NO_TOKEN = "set GITHUB_TOKEN to a token that may write to the repository"
FEEDBACK_REQUEST = "Address the review comments and the failed checks of the pull request."
RepositoryName = Annotated[str, StringConstraints(pattern=r"^[\w-]+/\.{0,2}[\w-][\w.-]*$", max_length=200)]
"""`OWNER/NAME`."""
WebAddress = Annotated[str, StringConstraints(pattern=r"^https?://\S+$")]


def _is_one_label(name: str) -> str:
    if "," in name:
        raise ValueError("GitHub takes a comma to mean several labels, so a label cannot have one")
    return name


LabelName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=50), AfterValidator(_is_one_label)
]


class Pushed(Section):
    branch: str = Field(min_length=1, max_length=1000)
    commit: ObjectId
    base: str | None = Field(default=None, min_length=1, max_length=1000)
    """The branch to merge into. Defaults to the repository's default branch."""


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


class PullRequestWithheld(Event, wire="PULL_REQUEST_WITHHELD"):
    """The branch of a queue's item was not published. A person can do that with `wakeline pr`."""

    STREAM = "github"

    reason: str
    ci_files: tuple[str, ...] = ()
    """Up to 100 that its commits change. If there are any, nothing was pushed, and it waits for a person."""
    retry_seconds: int | None = None
    """How much later it is tried again, if it is."""
    builds_on: tuple[Pushed, ...] = ()
    """What the queue has pushed of the branch's history."""

    def advice(self, session_id: str) -> str:
        if self.ci_files:
            return f"Not pushed, as {self.reason}. Read them, and to push: wakeline pr {session_id}"
        again = "To try again" if self.retry_seconds is None else "It is tried again. To do that now"
        return f"Not published: {self.reason}. {again}: wakeline pr {session_id}"


LeavingCause = Literal["merged", "closed", "taken_over", "rounds"]
_LEAVING: dict[LeavingCause, str] = {
    "merged": "it was merged",
    "closed": "it was closed",
    "taken_over": "someone else has pushed to it",
    "rounds": "it has a failed run or a review to answer, and no round of repair is left",
}


class PullRequestLeft(GitHubEvent, wire="PULL_REQUEST_LEFT"):
    """The watcher no longer answers this pull request's failed checks and reviews."""

    number: int
    cause: LeavingCause
    """`taken_over`: someone else has pushed to it. `rounds`: there is more to answer, and no round is left."""

    @property
    def sentence(self) -> str:
        return f"Pull request {self.number} is no longer followed: {_LEAVING[self.cause]}."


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


class Labelling(Message):
    """Someone put a label on an issue."""

    repository: str
    label: str
    event_id: int
    by: str | None
    """None for a deleted account."""


class GitHubHost(Section):
    api_url: ServiceAddress = "https://api.github.com"
    """The API of GitHub, or of your Enterprise Server."""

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

    def issue_url(self, repository: str, number: int) -> str:
        """The same however the repository's name was spelt."""
        return f"{self.web}/{repository.lower()}/issues/{number}"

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


class Watch(Section):
    """`wakeline up` queues each open issue that someone with write access gives this label."""

    repository: RepositoryName
    label: LabelName
    base: Ref | None = None
    test: Command | None = None
    profile: str | None = Field(default=None, min_length=1, max_length=100)
    budget_usd: Dollars | None = None
    """The most for one issue, and for each round of repair."""
    rounds: int = Field(default=3, ge=0, le=20)
    """How often a pull request's failed checks and reviews are answered."""

    def is_for(self, labelling: Labelling) -> bool:
        ours, theirs = (self.repository, self.label), (labelling.repository, labelling.label)
        return all(one.casefold() == other.casefold() for one, other in zip(ours, theirs, strict=True))


class GitHubSettings(GitHubHost):
    watch: tuple[Watch, ...] = ()
    """The labels whose issues `up` queues."""
    poll_seconds: float = Field(default=60, ge=0.1, le=86_400)
    """How often it asks GitHub about them."""


def is_url(repo: str) -> bool:
    return bool(re.match(r"\w+://|[\w.-]+@[\w.-]+:", repo))


class OriginRepository(Message):
    repository: str


class FindOrigin(Request[OriginRepository]):
    """Which repository of that host a checkout's `origin` is. `wakeline up` answers, as it does `PushBranch`."""

    SUBJECT = "wakeline.checkout.origin"

    api_url: ServiceAddress
    root: str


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
    published: tuple[Pushed, ...] = ()
    """What Wakeline has pushed of the commit's history. The checkout's `origin/` branches do not show that."""
