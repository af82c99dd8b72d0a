"""The gateway's REST API: what it takes, and the views that it gives."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from wakeline.contracts.base import Message, Token
from wakeline.contracts.conductor import GateOpened, Phase
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import MAX_MESSAGE_CHARS, PauseRequested, Repository, SessionEnded, SessionSuspended
from wakeline.contracts.settings import Section
from wakeline.contracts.worker import Choices, Fork, Order

API = "/api/v1"
MAX_BODY_BYTES = 512 * 1024

Status = Literal["running", "interrupted", "waiting", "ended", "imported"]
"""`interrupted` is running by the log, but its worker does not answer. `imported` is a run that another tool made."""

Person = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_MESSAGE_CHARS)]
Seq = Annotated[int, Field(ge=0, lt=2**63)]


class NewSession(Order):
    worker: Token | None = None
    """Defaults to the worker of the gateway's own process."""


class Resumption(Choices):
    worker: Token | None = None


class NewFork(Fork):
    worker: Token | None = None


class Steering(Section):
    task_id: str | None = Field(default=None, max_length=200)
    """None means the whole session."""
    by: Person = "api"


class NewMessage(Steering):
    text: Words = Field(min_length=1)


class Answer(Section):
    approved: bool
    comment: Words = ""
    by: Person = "api"


class NoInput(Section):
    pass


class SessionQuery(Section):
    cursor: Seq | None = None
    limit: int = Field(default=50, ge=1, le=200)
    prefix: str = ""
    """Only the sessions whose id starts with this."""
    unfinished: bool = False


class FeedQuery(Section):
    after: Seq = 0
    session_id: Token | None = None
    event_types: tuple[Annotated[str, StringConstraints(max_length=100)], ...] = Field(default=(), max_length=100)
    """Separated by commas."""

    @field_validator("event_types", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


class EventQuery(FeedQuery):
    limit: int = Field(default=1000, ge=1, le=5000)


class Problem(Message):
    """An error, as RFC 9457 lays it out."""

    title: str
    status: int
    code: str
    detail: str


class Recorded(Message):
    seq: int
    type: str


class BlobText(Message):
    text: str


class EventPage(Message):
    events: tuple[Envelope, ...]
    next_cursor: int | None
    """The `after` of the next page. None on the last one."""
    head: int


class Spend(Message):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None once any call had no known price."""
    known_cost_usd: float = 0.0
    """The cost of the calls that had one."""


class TaskView(Message):
    task_id: str
    title: str
    depends_on: tuple[str, ...] = ()
    phase: Phase = "pending"
    model: str | None = None
    steps: int = 0
    """Model calls by its coder and subagents."""
    reworks: int = 0
    note: str = ""
    """Why it went back, failed or was cancelled."""
    spend: Spend = Spend()


class AgentView(Message):
    agent_id: str
    task_id: str | None
    role: str
    model: str
    activity: str | None = None
    """What it is doing now. None when it is idle."""


class SessionSummary(Message):
    session_id: str
    goal: str
    repository: Repository | None = None
    """None for a run that another tool made. So is `worker`."""
    started: datetime
    worker: str | None = None
    epoch: int = 0
    parent_id: str | None = None
    """The session that it was forked from."""
    imported_from: str | None = None
    """The tool that made the run."""
    status: Status = "running"
    suspension: SessionSuspended | None = None
    """Why it is waiting."""
    ending: SessionEnded | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.status not in ("ended", "imported")


class SessionView(SessionSummary):
    seq: int
    """The last event that this view includes."""
    tasks: tuple[TaskView, ...] = ()
    agents: tuple[AgentView, ...] = ()
    gates: tuple[GateOpened, ...] = ()
    """The open ones, oldest first."""
    pauses: tuple[PauseRequested, ...] = ()
    """Those that have not been lifted."""
    spend: Spend = Spend()
    """A fork counts only what it bought itself. So do its tasks."""


class SessionPage(Message):
    sessions: tuple[SessionSummary, ...]
    """Newest first."""
    next_cursor: int | None
