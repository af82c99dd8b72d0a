"""The health of supervision: what each session's guardian and conductor found, their heartbeats, and the figures.

No I/O. `contracts/health.py` gives the formulas in words.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple, get_args

from wakeline.contracts import conductor, guardian, health
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.envelope import Envelope, Heartbeat
from wakeline.contracts.gateway import SessionView, TaskView
from wakeline.contracts.guardian import SteeringKind
from wakeline.contracts.health import AlignmentPoint, Intervention
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.session import Claim, SessionEnded, SessionForked
from wakeline.contracts.settings import Limits
from wakeline.gateway.views.standing import STOPPED, WAITING

SUPERVISORS = ("guardian", "conductor")
MISSED_BEATS = 2
SUPERVISION_EVENTS = (
    guardian.SignalRaised,
    guardian.AlignmentAssessed,
    guardian.SteeringIssued,
    guardian.SteeringAcknowledged,
    guardian.SteeringResolved,
    guardian.AgentStuck,
    CoherenceMeasured,
)


@dataclass
class SessionFindings:
    """What the guardian and the conductor have found in one session."""

    claimed: datetime | None = None
    """When a worker last took the session."""
    limits: Limits = field(default_factory=Limits)
    signals: list[datetime] = field(default_factory=list)
    assessments: list[AlignmentPoint] = field(default_factory=list)
    interventions: dict[str, Intervention] = field(default_factory=dict)
    silent: set[str] = field(default_factory=set)
    """Tasks whose coder has gone silent, and has yet to be replaced."""
    coherence_changed: datetime | None = None

    def add(self, envelope: Envelope) -> None:
        event = envelope.event
        place = {"time": envelope.time, "session_id": envelope.session_id}
        if isinstance(event, Claim):
            self.claimed, self.limits = envelope.time, event.settings.limits
        match event:
            case SessionForked():
                # What it inherits is counted in its parent.
                self.signals, self.assessments, self.interventions = [], [], {}
            case guardian.SignalRaised():
                self.signals.append(envelope.time)
            case guardian.AlignmentAssessed():
                self.assessments.append(AlignmentPoint.model_validate(dict(event) | place))
            case guardian.SteeringIssued():
                issued = Intervention.model_validate(dict(event) | place | {"seq": envelope.seq})
                self.interventions[event.steering_id] = issued
            case guardian.SteeringAcknowledged():
                self._amend(event.steering_id, is_read=True)
            case guardian.SteeringResolved():
                self._amend(event.steering_id, result=event.result, recovery_seconds=event.recovery_seconds)
            case SessionEnded():
                self.interventions = self.ended().interventions
            case guardian.AgentStuck():
                self.silent.add(event.task_id)
            case conductor.TaskAssigned() | conductor.TaskMoved():
                self.silent.discard(event.task_id)
            case CoherenceMeasured():
                self.coherence_changed = envelope.time

    def ended(self) -> "SessionFindings":
        """As they are once the session has ended, when no intervention can still get a result."""
        unknown = {
            name: each.model_copy(update={"result": "unknown"})
            for name, each in self.interventions.items()
            if each.result is None
        }
        return replace(self, interventions=self.interventions | unknown)

    def _amend(self, steering_id: str, **changes: object) -> None:
        if known := self.interventions.get(steering_id):
            self.interventions[steering_id] = known.model_copy(update=changes)


@dataclass
class Heartbeats:
    """The guardians' and conductors' heartbeats that this gateway has received."""

    since: datetime
    """When the gateway began to listen."""
    beats: dict[tuple[str, str], datetime] = field(default_factory=dict)
    """The latest, by session and service."""

    def add(self, beat: Heartbeat) -> None:
        if beat.service in SUPERVISORS:
            self.beats[beat.session_id, beat.service] = datetime.now(UTC)


class SupervisedSession(NamedTuple):
    view: SessionView
    findings: SessionFindings


def measure(
    sessions: Sequence[SupervisedSession],
    heartbeats: Heartbeats,
    now: datetime,
    session_id: str | None = None,
    finished: Sequence[SessionFindings] = (),
) -> health.Health:
    """Current figures cover the running sessions, or the one that is named. Histories cover all, and `finished`."""
    present = [each for each in sessions if session_id or each.view.status == "running"]
    # A session whose process was killed long ago says nothing about the system as it is now.
    relevant = present or [each for each in sessions if each.view.status != "interrupted"]
    guardian, conductor = (_service(name, relevant, heartbeats, now, is_idle=not present) for name in SUPERVISORS)
    trajectories = [_trajectory(each, task) for each in present for task in each.view.tasks if _is_coding(each, task)]
    agents, coherence = _agents(sessions, present, trajectories), _coherence(present)
    findings = [*(each.findings for each in sessions), *(each.ended() for each in finished)]
    interventions = sorted((one for each in findings for one in each.interventions.values()), key=lambda one: -one.seq)
    points = sorted((point for each in findings for point in each.assessments), key=lambda point: point.time)
    loop = _loop(findings, present, trajectories, now)
    parts = (_percent(agents.ok, agents.stuck + agents.failed), loop.mean_alignment, coherence.score)
    return health.Health(
        time=now,
        session_id=session_id,
        overall=_overall(present, (guardian, conductor), parts),
        sessions_waiting=sum(each.view.label in STOPPED for each in sessions),
        guardian=guardian,
        conductor=conductor,
        agents=agents,
        loop=loop,
        trajectories=tuple(trajectories),
        alignment_history=tuple(points[-health.MAX_POINTS :]),
        interventions=tuple(interventions[: health.MAX_INTERVENTIONS]),
        success=_rate(None, interventions),
        rates=tuple(_rate(kind, interventions) for kind in get_args(SteeringKind)),
        coherence=coherence,
    )


def _overall(
    present: Sequence[SupervisedSession], services: Sequence[health.ServiceHealth], parts: Sequence[int | None]
) -> int | None:
    if any(service.state == "silent" for service in services):
        return 0
    return _mean(parts) if any(each.view.elapsed.is_running for each in present) else None


def _service(
    name: str, sessions: Sequence[SupervisedSession], heartbeats: Heartbeats, now: datetime, *, is_idle: bool
) -> health.ServiceHealth:
    """While nothing runs, its last cycle may be that of a session that has ended."""
    states = [_state(name, each, heartbeats, now) for each in sessions]
    ids = {each.view.session_id for each in sessions}
    beats = (time for (id, service), time in heartbeats.beats.items() if service == name and (is_idle or id in ids))
    return health.ServiceHealth(
        state=min(states, key=get_args(health.ServiceState).index, default="idle"),
        last_cycle=max(beats, default=None),
    )


def _state(name: str, session: SupervisedSession, heartbeats: Heartbeats, now: datetime) -> health.ServiceState:
    view, findings = session
    if not view.is_unfinished or (name == "guardian" and not view.can_be_steered):
        return "idle"
    if view.status != "running":
        return "paused" if view.status == "waiting" else "silent"
    beat = heartbeats.beats.get((view.session_id, name))
    quiet_since = max(filter(None, (beat, heartbeats.since, findings.claimed)))
    if (now - quiet_since).total_seconds() > MISSED_BEATS * findings.limits.heartbeat_seconds:
        return "silent"
    return "active" if beat == quiet_since else "unknown"


def _is_coding(session: SupervisedSession, task: TaskView) -> bool:
    return session.view.is_unfinished and task.phase == "coding"


def _trajectory(session: SupervisedSession, task: TaskView) -> health.Trajectory:
    is_stopped = any(gate.by_guardian and gate.task_id == task.task_id for gate in session.view.gates)
    is_silent = task.task_id in session.findings.silent or session.view.status == "interrupted"
    return health.Trajectory.model_validate(dict(task) | {"is_stuck": is_stopped or is_silent})


def _agents(
    sessions: Sequence[SupervisedSession],
    present: Sequence[SupervisedSession],
    trajectories: Sequence[health.Trajectory],
) -> health.AgentCounts:
    tasks = [task for each in present for task in each.view.tasks if task.agent_id]
    stuck = {(each.session_id, each.task_id) for each in trajectories if each.is_stuck}
    started = (task for each in sessions for task in each.view.tasks if task.agent_id)
    others = [task for task in tasks if (task.session_id, task.task_id) not in stuck]
    return health.AgentCounts(
        ok=sum(task.label not in ("failed", "cancelled", *WAITING) for task in others),
        waiting=sum(task.label in WAITING and (task.session_id, task.task_id) not in stuck for task in started),
        stuck=len(stuck),
        failed=sum(len(task.takeovers) + (task.phase == "failed") for task in tasks),
    )


def _loop(
    findings: Sequence[SessionFindings],
    present: Sequence[SupervisedSession],
    trajectories: Sequence[health.Trajectory],
    now: datetime,
) -> health.LoopMetrics:
    watched = {each.view.session_id for each in present if each.view.status == "running" and each.view.can_be_steered}
    scores = [each.alignment.score for each in trajectories if each.alignment and each.alignment.score is not None]
    issued = (one.time for each in findings for one in each.interventions.values())
    return health.LoopMetrics(
        interval_seconds=max((each.findings.limits.assess_seconds for each in present), default=None),
        agents_monitored=sum(each.session_id in watched for each in trajectories),
        trajectories_analyzed=len(scores),
        mean_alignment=_mean(scores),
        interventions_today=sum(time.date() == now.date() for time in issued),
        signals_today=sum(time.date() == now.date() for each in findings for time in each.signals),
    )


def _coherence(present: Sequence[SupervisedSession]) -> health.Coherence:
    scores: list[int] = []
    overlaps: list[health.SessionOverlap] = []
    for view, _ in present:
        in_progress = sum(task.phase not in ("pending", *SETTLED) for task in view.tasks)
        if view.coherence and in_progress:
            scores += [view.coherence.score] * in_progress
            overlaps += (health.SessionOverlap(**dict(o), session_id=view.session_id) for o in view.coherence.overlaps)
    return health.Coherence(
        score=_mean(scores),
        changed=max(filter(None, (each.findings.coherence_changed for each in present)), default=None),
        duplicates=tuple(each for each in overlaps if each.relation == "duplicate"),
        conflicts=tuple(each for each in overlaps if each.relation == "collision"),
        duplicates_dropped=sum(task.duplicate_of is not None for each in present for task in each.view.tasks),
    )


def _rate(kind: SteeringKind | None, interventions: Sequence[health.Intervention]) -> health.Rate:
    issued = [each for each in interventions if kind in (None, each.kind)]
    results = [each.result for each in issued]
    seconds = [each.recovery_seconds for each in issued if each.recovery_seconds is not None]
    return health.Rate(
        kind=kind,
        issued=len(issued),
        recovered=results.count("recovered"),
        failed=results.count("failed"),
        success_percent=_percent(results.count("recovered"), results.count("failed")),
        mean_recovery_seconds=round(fmean(seconds), 3) if seconds else None,
    )


def _percent(good: int, bad: int) -> int | None:
    return round(100 * good / (good + bad)) if good + bad else None


def _mean(figures: Iterable[int | None]) -> int | None:
    known = [figure for figure in figures if figure is not None]
    return round(fmean(known)) if known else None
