"""What the API answers with."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from wakeline.contracts.base import Digest, Message
from wakeline.contracts.board import CoherenceMeasured, DiscoveryType, Disposition
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.concerns import ApprovingComment, Concern
from wakeline.contracts.conductor import GateOpened, Phase, Takeover
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.github import IssueFiled, PullRequestLeft, PullRequestPublished, PullRequestWithheld
from wakeline.contracts.guardian import Band
from wakeline.contracts.images import Image
from wakeline.contracts.planner import Priority
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import Outcome, PauseRequested, SessionEnded, SessionSuspended
from wakeline.contracts.settings import EditMode, WipPhase

DiscoveryStatus = Disposition | Literal["accepted"]

Status = Literal["running", "interrupted", "waiting", "ended", "imported"]
"""`interrupted` is running by the log, but its worker does not answer. `imported` is a run that another tool made."""

SandboxStatus = Literal["running", "validating", "awaiting_validation", "pending", "completed", "failed"]

Waiting = Literal["waiting_for_approval", "waiting_for_answer", "waiting_for_budget", "waiting_to_resume", "paused"]
"""What a person is needed for."""
SessionLabel = Literal[Outcome, Waiting, "running", "interrupted", "cancelling", "cancelled", "imported"]
TaskLabel = Literal[Phase, Waiting, "interrupted", "cancelling", "unfinished"]


class Progress(Message):
    merged: int
    planned: int
    """The tasks that are merged, and the rest of the latest plan, also those that failed or were cancelled."""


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


class Decision(Message):
    """A person's answer to a gate, or their cancellation."""

    time: datetime
    by: str
    verdict: Literal["approved", "rejected", "answered", "cancelled"]
    subject: str
    comment: str = ""
    gate_id: str | None = None
    task_id: str | None = None


class Alignment(Message):
    """The guardian's model's view of a coder. One that failed has no score, and its band is `unknown`."""

    time: datetime
    score: int | None
    band: Band
    reasons: str


class Budget(Message):
    limit_usd: float
    """`--budget`, or else `limits.usd_per_session`."""
    left_usd: float | None
    """None once any call had no known price."""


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


class Seen(Message):
    same: bool


class StoredPack(Message):
    digest: Digest


Effect = Literal["running", "resumed", "queued", "waiting"]
"""The session had not stopped, or was carried on, or is left to its batch's runner, or stays stopped."""


class Recorded(Message):
    seq: int
    type: str
    effect: Effect | None = None
    """For a command to a session or a task."""
    note: str = ""
    """For the person: what else has happened, or why the session still waits."""
    also_dropped: tuple[str, ...] = ()
    """The tasks that need the one that was cancelled."""


class BlobText(Message):
    text: str


class EventPage(Message):
    events: tuple[Envelope, ...]
    next_cursor: int | None
    """The `after` of the next page, or its `before` when paging backwards. None on the last one."""
    head: int
    log_id: str
    """Changes when the store is restored. Pass it back with `after`."""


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
    outside: str | None = None
    """Its name in the config, if it is an outside agent."""


class RunningCommand(Message):
    work_id: str
    command: str
    since: datetime


class SessionSummary(Message):
    session_id: str
    goal: str
    title: str
    """The goal in one short line. For an issue, its number and title."""
    repository: Repository | None = None
    """None for a run that another tool made. So is `worker`."""
    started: datetime
    started_by: str | None = None
    """Who started or forked it, or added it to the queue. None in what 0.1.0 recorded."""
    resumed_by: str | None = None
    """Who resumed it last."""
    worker: str | None = None
    epoch: int = 0
    parent_id: str | None = None
    """The session that it was forked from."""
    imported_from: str | None = None
    """The tool that made the run."""
    status: Status = "running"
    label: SessionLabel
    """What to show a person. Unlike `status` and `outcome`, it tells of a cancellation, and of any wait for them."""
    progress: Progress
    suspension: SessionSuspended | None = None
    """Why it is waiting."""
    carried_on: bool = False
    """It was last resumed by a server, after a person's answer. A `resume` then joins it."""
    ending: SessionEnded | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.status not in ("ended", "imported")


class NextStep(Message):
    """A shell command that a person can run. Words in capitals are theirs to fill in."""

    command: str
    purpose: str


class SessionView(SessionSummary):
    seq: int
    """The last event that this view includes."""
    elapsed: Elapsed = Elapsed()
    decisions: tuple[Decision, ...] = ()
    """Oldest first. Gates that `--yes` passed are left out."""
    requests: tuple[str, ...] = ()
    """All that its branch is for: the first goal, and then the words of each follow-up."""
    images: tuple[Image, ...] = ()
    """Attached to the goal. A fork has its parent's."""
    tasks: tuple[TaskView, ...] = ()
    earlier_tasks: tuple[str, ...] = ()
    """In a follow-up: the ids of the tasks from before it."""
    agents: tuple[AgentView, ...] = ()
    running: tuple[RunningCommand, ...] = ()
    """The commands of checks and set-ups that have run for more than a few seconds."""
    gates: tuple[GateOpened, ...] = ()
    """The open ones, oldest first."""
    concerns: tuple[Concern, ...] = ()
    """Those that stand."""
    closed_concerns: tuple[Concern, ...] = ()
    pauses: tuple[PauseRequested, ...] = ()
    """Those that have not been lifted."""
    spend: Spend = Spend()
    """A fork counts only what it bought itself. So do its tasks."""
    spend_by_role: dict[str, Spend] = Field(default_factory=dict)
    """`spend`, divided among the roles that called a model. A subagent is a `coder`."""
    budget: Budget | None = None
    """None for a run that another tool made. So is `edit_mode`."""
    edit_mode: EditMode | None = None
    can_be_steered: bool = True
    """Its coders work in steps, so the guardian watches them, and a person can stop one or make a call for it."""
    unpriced_models: tuple[str, ...] = ()
    """The limits count their calls at a ceiling price, unless the provider reports a cost."""
    wip: dict[WipPhase, int] = Field(default_factory=dict)
    """The most tasks that may be in a phase at once."""
    coherence: CoherenceMeasured | None = None
    discoveries: tuple[Discovery, ...] = ()
    issues: tuple[IssueFiled, ...] = ()
    pull_request: PullRequestPublished | None = None
    unpushed: PullRequestWithheld | None = None
    """Why the queue has not published its branch."""
    unfollowed: PullRequestLeft | None = None
    """Why the watcher no longer answers its pull request."""
    corrected: tuple[str, ...] = ()
    """The settings of its commands that have been corrected since it was last started, resumed or forked."""
    is_closing: bool = False
    """It is cancelled, or its branch is being delivered, so it takes on no more work."""
    left_to_batch: NextStep | None = None
    """How it goes on, if it has stopped and that is up to its batch. Only `GET sessions/ID` gives this."""


class SessionPage(Message):
    sessions: tuple[SessionSummary, ...]
    """Newest first."""
    next_cursor: int | None
