"""How the API shows tasks, their sandboxes and their discoveries."""

from datetime import datetime
from typing import Literal

from wakeline.contracts.base import Message
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.concerns import ApprovingComment
from wakeline.contracts.conductor import Phase, Takeover
from wakeline.contracts.coordination import DiscoveryType, Disposition
from wakeline.contracts.guardian import Band
from wakeline.contracts.planner import Priority

DiscoveryStatus = Disposition | Literal["accepted"]

Status = Literal["running", "interrupted", "waiting", "ended", "imported"]
"""`interrupted` is running by the log, but its worker does not answer. `imported` is a run that another tool made."""

SandboxStatus = Literal["running", "validating", "awaiting_validation", "pending", "completed", "failed"]

Waiting = Literal["waiting_for_approval", "waiting_for_answer", "waiting_for_budget", "waiting_to_resume", "paused"]
"""What a person is needed for."""

TaskLabel = Literal[Phase, Waiting, "interrupted", "cancelling", "unfinished"]


class Elapsed(Message):
    """Time spent working, without the time spent stopped or waiting for a person."""

    seconds: float = 0
    since: datetime | None = None
    """While work goes on, add the time since this to `seconds`. None while the clock holds still."""

    @property
    def is_running(self) -> bool:
        return self.since is not None

    def at(self, now: datetime) -> float:
        return self.seconds + (max((now - self.since).total_seconds(), 0) if self.since else 0)


class Alignment(Message):
    """The guardian's model's view of a coder. One that failed has no score, and its band is `unknown`."""

    time: datetime
    score: int | None
    band: Band
    reasons: str


class Discovery(Message):
    seq: int
    time: datetime
    session_id: str
    discovery_id: str
    """Once it is started, this is also its task's id."""
    task_id: str
    """The task whose coder found it."""
    type: DiscoveryType
    title: str
    description: str
    status: DiscoveryStatus
    """`accepted` lasts until the conductor makes it a task. It is then `started`."""
    same_as: str | None = None
    note: str = ""
    """Why it was only proposed."""
    accepted_by: str | None = None


class DiscoveryPage(Message):
    discoveries: tuple[Discovery, ...]
    next_cursor: str | None


class Spend(Message):
    model_calls: int = 0
    input_tokens: int = 0
    """All of them, cached or not."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cached_share: float | None = None
    """The part of the input that was read from a provider's cache, from 0 to 1. None while no input is counted."""
    cost_usd: float | None = 0.0
    """None once any call had no known price."""
    known_cost_usd: float = 0.0
    """The cost of the calls that had one."""
    assumed_cost_usd: float = 0.0
    """What the limits count for the others, and for calls that a stop or a crash cut short."""

    @property
    def counted_usd(self) -> float:
        return self.known_cost_usd + self.assumed_cost_usd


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
    label: TaskLabel
    """What to show a person: its phase, unless something holds it up."""
    model: str | None = None
    workspace_id: str | None = None
    returns: int = 0
    """How often it went back to its coder, for any cause."""
    reworks: int = 0
    """The returns that count against `limits.reworks`: after failed checks, or a review by a model."""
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
    blocked_by: tuple[str, ...] = ()
    """Its dependencies that are not merged, or else `waits_for`."""
    inherits: bool = False
    """It starts from its parent's files."""
    promoted: bool = False
    """A person asked for it to start before the others."""
    related: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    review_comments: tuple[ApprovingComment, ...] = ()
    """What the reviews that approved its latest work said."""
    stopped_at: int | None = None
    """The `seq` at which its coder said that it cannot be done. A fork from there goes on with that coder."""
    steps: int = 0
    """Model calls by its coder and subagents."""
    elapsed: Elapsed = Elapsed()
    spend: Spend = Spend()


class TaskPage(Message):
    tasks: tuple[TaskSummary, ...]
    next_cursor: str | None


class Sandbox(TaskSummary):
    """A task, as the place where its agent works."""

    status: SandboxStatus
    """`validating` is in checks, review or merging. `awaiting_validation` waits for a person or for its turn."""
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
    stopped: dict[SandboxStatus, int]
    """How many of each count wait for a person."""
    next_cursor: str | None
