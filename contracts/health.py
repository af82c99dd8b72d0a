"""How supervision is going. A figure with no data is None. docs/supervision.md gives each formula."""

from datetime import datetime
from typing import Literal

from wakeline.contracts.base import Message, Token
from wakeline.contracts.board import Overlap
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
    last_cycle: datetime | None
    """Its last heartbeat that this gateway heard."""


class AgentCounts(Message):
    ok: int
    waiting: int
    """For a person."""
    stuck: int
    failed: int


class LoopMetrics(Message):
    interval_seconds: float | None
    """Between assessments of a coder that has moved."""
    agents_monitored: int
    trajectories_analyzed: int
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
    mean_recovery_seconds: float | None


class SessionOverlap(Overlap):
    session_id: str


class Coherence(Message):
    score: int | None
    changed: datetime | None
    """It is measured after every edit, and recorded when it changes."""
    duplicates: tuple[SessionOverlap, ...]
    conflicts: tuple[SessionOverlap, ...]
    duplicates_dropped: int


class Health(Message):
    time: datetime
    session_id: str | None
    overall: int | None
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
