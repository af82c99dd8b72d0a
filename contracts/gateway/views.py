"""How the API shows a session."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from wakeline.contracts.base import Message
from wakeline.contracts.concerns import Concern
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.gateway.tasks import Discovery, Elapsed, Spend, Status, TaskView, Waiting
from wakeline.contracts.github import IssueFiled, PullRequestLeft, PullRequestPublished, PullRequestWithheld
from wakeline.contracts.images import Image
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import Outcome, PauseRequested, SessionEnded, SessionSuspended
from wakeline.contracts.settings import EditMode, WipPhase

SessionLabel = Literal[Outcome, Waiting, "running", "interrupted", "cancelling", "cancelled", "imported"]


class Progress(Message):
    merged: int
    planned: int
    """The tasks that are merged, and the rest of the latest plan, also those that failed or were cancelled."""


class Decision(Message):
    """A person's answer to a gate, or their cancellation."""

    time: datetime
    by: str
    verdict: Literal["approved", "rejected", "answered", "cancelled"]
    subject: str
    comment: str = ""
    gate_id: str | None = None
    task_id: str | None = None


class Budget(Message):
    limit_usd: float
    """`--budget`, or else `limits.usd_per_session`."""
    left_usd: float | None
    """None once any call had no known price."""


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
