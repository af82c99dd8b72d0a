"""The gateway's REST API: what it takes, and the views that it gives."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from wakeline.contracts.base import Digest, Message, Token
from wakeline.contracts.board import LinkKind
from wakeline.contracts.conductor import GateOpened, Phase, Takeover
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.github import IssueFiled, PullRequestPublished
from wakeline.contracts.guardian import InjectedCall, SteeringKind
from wakeline.contracts.oversight import Alignment, Budget, Discovery, DiscoveryStatus
from wakeline.contracts.planner import CommitKind, Priority
from wakeline.contracts.session import MAX_MESSAGE_CHARS, PauseRequested, Repository, SessionEnded, SessionSuspended
from wakeline.contracts.settings import EditMode, Section, WipPhase
from wakeline.contracts.worker import Choices, Fork, Order, Sync

API = "/api/v1"
MAX_BODY_BYTES = 512 * 1024
RAW = "application/octet-stream"
FEED = "/ws/events"
FEED_PROTOCOL = "wakeline"
TOKEN_PROTOCOL = "bearer."
"""A browser cannot set headers on a WebSocket, so it offers `FEED_PROTOCOL`, and this followed by the token."""
TOO_SLOW = 4008
"""The close code for a client that fell behind. The reason is a `Dropped`."""

Status = Literal["running", "interrupted", "waiting", "ended", "imported"]
"""`interrupted` is running by the log, but its worker does not answer. `imported` is a run that another tool made."""

SandboxStatus = Literal["running", "validating", "awaiting_validation", "pending", "completed", "failed"]

Person = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_MESSAGE_CHARS)]
Criterion = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Seq = Annotated[int, Field(ge=0, lt=2**63)]


class NewSession(Order):
    worker: Token | None = None
    """Defaults to the worker of the gateway's own process."""


class Resumption(Choices):
    worker: Token | None = None


class NewFork(Fork):
    worker: Token | None = None


class NewSync(Sync):
    worker: Token | None = None


class Checkout(Section):
    path: str = Field(pattern=r"^/[^\x00]*$", max_length=4096)
    mark: Digest
    """The SHA-256 of the machine's name, the folder's device and its inode, with spaces between."""


class Seen(Message):
    same: bool


class StoredPack(Message):
    digest: Digest


class Signed(Section):
    by: Person = "api"


class Steering(Signed):
    task_id: str | None = Field(default=None, max_length=200)
    """None means the whole session."""


class NewMessage(Steering):
    text: Words = Field(min_length=1)


class NewIntervention(Signed):
    kind: SteeringKind
    text: Words = Field(min_length=1)
    task_id: str | None = Field(default=None, max_length=200)
    """May be left out when the session has only one unfinished task."""
    call: InjectedCall | None = None
    """For `inject_tool_call`, and only for that."""


class SandboxMessage(Signed):
    text: Words = Field(min_length=1)


class Answer(Section):
    approved: bool
    comment: Words = ""
    by: Person = "api"


class TaskEdit(Signed):
    """None leaves a field as it is."""

    title: (
        Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\r\n\x00]+$", max_length=200)] | None
    ) = None
    description: Words | None = None
    acceptance: tuple[Criterion, ...] | None = Field(default=None, max_length=100)
    priority: Priority | None = None
    kind: CommitKind | None = None


class Link(Signed):
    kind: LinkKind
    other_id: str = Field(max_length=200)
    """A task of the same session, such as `T2`."""


class NewComment(Signed):
    text: Words = Field(min_length=1)


class Move(Signed):
    to: Phase
    comment: Words = ""
    """Needed to send a task back."""
    gate_id: str | None = Field(default=None, min_length=1, max_length=200)
    """Needed to approve, so that the approval cannot apply to a newer change."""


class NoInput(Section):
    pass


class SessionQuery(Section):
    cursor: Seq | None = None
    limit: int = Field(default=50, ge=1, le=200)
    prefix: str = ""
    """Only the sessions whose id starts with this."""
    unfinished: bool = False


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


class TypeFilter(Section):
    event_types: tuple[Annotated[str, StringConstraints(max_length=100)], ...] = Field(default=(), max_length=100)
    """Separated by commas."""

    @field_validator("event_types", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


class EventFilter(TypeFilter):
    after: Seq = 0
    session_id: Token | None = None


class EventQuery(EventFilter):
    limit: int = Field(default=1000, ge=1, le=5000)


class FeedQuery(EventFilter):
    heartbeat: float | None = Field(default=None, ge=0.1, le=3600)
    """After this many seconds with nothing to send, send a `Heartbeat`."""


class HistoryQuery(TypeFilter):
    after: Seq | None = None
    """Pages forwards from here. Without it, pages go backwards."""
    before: Seq | None = Field(default=None, ge=1)
    limit: int = Field(default=100, ge=1, le=1000)


class Heartbeat(Message):
    type: Literal["heartbeat"] = "heartbeat"
    seq: int
    """The feed has sent all that was asked for, up to here."""


class Dropped(Message):
    error: Literal["too_slow"] = "too_slow"
    after: int
    """Connect again with this, and nothing is missed or repeated."""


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
    """The `after` of the next page, or its `before` when paging backwards. None on the last one."""
    head: int


class Spend(Message):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None once any call had no known price."""
    known_cost_usd: float = 0.0
    """The cost of the calls that had one."""


class TaskSummary(Message):
    id: str
    """`SESSION.TASK`, which is unique across sessions. It also names the task's sandbox."""
    session_id: str
    task_id: str
    title: str
    kind: CommitKind | None = None
    priority: Priority = "medium"
    depends_on: tuple[str, ...] = ()
    phase: Phase = "pending"
    model: str | None = None
    workspace_id: str | None = None
    reworks: int = 0
    note: str = ""
    """Why it went back, failed or was cancelled."""
    cancelled_by: str | None = None
    agent_id: str | None = None
    """The coder that it was last assigned to."""
    takeovers: tuple[Takeover, ...] = ()
    parent_id: str | None = None
    """The task whose coder discovered it."""
    duplicate_of: str | None = None
    waits_for: tuple[str, ...] = ()
    """While it is `ordered`: the tasks whose changes collide with its own."""
    alignment: Alignment | None = None
    """The latest assessment of its present coder."""
    created: datetime
    updated: datetime
    """When its phase last changed."""


class Comment(Message):
    time: datetime
    by: str
    text: str


class TaskView(TaskSummary):
    description: str = ""
    acceptance: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    must_pass: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    inherits: bool = False
    """It starts from its parent's files."""
    promoted: bool = False
    """A person asked for it to start before the others."""
    related: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    steps: int = 0
    """Model calls by its coder and subagents."""
    spend: Spend = Spend()


class TaskPage(Message):
    tasks: tuple[TaskSummary, ...]
    next_cursor: str | None


class Sandbox(TaskSummary):
    """A task, as the place where its agent works."""

    status: SandboxStatus
    session_status: Status
    """Nothing moves in a sandbox unless this is `running`."""
    paused: bool


class SandboxDetail(Sandbox):
    description: str
    acceptance: tuple[str, ...]


class SandboxPage(Message):
    sandboxes: tuple[Sandbox, ...]
    total: int
    counts: dict[SandboxStatus, int]
    """Like `total`, over all that match `search` and `session_id`, whatever `status` was asked for."""
    next_cursor: str | None


class OpenGate(Message):
    session_id: str
    opened: datetime
    gate: GateOpened


class GatePage(Message):
    gates: tuple[OpenGate, ...]
    next_cursor: str | None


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
    budget: Budget | None = None
    """None for a run that another tool made. So is `edit_mode`."""
    edit_mode: EditMode | None = None
    wip: dict[WipPhase, int] = Field(default_factory=dict)
    """The most tasks that may be in a phase at once."""
    coherence: CoherenceMeasured | None = None
    discoveries: tuple[Discovery, ...] = ()
    issues: tuple[IssueFiled, ...] = ()
    pull_request: PullRequestPublished | None = None
    is_closing: bool = False
    """It is cancelled, or its branch is being delivered, so it takes on no more work."""


class SessionPage(Message):
    sessions: tuple[SessionSummary, ...]
    """Newest first."""
    next_cursor: int | None
