"""A session as the API shows it: the shared model, and what its agents and checks are doing at the moment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, reduce
from typing import TypeVar

from wakeline.contracts import agent, conductor
from wakeline.contracts.base import Event, UpgradeNeeded
from wakeline.contracts.board import BOARD_STREAM
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import (
    AgentView,
    Budget,
    Decision,
    Elapsed,
    RunningCommand,
    SessionSummary,
    SessionView,
    TaskView,
)
from wakeline.contracts.github import IssueFiled, PullRequestLeft, PullRequestPublished, PullRequestWithheld
from wakeline.contracts.guardian import AlignmentAssessed
from wakeline.contracts.model import fold as model
from wakeline.contracts.model.board import blockers
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.model.spend import budget_usd
from wakeline.contracts.model.task import Task
from wakeline.contracts.outside import TurnOver, TurnStarted
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.session import (
    Claim,
    PauseRequested,
    ProfileChanged,
    RunImported,
    SessionEnded,
    SessionForked,
    SessionResumed,
    SessionSuspended,
)
from wakeline.contracts.workspace import ChecksCompleted, SandboxSpawned
from wakeline.gateway.views import standing
from wakeline.gateway.views.answers import decision_in
from wakeline.gateway.views.wording import THINKING, describe_call, title_of

Summary = TypeVar("Summary", bound=SessionSummary)
Running = tuple[RunningCommand, ...]

COMMAND_STREAMS = ("session", BOARD_STREAM, "task/", "gate/")
SHOWN_WHOLE = (
    *(RunImported, PauseRequested, SessionSuspended, SessionEnded),
    *(CoherenceMeasured, AlignmentAssessed, PullRequestPublished, PullRequestWithheld, PullRequestLeft, IssueFiled),
)
"""Events that are copied into replies. No fold reads their fields, so none would notice a newer version."""


@dataclass(frozen=True)
class SessionState:
    model: Session = UNOPENED
    agents: Mapping[str, AgentView] = field(default_factory=dict)
    activities: Mapping[str, str] = field(default_factory=dict)
    """What each busy agent is doing, by its id."""
    running: Running = ()
    unpriced_models: tuple[str, ...] = ()
    """The models of the present profile that have no price."""
    versions: Mapping[str, int] = field(default_factory=dict)
    """The version of each stream that a person's command can depend on, by the stream's full name."""
    clocks: standing.Clocks = field(default_factory=standing.Clocks)
    decisions: tuple[Decision, ...] = ()

    @cached_property
    def view(self) -> SessionView:
        session = self.model
        settings = session.claim.settings if session.claim else None
        busy = {} if session.status == "imported" else self.activities
        tasks = sorted(session.tasks.values(), key=lambda task: task.created_seq)
        return SessionView(
            **dict(summary_of(session)),
            seq=session.seq,
            elapsed=self.clocks.of(None),
            decisions=self.decisions,
            requests=session.requests if session.opened else (),
            images=session.start.images if session.opened else (),
            tasks=tuple(task_view(session, task, self.clocks.of(task.id)) for task in tasks),
            earlier_tasks=tuple(task.id for task in tasks if not session.is_new(task)),
            agents=tuple(each.model_copy(update={"activity": busy.get(key)}) for key, each in self.agents.items()),
            running=self.running,
            gates=() if session.ending else tuple(session.gates.values()),
            concerns=session.concerns.standing,
            closed_concerns=session.concerns.closed,
            pauses=session.pauses,
            spend=session.spend,
            spend_by_role=dict(session.spend_by_role),
            budget=_budget(session) if settings else None,
            edit_mode=settings.edit_mode if settings else None,
            can_be_steered=bool(settings and settings.can_be_steered),
            unpriced_models=self.unpriced_models,
            wip={"coding": settings.limits.parallel_tasks, **settings.limits.wip} if settings else {},
            coherence=session.coherence,
            discoveries=tuple(session.discoveries.values()),
            issues=session.issues,
            pull_request=session.pull_request,
            unpushed=session.unpushed,
            unfollowed=session.unfollowed,
            corrected=session.corrected,
            is_closing=session.is_closing,
        )


def fold(history: Iterable[Envelope]) -> SessionState:
    return reduce(evolve, history, SessionState())


def evolve(state: SessionState, envelope: Envelope) -> SessionState:
    event, agents, versions, unpriced = envelope.event, state.agents, state.versions, state.unpriced_models
    if envelope.is_newer_version and isinstance(event, SHOWN_WHOLE):
        raise UpgradeNeeded(envelope.type, envelope.version)
    if isinstance(event, agent.AgentStarted):
        start = AgentView(
            agent_id=event.agent_id, task_id=event.task_id, role=event.role, model=event.model, outside=event.outside
        )
        agents = {key: each for key, each in agents.items() if key != event.agent_id} | {event.agent_id: start}
    if envelope.stream.partition("/")[2].startswith(COMMAND_STREAMS):
        versions = {**versions, envelope.stream: envelope.stream_version}
    if isinstance(event, Claim | ProfileChanged):
        traits = event.settings.traits if isinstance(event, Claim) else event.traits
        unpriced = tuple(name for name, its in traits.items() if not its.is_priced)
    session = model.evolve(state.model, envelope)
    activities, running = _activities(state, event), _running(state.running, envelope)
    clocks = standing.evolve_clocks(state.clocks, envelope, session)
    decisions = (*state.decisions, made) if (made := decision_in(envelope, state.model)) else state.decisions
    return SessionState(session, agents, activities, running, unpriced, versions, clocks, decisions)


def summary_of(session: Session) -> SessionSummary:
    """But for `label` and `progress`, this needs only the events that begin, resume, suspend or end the session."""
    assert session.first, "a session begins with SESSION_STARTED, SESSION_FORKED or RUN_IMPORTED"
    first, started = session.first
    return SessionSummary(
        session_id=session.id,
        goal=first.goal,
        title=title_of(first.goal),
        repository=None if isinstance(first, RunImported) else first.repository,
        started=started,
        started_by=None if isinstance(first, RunImported) else first.by,
        resumed_by=session.claim.by if isinstance(session.claim, SessionResumed) else None,
        worker=session.claim.worker if session.claim else None,
        epoch=session.claim.epoch if session.claim else 0,
        parent_id=first.parent_id if isinstance(first, SessionForked) else None,
        imported_from=first.agent if isinstance(first, RunImported) else None,
        status=session.status,
        label=standing.session_label(session),
        progress=standing.progress(session),
        suspension=session.suspension,
        carried_on=isinstance(session.claim, SessionResumed) and session.claim.carries_on,
        ending=session.ending,
    )


def interrupted(session: Summary) -> Summary:
    """The session as it is shown when its worker does not answer."""
    if isinstance(session, SessionView):
        idle = tuple(each.model_copy(update={"activity": None}) for each in session.agents)
        tasks, elapsed = tuple(map(_interrupted_task, session.tasks)), standing.held(session.elapsed)
        session = session.model_copy(update={"agents": idle, "running": (), "tasks": tasks, "elapsed": elapsed})
    return session.model_copy(update={"status": "interrupted", "label": "interrupted"})


def _interrupted_task(task: TaskView) -> TaskView:
    label = standing.interrupted_task_label(task.label)
    return task.model_copy(update={"label": label, "elapsed": standing.held(task.elapsed)})


def task_view(session: Session, task: Task, elapsed: Elapsed) -> TaskView:
    return TaskView(
        **task.spec.model_dump(exclude={"id"}),
        id=f"{session.id}.{task.id}",
        session_id=session.id,
        task_id=task.id,
        phase=task.phase,
        label=standing.task_label(session, task),
        elapsed=elapsed,
        model=task.model or None,
        workspace_id=task.workspace_id or None,
        returns=task.returns,
        reworks=task.reworks,
        note=task.note,
        cancelled_by=task.cancelled_by,
        agent_id=task.agent_id or None,
        takeovers=task.takeovers,
        parent_id=task.parent_id,
        duplicate_of=task.duplicate_of,
        waits_for=task.after,
        blocked_by=tuple(blockers(session, task)),
        alignment=task.alignment,
        created=task.created,
        updated=task.updated,
        constraints=tuple(each.text for each in session.steerings.constraints.get(task.id, ())),
        inherits=task.inherits is not None,
        promoted=bool(task.promoted_at),
        related=task.related,
        comments=task.comments,
        review_comments=task.review_comments,
        stopped_at=task.stop.seq if task.stop else None,
        steps=task.steps,
        spend=task.spend,
    )


def _budget(session: Session) -> Budget:
    limit, spent = budget_usd(session.settings), session.spend.cost_usd
    return Budget(limit_usd=limit, left_usd=None if spent is None else max(round(limit - spent, 12), 0))


def _activities(state: SessionState, event: Event) -> Mapping[str, str]:
    busy = state.activities
    match event:
        case agent.ModelRequested() | agent.ToolUse() if event.agent_id in state.agents:
            return {**busy, event.agent_id: describe_call(event) if isinstance(event, agent.ToolUse) else THINKING}
        case TurnStarted() if event.agent_id in state.agents:
            return {**busy, event.agent_id: THINKING}
        case agent.ModelReplied() | agent.ModelFailed() if state.model.is_in_a_turn(event.agent_id):
            return busy
        case agent.ToolCompleted() if state.model.is_in_a_turn(event.agent_id):
            return {**busy, event.agent_id: THINKING}
        case agent.ModelReplied() | agent.ModelFailed() | agent.ToolCompleted() | agent.AgentStarted() | TurnOver():
            return {key: each for key, each in busy.items() if key != event.agent_id}
        case conductor.TaskFailed() | conductor.TaskCancelled() | conductor.TaskCompleted():
            return {key: each for key, each in busy.items() if state.agents[key].task_id != event.task_id}
        case conductor.TaskAssigned():
            return {key: each for key, each in busy.items() if key not in event.retires}
        case SessionSuspended() | SessionEnded() | Claim():
            return {}
    return busy


def _running(running: Running, envelope: Envelope) -> Running:
    match event := envelope.event:
        case CommandUnderway():
            since = envelope.time - timedelta(seconds=event.seconds)
            begun = RunningCommand(work_id=event.work_id, command=event.command, since=since)
            return (*(each for each in running if each.work_id != event.work_id), begun)
        case ChecksCompleted(check_id=work_id) | SandboxSpawned(workspace_id=work_id):
            return tuple(each for each in running if each.work_id != work_id)
        case Claim() | SessionSuspended() | SessionEnded():
            return ()
    return running
