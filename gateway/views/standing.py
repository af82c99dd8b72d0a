"""How a session and its tasks stand: their labels, their progress and how long they have worked. No I/O.

Whatever shows a status takes it from here, by way of the API's `label`, `progress` and `elapsed`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from wakeline.contracts.agent import AgentEvent
from wakeline.contracts.conductor import PASSED_BY_YES, GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import Elapsed, Progress, SessionLabel, TaskLabel, Waiting
from wakeline.contracts.model.session import Session
from wakeline.contracts.model.task import SETTLED, Task
from wakeline.contracts.session import CancelRequested, Claim, SessionEnded, SessionForked, StopCause

WAITING: tuple[Waiting, ...] = get_args(Waiting)
STOPPED = (*WAITING, "interrupted")
"""Nothing with one of these labels moves until a person acts."""
WORKING: tuple[TaskLabel, ...] = ("coding", "checking", "peer_review", "planner_review", "merging")
PEOPLES_SOURCE = "gateway"
NOT_STARTED = Elapsed()

_BY_CAUSE: Mapping[StopCause, Waiting] = {"pause": "paused", "interrupt": "paused", "budget": "waiting_for_budget"}


def session_label(session: Session) -> SessionLabel:
    if session.status == "imported":
        return "imported"
    if session.ending:
        return ending_label(session.ending, is_cancelled=session.cancelled_by is not None)
    if session.cancelled_by:
        return "cancelling"
    stop = session.suspension or session.pause_of(None)
    if stop and stop.cause not in ("gate", "question"):
        return _stopped_by(stop.cause)
    return _asked(session, list(session.gates.values())) or ("waiting_to_resume" if stop else "running")


def ending_label(ending: SessionEnded, *, is_cancelled: bool) -> SessionLabel:
    return "cancelled" if is_cancelled else ending.outcome


def cancelled_sessions(history: Iterable[Envelope]) -> set[str]:
    """A fork's history has its ancestors' events too, and each session is cancelled or not by itself."""
    return {each.session_id for each in history if each.type == CancelRequested.WIRE and not each.data.get("task_id")}


def task_label(session: Session, task: Task) -> TaskLabel:
    if task.phase in SETTLED:
        return task.phase
    if task.cancelled_by or session.cancelled_by:
        return "cancelled" if session.ending else "cancelling"
    if session.ending:
        return "unfinished"
    if asked := _asked(session, session.gates_of(task.id)):
        return asked
    if task.phase == "pending" and not any(pause.task_id == task.id for pause in session.pauses):
        return "pending"
    if pause := session.pause_of(task.id):
        return _stopped_by(pause.cause)
    # Another task's pause or limit may be what stopped the session.
    return "waiting_to_resume" if session.suspension else task.phase


def _asked(session: Session, gates: list[GateOpened]) -> Waiting | None:
    """A gate that `--yes` is about to pass asks nobody."""
    passed = PASSED_BY_YES if gates and session.settings.auto_approve and not session.suspension else ()
    if (gate := next((each for each in gates if each.kind not in passed), None)) is None:
        return None
    return "waiting_for_answer" if gate.kind == "question" else "waiting_for_approval"


def _stopped_by(cause: StopCause) -> Waiting:
    return _BY_CAUSE.get(cause, "waiting_to_resume")


def interrupted_task_label(label: TaskLabel) -> TaskLabel:
    """What a task's label becomes when its session's worker is gone."""
    return label if label in (*SETTLED, *WAITING, "pending", "cancelling") else "interrupted"


def progress(session: Session) -> Progress:
    tasks = [task for task in session.tasks.values() if session.is_new(task) and not task.duplicate_of]
    latest_plan = max((task.round for task in tasks), default=0)
    wanted = [task for task in tasks if task.phase == "done" or task.round == latest_plan]
    return Progress(merged=sum(task.phase == "done" for task in wanted), planned=len(wanted))


@dataclass(frozen=True)
class Clocks:
    """They run only while work is being done. A fork's start at zero, like its spend."""

    by_task: Mapping[str | None, Elapsed] = field(default_factory=dict)
    """The session's own is under None."""
    last_worked: datetime | None = None
    """The time of the worker's latest event. If the worker dies, the clocks stop here."""

    def of(self, task_id: str | None) -> Elapsed:
        clock = self.by_task.get(task_id, NOT_STARTED)
        if clock.since is None or self.last_worked is None:
            return clock
        return Elapsed(seconds=clock.at(self.last_worked), since=max(clock.since, self.last_worked))


def evolve_clocks(clocks: Clocks, envelope: Envelope, session: Session) -> Clocks:
    """`session` is as it is after the event."""
    event, now, before = envelope.event, envelope.time, clocks.by_task
    if isinstance(event, AgentEvent):
        return Clocks(before, now)
    if isinstance(event, Claim):
        before = {} if isinstance(event, SessionForked) else {key: held(clocks.of(key)) for key in before}
    working = _working(session)
    after = {key: _switched(before.get(key, NOT_STARTED), key in working, now) for key in (*before, *working)}
    return Clocks(after, clocks.last_worked if envelope.source == PEOPLES_SOURCE else now)


def held(clock: Elapsed) -> Elapsed:
    return Elapsed(seconds=clock.seconds)


def _working(session: Session) -> set[str | None]:
    if session.status != "running":
        return set()
    tasks: set[str | None] = {key for key, task in session.tasks.items() if task_label(session, task) in WORKING}
    return tasks | {None} if tasks or session_label(session) not in WAITING else tasks


def _switched(clock: Elapsed, runs: bool, now: datetime) -> Elapsed:
    if runs == clock.is_running:
        return clock
    return Elapsed(seconds=clock.at(now), since=now if runs else None)
