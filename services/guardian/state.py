"""The guardian's fold: a watch on each task that has a coder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from wakeline.contracts.agent import AgentEvent, AgentStarted
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import TaskAssigned, TaskCancelled, TaskCompleted, TaskFailed, TaskReturned
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.guardian import (
    AgentStuck,
    AlignmentAssessed,
    AssessmentRequested,
    Cause,
    Result,
    SignalRaised,
    SteeringAcknowledged,
    SteeringIssued,
    SteeringKind,
    SteeringResolved,
    Tally,
    TrackRecordRead,
)
from wakeline.contracts.model.session import Session
from wakeline.contracts.reviewer import ChecksJudged
from wakeline.contracts.workspace import FilesEdited
from wakeline.services.guardian import trajectory
from wakeline.services.guardian.recovery import ADVISORY, Recovery
from wakeline.services.guardian.signals import Assignment
from wakeline.services.guardian.trajectory import Sighting, Trajectory
from wakeline.services.kit.agents.state import AgentsState, evolve_agents
from wakeline.services.kit.paths import Sides

ALIGNED = 70


@dataclass(frozen=True)
class Trouble:
    cause: Cause
    agent_id: str
    step: int
    evidence: str


@dataclass(frozen=True)
class Looks:
    """The assessments of a task."""

    since: datetime
    count: int = 0
    assessor_id: str | None = None
    """The one that is under way."""
    agent_id: str = ""
    step: int = 0
    """How far the latest one looks. `agent_id` is whom it looks at, and `tree` is the files at that step."""
    tree: str = ""
    is_urgent: bool = False
    latest: AlignmentAssessed | None = None


@dataclass(frozen=True)
class Watch:
    assigned: TaskAssigned
    looks: Looks
    tree: str
    good_tree: str
    """The files after the last step that made progress before the trouble began."""
    aligned_tree: str
    """The files when an assessment last found the coder on course."""
    is_coding: bool = True
    has_started: bool = False
    trajectory: Trajectory = field(default_factory=Trajectory)
    unrecorded: tuple[SignalRaised, ...] = ()
    signals: tuple[SignalRaised, ...] = ()
    """The latest few."""
    troubles: tuple[Trouble, ...] = ()
    """What it has yet to act on."""
    advised: frozenset[Cause] = frozenset()
    recoveries: tuple[Recovery, ...] = ()
    failed: tuple[SteeringKind, ...] = ()
    """Its interventions that have failed in a row."""
    has_rolled_back: bool = False

    @property
    def is_steering(self) -> bool:
        return any(each.is_a_rung and not each.result for each in self.recoveries)


def assign(watch: Watch | None, assigned: TaskAssigned, now: datetime) -> Watch:
    """A task that is planned anew starts clean. One that is taken over keeps its place on the ladder."""
    tree = assigned.tree
    fresh = Watch(assigned, Looks(now), tree, tree, tree)
    if watch is None:
        return fresh
    steps = watch.trajectory.steps
    looks = replace(watch.looks, since=now, step=steps, is_urgent=False, latest=None)
    fresh = replace(fresh, looks=looks, trajectory=Trajectory(steps), recoveries=watch.recoveries)
    if assigned.takeover is None:
        return fresh
    # What was said to the agents that had the task will never be read, or acted on.
    fresh = _recovering(fresh, lambda each: each.concluded("unknown", now) if _is_for_one_agent(each) else each)
    return replace(fresh, failed=watch.failed, has_rolled_back=watch.has_rolled_back)


def evolve_watch(watch: Watch, event: Event, now: datetime) -> Watch:
    match event:
        case SignalRaised():
            unrecorded = tuple(each for each in watch.unrecorded if (each.step, each.kind) != (event.step, event.kind))
            return replace(watch, unrecorded=unrecorded, signals=(*watch.signals, event)[-5:])
        case AssessmentRequested() if event.assessor_id == next_assessor(watch):
            looks = replace(watch.looks, count=watch.looks.count + 1, assessor_id=event.assessor_id, is_urgent=False)
            looks = replace(looks, agent_id=watch.assigned.agent_id, step=watch.trajectory.steps, tree=watch.tree)
            return replace(watch, looks=looks)
        case AlignmentAssessed():
            return _assessed(watch, event, now)
        case SteeringIssued():
            return _issued(watch, event, now)
        case SteeringAcknowledged():
            heard = event.steering_id
            return _recovering(watch, lambda r: replace(r, is_heard=True) if r.steering.steering_id == heard else r)
        case SteeringResolved():
            left = tuple(each for each in watch.recoveries if each.steering.steering_id != event.steering_id)
            return replace(watch, recoveries=left)
        case _:
            return _follow_task(watch, event, now)


def next_assessor(watch: Watch) -> str:
    return f"{watch.assigned.task_id}.guardian{watch.looks.count + 1}"


def sighted(watch: Watch, sighting: Sighting, now: datetime) -> Watch:
    watch = _recovering(watch, lambda each: each.after_step(sighting, now))
    watch = replace(watch, tree=sighting.step.tree or watch.tree)
    task_id, agent_id = watch.assigned.task_id, sighting.agent_id
    for signal in sighting.signals:
        raised = SignalRaised(
            task_id=task_id, agent_id=agent_id, step=signal.number, kind=signal.kind, detail=signal.detail
        )
        watch = replace(watch, unrecorded=(*watch.unrecorded, raised), looks=replace(watch.looks, is_urgent=True))
        watch = _troubled(watch, Trouble(signal.kind, agent_id, signal.number, signal.detail))
    is_calm = not (watch.is_steering or watch.failed or any(each.cause not in ADVISORY for each in watch.troubles))
    return replace(watch, good_tree=watch.tree) if is_calm and sighting.progressed else watch


def _follow_task(watch: Watch, event: Event, now: datetime) -> Watch:
    match event:
        case AgentStarted() if event.agent_id == watch.assigned.agent_id:
            return replace(watch, has_started=True)
        case TaskAmended():
            return replace(watch, assigned=watch.assigned.model_copy(update={"spec": event.spec}))
        case TaskSubmitted():
            # A false claim is worth saying if the checks send the task back. The other troubles are over.
            claims = tuple(each for each in watch.troubles if each.cause == "false_claim")
            watch = replace(watch, is_coding=False, troubles=claims)
            return _recovering(watch, lambda each: each if _awaits_checks(each) else each.concluded("unknown", now))
        case ChecksJudged(stage="task") if event.judgement.passed:
            # A person's words that are still unread will send the task back.
            watch = replace(watch, troubles=())
            return _recovering(watch, lambda each: each.concluded("recovered", now) if each.is_heard else each)
        case TaskReturned():
            tree = event.tree
            return replace(watch, is_coding=True, tree=tree, good_tree=tree, aligned_tree=tree)
        case FilesEdited():
            tree = event.snapshot.tree
            return replace(watch, tree=tree, good_tree=tree, aligned_tree=tree)
        case TaskAbandoned() | TaskFailed():
            return _concluded(replace(watch, is_coding=False), "failed", now)
        case TaskCancelled() | TaskCompleted():
            return _concluded(replace(watch, is_coding=False), "unknown", now)
        case AgentStuck() if event.agent_id == watch.assigned.agent_id:
            return replace(watch, is_coding=False)
        case _:
            return watch


def _troubled(watch: Watch, trouble: Trouble) -> Watch:
    if trouble.cause in ADVISORY:
        is_new = trouble.cause not in watch.advised
        watch = replace(watch, advised=watch.advised | {trouble.cause})
    else:
        is_new = not watch.is_steering and all(each.cause in ADVISORY for each in watch.troubles)
    return replace(watch, troubles=(*watch.troubles, trouble)) if is_new else watch


def _assessed(watch: Watch, assessed: AlignmentAssessed, now: datetime) -> Watch:
    is_current = assessed.agent_id == watch.assigned.agent_id
    latest = assessed if is_current else None
    watch = replace(watch, looks=replace(watch.looks, since=now, assessor_id=None, latest=latest))
    if assessed.score is None or not is_current or not watch.is_coding:
        return watch
    is_aligned = assessed.score >= ALIGNED
    watch = _recovering(watch, lambda each: each.after_assessment(is_aligned, now))
    if is_aligned:
        return replace(watch, aligned_tree=watch.looks.tree)
    return _troubled(watch, Trouble("assessment", assessed.agent_id, assessed.step, assessed.reasons))


def _issued(watch: Watch, steering: SteeringIssued, now: datetime) -> Watch:
    recovery = Recovery(steering, now)
    if steering.cause and not watch.is_coding:
        recovery = recovery.concluded("unknown", now)
    return replace(
        watch,
        recoveries=(*watch.recoveries, recovery),
        troubles=tuple(each for each in watch.troubles if each.cause != steering.cause),
        has_rolled_back=watch.has_rolled_back or steering.level == "rollback",
        failed=() if steering.level == "ask" else watch.failed,
    )


def _concluded(watch: Watch, result: Result, now: datetime) -> Watch:
    return _recovering(watch, lambda each: each.concluded(result, now))


def _awaits_checks(recovery: Recovery) -> bool:
    return recovery.is_heard or recovery.steering.cause is None


def _is_for_one_agent(recovery: Recovery) -> bool:
    steering = recovery.steering
    return steering.cause is not None and (steering.level != "rollback" or recovery.is_heard)


def _recovering(watch: Watch, change: Callable[[Recovery], Recovery]) -> Watch:
    """Change every recovery, and move up or down the ladder for those that now have their result."""
    failed, recoveries = watch.failed, tuple(map(change, watch.recoveries))
    for before, after in zip(watch.recoveries, recoveries, strict=True):
        if after.is_a_rung and after.result != before.result:
            failed = {"failed": (*failed, after.steering.kind), "recovered": ()}.get(after.result or "", failed)
    return replace(watch, recoveries=recoveries, failed=failed)


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "guardian"

    watches: Mapping[str, Watch] = field(default_factory=dict)
    early: tuple[Envelope, ...] = ()
    """People's interventions for tasks that have yet to start."""
    issued: int = 0
    record: tuple[Tally, ...] | None = None


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    state = evolve_agents(state, envelope, session)
    event = envelope.event
    task_id: str = getattr(event, "task_id", None) or ""
    if isinstance(event, TrackRecordRead):
        return replace(state, record=event.tallies)
    if isinstance(event, TaskAssigned):
        return _assigned(state, event, envelope)
    if isinstance(event, SteeringIssued):
        early = state.early if task_id in state.watches else (*state.early, envelope)
        state = replace(state, early=early, issued=state.issued + (event.cause is not None))
    if (watch := state.watches.get(task_id)) is None:
        return state
    return replace(state, watches={**state.watches, task_id: _evolve(watch, state.session, envelope)})


def _assigned(state: State, assigned: TaskAssigned, envelope: Envelope) -> State:
    watch = assign(state.watches.get(assigned.task_id), assigned, envelope.time)
    for early in state.early:
        if early.data["task_id"] == assigned.task_id:
            watch = evolve_watch(watch, early.event, envelope.time)
    later = tuple(early for early in state.early if early.data["task_id"] != assigned.task_id)
    return replace(state, watches={**state.watches, assigned.task_id: watch}, early=later)


def _evolve(watch: Watch, session: Session, envelope: Envelope) -> Watch:
    event = envelope.event
    watch = evolve_watch(watch, event, envelope.time)
    coder = watch.assigned.agent_id
    if isinstance(event, AgentEvent) and (event.agent_id == coder or event.agent_id.startswith(f"{coder}.sub")):
        watch = replace(watch, trajectory=trajectory.follow(watch.trajectory, event))
    if watch.trajectory.unseen and envelope.seq == envelope.append_end:
        followed, sighting = trajectory.look(watch.trajectory, _assignment(watch, session))
        watch = sighted(replace(watch, trajectory=followed), sighting, envelope.time)
    return watch


def _assignment(watch: Watch, session: Session) -> Assignment:
    spec, folder = watch.assigned.spec, session.start.repository.folder
    files = (*spec.files, *(f"{folder}/{path}" for path in spec.files if folder))
    text = "\n".join([spec.title, spec.description, *spec.acceptance])
    constraints = session.steerings.peoples_constraints(watch.assigned.task_id)
    return Assignment(files, constraints, text, session.commands.test, Sides.of(session))
