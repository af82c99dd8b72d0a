"""Every figure of the health page. No I/O. docs/supervision.md gives the formulas in words."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import fmean
from typing import NamedTuple, get_args

from wakeline.contracts import health
from wakeline.contracts.gateway import SessionView, TaskView
from wakeline.contracts.guardian import SteeringKind
from wakeline.contracts.model.task import SETTLED
from wakeline.gateway.views.health.findings import Findings
from wakeline.gateway.views.health.pulse import Pulse

MISSED_BEATS = 2


class Watched(NamedTuple):
    board: SessionView
    findings: Findings


def measure(sessions: Sequence[Watched], pulse: Pulse, now: datetime, session_id: str | None = None) -> health.Health:
    """The present is that of the live sessions, or of the one that was named. The past is that of them all."""
    present = [each for each in sessions if session_id or each.board.status == "running"]
    # A session whose process was killed long ago says nothing about the system as it is now.
    heard = present or [each for each in sessions if each.board.status != "interrupted"]
    guardian, conductor = (_service(name, heard, pulse, now) for name in ("guardian", "conductor"))
    trajectories = [_trajectory(each, task) for each in present for task in each.board.tasks if _is_coding(each, task)]
    agents, coherence = _agents(present, trajectories), _coherence(present)
    interventions = [one for each in sessions for one in each.findings.interventions.values()]
    interventions.sort(key=lambda one: -one.seq)
    points = sorted((point for each in sessions for point in each.findings.assessments), key=lambda point: point.time)
    loop = _loop(sessions, present, trajectories, now)
    parts = (_percent(agents.ok, agents.stuck + agents.failed), loop.mean_alignment, coherence.score)
    return health.Health(
        time=now,
        session_id=session_id,
        overall=_overall(present, (guardian, conductor), parts),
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
    present: Sequence[Watched], services: Sequence[health.ServiceHealth], parts: Sequence[int | None]
) -> int | None:
    if any(service.state == "silent" for service in services):
        return 0
    return _mean(parts) if any(each.board.status == "running" for each in present) else None


def _service(name: str, sessions: Sequence[Watched], pulse: Pulse, now: datetime) -> health.ServiceHealth:
    states = [_state(name, each, pulse, now) for each in sessions]
    beats = (pulse.beats.get((each.board.session_id, name)) for each in sessions)
    return health.ServiceHealth(
        state=min(states, key=get_args(health.ServiceState).index, default="idle"),
        last_cycle=max(filter(None, beats), default=None),
    )


def _state(name: str, session: Watched, pulse: Pulse, now: datetime) -> health.ServiceState:
    board, findings = session
    if not board.is_unfinished or (name == "guardian" and not board.can_be_steered):
        return "idle"
    if board.status != "running":
        return "paused" if board.status == "waiting" else "silent"
    beat = pulse.beats.get((board.session_id, name))
    quiet_since = max(filter(None, (beat, pulse.since, findings.claimed)))
    if (now - quiet_since).total_seconds() > MISSED_BEATS * findings.limits.heartbeat_seconds:
        return "silent"
    return "active" if beat == quiet_since else "unknown"


def _is_coding(session: Watched, task: TaskView) -> bool:
    return session.board.is_unfinished and task.phase == "coding"


def _trajectory(session: Watched, task: TaskView) -> health.Trajectory:
    is_stopped = any(gate.by_guardian and gate.task_id == task.task_id for gate in session.board.gates)
    is_silent = task.task_id in session.findings.silent or session.board.status == "interrupted"
    return health.Trajectory.model_validate(dict(task) | {"is_stuck": is_stopped or is_silent})


def _agents(present: Sequence[Watched], trajectories: Sequence[health.Trajectory]) -> health.AgentCounts:
    tasks = [task for each in present for task in each.board.tasks if task.agent_id]
    stuck = sum(each.is_stuck for each in trajectories)
    return health.AgentCounts(
        ok=sum(task.phase not in ("failed", "cancelled") for task in tasks) - stuck,
        stuck=stuck,
        failed=sum(len(task.takeovers) + (task.phase == "failed") for task in tasks),
    )


def _loop(
    sessions: Sequence[Watched], present: Sequence[Watched], trajectories: Sequence[health.Trajectory], now: datetime
) -> health.LoopMetrics:
    watched = {
        each.board.session_id for each in present if each.board.status == "running" and each.board.can_be_steered
    }
    scores = [each.alignment.score for each in trajectories if each.alignment and each.alignment.score is not None]
    issued = (one.time for each in sessions for one in each.findings.interventions.values())
    return health.LoopMetrics(
        interval_seconds=max((each.findings.limits.assess_seconds for each in present), default=None),
        agents_monitored=sum(each.session_id in watched for each in trajectories),
        trajectories_analyzed=len(scores),
        mean_alignment=_mean(scores),
        interventions_today=sum(time.date() == now.date() for time in issued),
        signals_today=sum(time.date() == now.date() for each in sessions for time in each.findings.signals),
    )


def _coherence(present: Sequence[Watched]) -> health.Coherence:
    scores: list[int] = []
    overlaps: list[health.SessionOverlap] = []
    for board, _ in present:
        in_progress = sum(task.phase not in ("pending", *SETTLED) for task in board.tasks)
        if board.coherence and in_progress:
            scores += [board.coherence.score] * in_progress
            overlaps += (
                health.SessionOverlap(**dict(o), session_id=board.session_id) for o in board.coherence.overlaps
            )
    return health.Coherence(
        score=_mean(scores),
        changed=max(filter(None, (each.findings.coherence_changed for each in present)), default=None),
        duplicates=tuple(each for each in overlaps if each.relation == "duplicate"),
        conflicts=tuple(each for each in overlaps if each.relation == "collision"),
        duplicates_dropped=sum(task.duplicate_of is not None for each in present for task in each.board.tasks),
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
