"""The health of supervision, in words. A figure with no data reads `unknown`."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from wakeline.cli.terminal.board import style_of
from wakeline.cli.terminal.screen import Line, Screen, one_line
from wakeline.contracts.health import Coherence, Health, Intervention, Rate, ServiceHealth, SessionOverlap, Trajectory
from wakeline.gateway.views.wording import duration, spaced

INTERVENTIONS_SHOWN = 10
SCORES_SHOWN = 12


def show(screen: Screen, health: Health, *, has_ended: bool) -> None:
    """An ended session gets no summary, since the summary holds only current figures."""
    for words, style in (*(() if has_ended else _summary(health)), *_trajectories(health), *_interventions(health)):
        screen.result(words, style)


def _summary(health: Health) -> Iterator[Line]:
    agents, loop = health.agents, health.loop
    interval = "" if loop.interval_seconds is None else f" (at most every {loop.interval_seconds:g} s)"
    yield f"\nHealth: {_percent(health.overall)}", "bold"
    yield f"  Guardian   {_service(health.guardian, health.time)}", ""
    yield f"  Conductor  {_service(health.conductor, health.time)}", ""
    yield f"  Agents     {agents.ok} ok, {agents.waiting} waiting, {agents.stuck} stuck, {agents.failed} failed", ""
    watched = f"{loop.agents_monitored} monitored, {loop.trajectories_analyzed} assessed{interval}"
    yield f"  Alignment  {_percent(loop.mean_alignment)}; {watched}", ""
    yield f"  Today      signals: {loop.signals_today}, interventions: {loop.interventions_today}", ""
    yield f"  Coherence  {_coherence(health.coherence, health.time)}", ""


def _service(service: ServiceHealth, now: datetime) -> str:
    return f"{service.state}, last cycle {_ago(service.last_cycle, now)}"


def _coherence(coherence: Coherence, now: datetime) -> str:
    score = "unknown" if coherence.score is None else f"{coherence.score}%, changed {_ago(coherence.changed, now)}"
    dropped = f" ({coherence.duplicates_dropped} dropped)" if coherence.duplicates_dropped else ""
    return f"{score}; duplicates: {_pairs(coherence.duplicates)}{dropped}; conflicts: {_pairs(coherence.conflicts)}"


def _pairs(overlaps: Sequence[SessionOverlap]) -> str:
    return one_line(", ".join(" and ".join(overlap.tasks) for overlap in overlaps)) or "none"


def _trajectories(health: Health) -> Iterator[Line]:
    if health.trajectories:
        yield "Trajectories", "bold"
    for trajectory in health.trajectories:
        yield _trajectory(trajectory, health.time)
        yield from ((f"    Constraint: {one_line(text)}", "dim") for text in trajectory.constraints)
    scores: dict[str, list[str]] = {}
    for point in health.alignment_history:
        scores.setdefault(point.task_id, []).append("unknown" if point.score is None else str(point.score))
    if scores:
        yield "Alignment over time", "bold"
    yield from ((f"  {task_id}  {', '.join(each[-SCORES_SHOWN:])}", "") for task_id, each in scores.items())


def _trajectory(trajectory: Trajectory, now: datetime) -> Line:
    held_up = "stuck" if trajectory.is_stuck else "" if trajectory.label == "coding" else spaced(trajectory.label)
    who = f"  {trajectory.agent_id} ({held_up})" if held_up else f"  {trajectory.agent_id}"
    if (seen := trajectory.alignment) is None:
        return f"{who}  unknown, not yet assessed: {one_line(trajectory.title, 80)}", ""
    view = "unknown" if seen.score is None else f"{seen.score}% {spaced(seen.band)}"
    return f"{who}  {view}, {_ago(seen.time, now)}: {one_line(seen.reasons)}", style_of(seen.band)


def _interventions(health: Health) -> Iterator[Line]:
    if not health.interventions:
        return
    yield "Recent interventions", "bold"
    for each in health.interventions[:INTERVENTIONS_SHOWN]:
        level = "" if each.level == "nudge" else f" ({each.level})"
        what = f"{each.task_id}  {spaced(each.kind)}{level} by {one_line(each.by, 40)}"
        yield f"  {each.time.astimezone():%H:%M}  {what}, {_result(each)}: {one_line(each.text, 80)}", ""
    yield f"Success rate: {_rate(health.success)}", "bold"
    yield from ((f"  {spaced(rate.kind or ''):16}  {_rate(rate)}", "") for rate in health.rates if rate.issued)


def _result(intervention: Intervention) -> str:
    if intervention.recovery_seconds is not None:
        return f"recovered in {duration(intervention.recovery_seconds)}"
    if intervention.result is None:
        return "read, no result yet" if intervention.is_read else "not yet read"
    return "result unknown" if intervention.result == "unknown" else intervention.result


def _rate(rate: Rate) -> str:
    seconds = rate.mean_recovery_seconds
    counts = f"{rate.issued} issued, {rate.recovered} recovered, {rate.failed} failed"
    recovery = "unknown" if seconds is None else duration(seconds)
    return f"{_percent(rate.success_percent)} ({counts}), mean recovery {recovery}"


def _percent(figure: int | None) -> str:
    return "unknown" if figure is None else f"{figure}%"


def _ago(time: datetime | None, now: datetime) -> str:
    return "unknown" if time is None else f"{duration(max((now - time).total_seconds(), 0))} ago"
