"""The query strings that the API and the feed take."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from wakeline.contracts.base import Token
from wakeline.contracts.conductor import Phase
from wakeline.contracts.gateway.tasks import DiscoveryStatus, SandboxStatus
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Section

Seq = Annotated[int, Field(ge=0, lt=2**63)]


class NoInput(Section):
    pass


class SessionQuery(Section):
    cursor: Seq | None = None
    limit: int = Field(default=50, ge=1, le=200)
    prefix: str = ""
    """Only the sessions whose id starts with this."""
    unfinished: bool = False
    repo: str | None = Field(default=None, min_length=1, max_length=4096)
    """Only the sessions of this repository: the path of its root, or its https address."""
    repo_identity: str | None = Field(default=None, min_length=1, max_length=200)
    """Only those of any clone with this `repository.identity`. With `repo`, those that match either."""

    @property
    def repository_names(self) -> tuple[str, ...]:
        """Each repository that it admits has one of these in its address, path or identity."""
        return (*([_plain(self.repo)] if self.repo else ()), *filter(None, [self.repo_identity]))

    def admits(self, repository: Repository | None) -> bool:
        if not (self.repo or self.repo_identity):
            return True
        if repository is None:
            return False
        is_named = self.repo is not None and _plain(self.repo) == _plain(repository.url or repository.root)
        return is_named or repository.identity == self.repo_identity


def _plain(place: str) -> str:
    return place.rstrip("/").removesuffix(".git" if "://" in place else "")


class Listing(Section):
    session_id: Token | None = None
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,19}-[0-9]{1,19}$")
    """The `next_cursor` of the page before."""
    limit: int = Field(default=50, ge=1, le=200)


class DiscoveryQuery(Listing):
    status: DiscoveryStatus | None = None


class Search(Listing):
    search: str = Field(default="", max_length=200)
    """Part of a title, a kind, an id or a workspace's name, in any case."""


class TaskQuery(Search):
    phase: Phase | None = None


class SandboxQuery(Search):
    status: SandboxStatus | None = None
    stopped: bool | None = None
    """Only those that wait for a person, or only the others."""


class TypeFilter(Section):
    event_types: tuple[Annotated[str, StringConstraints(max_length=100)], ...] = Field(default=(), max_length=100)
    """Separated by commas."""

    @field_validator("event_types", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


class Cursor(Section):
    """A position in the log. One that the log does not have, as after a restore, gets 409."""

    after: Seq | None = None
    after_id: str | None = None
    """The `id` that the event `after` must have."""
    log_id: str | None = None
    """The id that the log must have, from a page of events."""


class EventFilter(Cursor, TypeFilter):
    after: Seq = 0
    session_id: Token | None = None


class EventQuery(EventFilter):
    limit: int = Field(default=1000, ge=1, le=5000)
    newest_first: bool = False
    """Gives the latest events, as one page with no `next_cursor`."""


class FeedQuery(EventFilter):
    heartbeat: float | None = Field(default=None, ge=0.1, le=3600)
    """After this many seconds with nothing to send, send a `Heartbeat`."""
    live: bool = False
    """Also send a `LiveFrame` as a model writes. `session_id` filters those, and `event_types` does not."""


class HistoryQuery(Cursor, TypeFilter):
    after: Seq | None = None
    """Pages forwards from here. Without it, pages go backwards."""
    before: Seq | None = Field(default=None, ge=1)
    limit: int = Field(default=100, ge=1, le=1000)


class ImageUpload(Section):
    name: str = "image"
