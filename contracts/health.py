"""How supervision is going. A figure with no data is None."""

from datetime import datetime
from typing import Literal

from wakeline.contracts.base import Message, Token
from wakeline.contracts.coordination import Overlap
from wakeline.contracts.gateway import Alignment, TaskLabel
from wakeline.contracts.guardian import Cause, InjectedCall, Level, Result, SteeringKind
from wakeline.contracts.settings import Section

MAX_INTERVENTIONS = 50
MAX_POINTS = 500

ServiceState = Literal["silent", "unknown", "active", "paused", "idle"]
"""Over several sessions, the first of these that any has. `unknown` means that its first heartbeat is not yet due."""


class HealthQuery(Section):
    session_id: Token | None = None
    """None means every session."""


class ServiceHealth(Message):
    state: ServiceState
    """`silent` after two intervals with no heartbeat, or once its worker has died. `idle` with nothing to watch."""
    last_cycle: datetime | None
    """Its last heartbeat that this gateway heard."""


class AgentCounts(Message):
    ok: int
    """The coders of all other tasks that have started and are not cancelled."""
    waiting: int
    """For a person."""
    stuck: int
    """Silent, stopped by the guardian for a question, or with a dead worker."""
    failed: int
    """Their task failed, or went to another coder."""


class LoopMetrics(Message):
    interval_seconds: float | None
    """Between assessments of a coder that has moved."""
    agents_monitored: int
    """Coders at work that the guardian watches."""
    trajectories_analyzed: int
    """Those whose latest assessment is a score. `mean_alignment` is the mean of these scores."""
    mean_alignment: int | None
    interventions_today: int
    """Since midnight UTC, like `signals_today`."""
    signals_today: int


class Trajectory(Message):
    """A coder that has a task in its hands."""

    session_id: str
    task_id: str
    agent_id: str
    title: str
    label: TaskLabel
    is_stuck: bool
    alignment: Alignment | None
    constraints: tuple[str, ...]


class AlignmentPoint(Message):
    time: datetime
    session_id: str
    task_id: str
    agent_id: str
    score: int | None


class Intervention(Message):
    seq: int
    time: datetime
    session_id: str
    task_id: str
    steering_id: str
    kind: SteeringKind
    level: Level
    text: str
    call: InjectedCall | None
    by: str
    cause: Cause | None
    """None when a person issued it."""
    is_read: bool = False
    result: Result | None = None
    """None while it is too early to tell."""
    recovery_seconds: float | None = None


class Rate(Message):
    kind: SteeringKind | None
    """None for all kinds together."""
    issued: int
    recovered: int
    failed: int
    success_percent: int | None
    """The share that recovered, of those that recovered or failed."""
    mean_recovery_seconds: float | None
    """From an intervention to the first step of the progress that followed it."""


class SessionOverlap(Overlap):
    session_id: str


class Coherence(Message):
    score: int | None
    """The sessions' scores, weighted by their tasks in progress."""
    changed: datetime | None
    """It is measured after every edit, and recorded when it changes."""
    duplicates: tuple[SessionOverlap, ...]
    conflicts: tuple[SessionOverlap, ...]
    duplicates_dropped: int


class Health(Message):
    """Over all sessions, figures about the present come from the running ones, and histories and rates from all."""

    time: datetime
    session_id: str | None
    overall: int | None
    """The mean of whichever are known: the share of agents that are ok, `mean_alignment` and the coherence.

    It is 0 if the guardian or the conductor is `silent`, and otherwise None unless a session is working.
    """
    sessions_waiting: int
    """For a person."""
    guardian: ServiceHealth
    conductor: ServiceHealth
    agents: AgentCounts
    loop: LoopMetrics
    trajectories: tuple[Trajectory, ...]
    alignment_history: tuple[AlignmentPoint, ...]
    """The latest 500 assessments, oldest first."""
    interventions: tuple[Intervention, ...]
    """The latest 50, newest first."""
    success: Rate
    rates: tuple[Rate, ...]
    """One for each of the five kinds."""
    coherence: Coherence
