"""Requests to a worker: a process that runs the services for some sessions, with its own keys and PATH."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, ValidationInfo, field_validator

from wakeline.contracts.base import Done, Message, Request, Token
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.images import MAX_GOAL_IMAGES, Image
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import MAX_GOAL_CHARS, MAX_MESSAGE_CHARS, Quotation
from wakeline.contracts.settings import MAX_REPEAT, Dollars, EditMode, GateChoice, Placement, Section

CLUSTER = "cluster"
"""The worker of a session whose services are processes of their own. The conductors answer its requests."""
ID_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
"""The characters of a session's id. They are in ascending order, and no two look alike."""
Ref = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=1000)]
MAX_COMMAND_CHARS = 10_000
MAX_CONFIG_CHARS = 100_000
Command = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=MAX_COMMAND_CHARS)]
Folder = Annotated[str, Field(pattern=r"^/[^\x00]*$", max_length=4096)]
Person = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
UNSIGNED = "api"
"""The `by` of a request that names nobody."""


class RunOptions(Section):
    """What a person chooses when they start, resume or fork a session. None leaves it to the config, or the record."""

    model: str | None = Field(default=None, min_length=1, max_length=500)
    """Serves every role."""
    coder: str | None = Field(default=None, min_length=1, max_length=500)
    """Does all the coding: an outside agent such as `claude` or `codex`, or a model."""
    profile: str | None = Field(default=None, min_length=1, max_length=100)
    edit_mode: EditMode | None = None
    sandbox: Placement | None = None
    label: Token | None = None
    """Chooses a remote workspace."""
    gates: tuple[GateChoice, ...] | None = None
    repeat: int | None = Field(default=None, ge=1, le=MAX_REPEAT)
    budget_usd: Dollars | None = None
    """The most that the session may spend in all."""
    auto_approve: bool = False
    attended: bool = True
    """False suspends the session at a gate, since nobody is there to answer."""
    by: Person = UNSIGNED

    @property
    def names_remote(self) -> bool:
        return self.sandbox == "remote" or self.label is not None


class Continuation(RunOptions):
    """The options of a resume, fork, sync or follow-up. `test` and edited config files correct the commands."""

    test: Command | None = None
    config: str | None = Field(default=None, max_length=MAX_CONFIG_CHARS)
    """For a repository that was sent: the text of its `wakeline.toml` now."""
    repo: Folder | None = None
    """Where the repository is now, if it has moved."""


class Sent(Section):
    """An uploaded repository: its base commit is in the store, and only the sender has its checkout."""

    repository: Repository
    config: str = Field(default="", max_length=MAX_CONFIG_CHARS)
    """The text of its `wakeline.toml`."""

    @field_validator("repository")
    @classmethod
    def _is_plausible(cls, repository: Repository) -> Repository:
        if repository.pack is None or (repository.candidate and repository.candidate.pack is None):
            raise ValueError("it has no pack")
        root, folder = repository.root, repository.folder
        if not (root.startswith("/") and _is_plain(root[1:])) or (folder and not _is_plain(folder)):
            raise ValueError("its root must be an absolute path, and its folder one below that")
        if not re.fullmatch("[0-9a-f]{32}", repository.identity):
            raise ValueError("its identity must be 32 hex digits")
        return repository


def _is_plain(relative: str) -> bool:
    return "\0" not in relative and not {"", ".", ".."}.intersection(relative.split("/"))


class StartOptions(RunOptions):
    """What a new session starts from."""

    base: Ref | None = None
    include_uncommitted: bool = False
    """Start from HEAD with the checkout's staged, unstaged and untracked changes."""
    captured: Repository | None = None
    """The checkout with those changes, if they were stored earlier. A queue does that when an item is added."""
    test: Command | None = None
    sent: Sent | None = None
    """With this, `repo`, `base` and `include_uncommitted` are not looked at."""
    images: tuple[Image, ...] = Field(default=(), max_length=MAX_GOAL_IMAGES)
    """For the goal, each as `POST images` gave it."""
    hidden_future: bool = False
    """Agents see nothing that came after `base`, and nothing is delivered to the repository."""
    with_memory: bool = False
    """With `hidden_future`, memory is off unless this asks for it."""

    @field_validator("include_uncommitted")
    @classmethod
    def _is_on_head(cls, include: bool, info: ValidationInfo) -> bool:
        if include and info.data.get("base"):
            raise ValueError("the changes are on top of HEAD, so no other base can be named")
        return include


class StartRequest(StartOptions):
    """A goal for a repository on the worker's machine, or for one that was sent."""

    goal: str = Field(min_length=0)  # Any bound makes pydantic refuse text that is not valid Unicode.
    repo: Folder
    """An absolute path."""
    intent: Literal["code", "research"] | None = "code"
    """None has the planner route the goal."""
    kind: CommitKind | None = None
    """The kind of change, which decides the evidence that it needs."""
    check: Ref | None = None
    """A branch, tag or commit. With it, the session only judges that against `base`, and calls no model."""
    work_of: Token | None = None
    """With `check`: a session that has ended, and has the same base. The tests of `check` are run on its work."""

    @field_validator("work_of")
    @classmethod
    def _has_tests_to_run(cls, work_of: str | None, info: ValidationInfo) -> str | None:
        if work_of and (info.data.get("sent") or not info.data.get("check")):
            raise ValueError("it needs `check`, and a checkout on the worker's machine")
        return work_of

    @field_validator("goal")
    @classmethod
    def _is_not_blank(cls, goal: str) -> str:
        if not goal.strip():
            raise ValueError("it is empty; say what should change")
        if "\0" in goal:
            raise ValueError("it has NUL characters, so it is not text, or not UTF-8")
        if len(goal) > MAX_GOAL_CHARS:
            raise ValueError(f"it has {len(goal):,} characters, and the limit is {MAX_GOAL_CHARS:,}")
        return goal.strip()


class Claimed(Message):
    session_id: Token
    seq: int
    """The event with which the worker took the session."""


class ReservedId(Message):
    """Names a new session in advance, so that a request that is repeated cannot begin a second one."""

    session_id: Token
    cause: str
    """The `causation_id` of its first events."""


class SessionRequest(Request[Claimed]):
    """Asks a worker to set a session to work."""

    worker: Token


class OpenSession(SessionRequest):
    SUBJECT = "wakeline.worker.{worker}.open"

    start: StartRequest
    reserved: ReservedId | None = None


class ResumeSession(SessionRequest):
    """Refused with `conflict` while a live worker hosts the session, and once it has ended."""

    SUBJECT = "wakeline.worker.{worker}.resume"

    session_id: Token
    options: Continuation
    unpause: tuple[str, ...] = ()
    """The tasks whose own pauses are lifted too."""
    carries_on: int | None = None
    """The epoch in which it stopped. With this it keeps its recorded options, and is refused after a later claim."""


class ChildSessionRequest(SessionRequest):
    """Starts a new session that inherits the history of `session_id`."""

    session_id: Token
    reserved: ReservedId | None = None


class Fork(Continuation):
    at: int = Field(ge=1, lt=2**63)
    """The `seq` of the last event to inherit. It is moved on to the end of its append."""
    message: str | None = Field(default=None, min_length=1, max_length=MAX_MESSAGE_CHARS)

    @field_validator("message")
    @classmethod
    def _is_not_blank(cls, message: str | None) -> str | None:
        if message is not None and not message.strip():
            raise ValueError("it is empty")
        return message and message.strip()


class ForkSession(ChildSessionRequest):
    """Refused with `conflict` when it has a message that no agent would read."""

    SUBJECT = "wakeline.worker.{worker}.fork"

    fork: Fork


class FollowUp(Continuation):
    message: str = Field(pattern=r"\S", max_length=MAX_MESSAGE_CHARS)
    """What the person wants next, in their own words."""
    untrusted: Quotation | None = None
    plan: bool | None = None
    """Whether the planner sees it first. Left out, a small request that quotes nobody goes straight to a coder."""
    kind: CommitKind | None = None
    """The kind of change, which decides the evidence that it needs."""


class FollowUpSession(ChildSessionRequest):
    """Refused with `conflict` unless the session has ended, with a branch or with a coder's stop."""

    SUBJECT = "wakeline.worker.{worker}.follow_up"

    follow_up: FollowUp


class ChangeProfile(SessionRequest):
    """The session's worker answers, since it has the config that names the profiles."""

    SUBJECT = "wakeline.worker.{worker}.profile"

    session_id: Token
    profile: str
    by: str


class Sync(Continuation):
    onto: Ref
    """A branch, tag or commit of the session's repository."""


class SyncSession(ChildSessionRequest):
    """Refused with `conflict` unless the session has delivered a branch that `onto` does not already hold."""

    SUBJECT = "wakeline.worker.{worker}.sync"

    sync: Sync


class FindWorkspace(Request[Done]):
    """Any workspace process with the label answers."""

    SUBJECT = "wakeline.worker.{pool}.workspace"

    pool: str

    @classmethod
    def labelled(cls, label: str | None) -> Self:
        return cls(pool=f"label-{label or ''}")


class Hosting(Message):
    hosting: bool


class IsHosting(Request[Hosting]):
    SUBJECT = "wakeline.worker.{worker}.hosting"

    worker: Token
    session_id: str
