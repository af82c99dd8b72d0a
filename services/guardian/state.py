"""The guardian's fold: for each task that has had a coder, its steps, its assessments and its interventions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts import guardian
from wakeline.contracts.agent import AgentEvent
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import TaskAssigned, TaskCancelled, TaskCompleted, TaskFailed, TaskReturned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session
from wakeline.contracts.reviewer import ChecksJudged
from wakeline.contracts.workspace import FilesEdited
from wakeline.services.guardian import trajectory
from wakeline.services.guardian.recovery import ADVISORY, Recovery
from wakeline.services.guardian.signals import Assignment
from wakeline.services.guardian.trajectory import CheckedStep, TaskSteps
from wakeline.services.kit.agents.state import AgentsState, evolve_agents
from wakeline.services.kit.paths import PathClassifier

ALIGNED = 70


@dataclass(frozen=True)
class CoderProblem:
    """A signal or a low score that calls for an intervention."""

    cause: guardian.Cause
    agent_id: str
    step: int
    evidence: str


@dataclass(frozen=True)
class Assessments:
    """The assessments of a task."""

    since: datetime
    count: int = 0
    assessor_id: str | None = None
    """The agent of the assessment that is under way."""
    agent_id: str = ""
    step: int = 0
    """The last step that the latest assessment covers. `agent_id` and `tree` are the coder and the files then."""
    tree: str = ""
    replies: int = 0
    """`TaskSteps.replies` then."""
    is_urgent: bool = False
    """A signal has fired, so the next assessment starts at once."""
    latest: guardian.AlignmentAssessed | None = None


@dataclass(frozen=True)
class SupervisedTask:
    id: str
    agent_id: str
    assessments: Assessments
    tree: str
    """The files after the coder's own last step. Unlike `Session.tree_of`, it does not follow an injected call."""
    good_tree: str
    """The files after the last step that made progress before the trouble began."""
    aligned_tree: str
    """The files when an assessment last found the coder on course."""
    is_coding: bool = True
    """False as soon as the coder hands in, gives up or falls silent, which is before the task's phase changes."""
    trajectory: TaskSteps = field(default_factory=TaskSteps)
    unrecorded: tuple[guardian.SignalRaised, ...] = ()
    """Signals that have fired, and are not in the log yet."""
    signals: tuple[guardian.SignalRaised, ...] = ()
    """The last five signals, which the assessor is shown."""
    problems: tuple[CoderProblem, ...] = ()
    """The problems that the guardian has yet to act on."""
    advised: frozenset[guardian.Cause] = frozenset()
    recoveries: tuple[Recovery, ...] = ()
    failed: tuple[guardian.SteeringKind, ...] = ()
    """Its interventions that have failed in a row."""
    has_rolled_back: bool = False

    @property
    def next_assessor(self) -> str:
        return f"{self.id}.guardian{self.assessments.count + 1}"

    @property
    def is_steering(self) -> bool:
        return any(each.escalates and not each.result for each in self.recoveries)


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "guardian"

    tasks: Mapping[str, SupervisedTask] = field(default_factory=dict)
    early: tuple[guardian.SteeringIssued, ...] = ()
    """People's interventions for tasks that have yet to start."""
    issued: int = 0
    """How many interventions the guardian has made."""
    record: tuple[guardian.Tally, ...] | None = None


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    state = evolve_agents(state, envelope, session)
    event = envelope.event
    task_id: str = getattr(event, "task_id", None) or ""
    if isinstance(event, guardian.TrackRecordRead):
        return replace(state, record=event.tallies)
    if isinstance(event, TaskAssigned):
        return _assigned(state, event, envelope)
    if isinstance(event, guardian.SteeringIssued):
        early = state.early if task_id in state.tasks else (*state.early, event)
        state = replace(state, early=early, issued=state.issued + (event.cause is not None))
    if (task := state.tasks.get(task_id)) is None:
        return state
    return replace(state, tasks={**state.tasks, task_id: _evolve(task, state.session, envelope)})


def _assigned(state: State, assigned: TaskAssigned, envelope: Envelope) -> State:
    task = _supervise(state.tasks.get(assigned.task_id), assigned, envelope.time)
    for early in state.early:
        if early.task_id == task.id:
            task = _issued(task, early, envelope.time)
    later = tuple(early for early in state.early if early.task_id != task.id)
    return replace(state, tasks={**state.tasks, assigned.task_id: task}, early=later)


def _evolve(task: SupervisedTask, session: Session, envelope: Envelope) -> SupervisedTask:
    task = _evolve_task(task, event := envelope.event, envelope.time)
    if isinstance(event, AgentEvent) and event.agent_id in session.tasks[task.id].coders:
        task = replace(task, trajectory=trajectory.follow(task.trajectory, event))
    if task.trajectory.unchecked and envelope.seq == envelope.append_end:
        followed, checked = trajectory.check(task.trajectory, _assignment(task, session))
        task = _after_step(
            replace(task, trajectory=followed, tree=checked.step.tree or task.tree), checked, envelope.time
        )
    return task


def _assignment(task: SupervisedTask, session: Session) -> Assignment:
    spec, folder = session.tasks[task.id].spec, session.start.repository.folder
    files = (*spec.files, *(f"{folder}/{path}" for path in spec.files if folder))
    text = "\n".join([spec.title, spec.description, *spec.acceptance])
    constraints = session.steerings.peoples_constraints(task.id)
    return Assignment(files, constraints, text, session.commands.test, PathClassifier.of(session))


def _supervise(task: SupervisedTask | None, assigned: TaskAssigned, now: datetime) -> SupervisedTask:
    """A task that is planned anew starts clean. One that is taken over keeps its count of failed interventions."""
    tree = assigned.tree
    fresh = SupervisedTask(assigned.task_id, assigned.agent_id, Assessments(now), tree, tree, tree)
    if task is None:
        return fresh
    steps = task.trajectory.steps
    assessments = replace(task.assessments, since=now, step=steps, replies=0, is_urgent=False, latest=None)
    fresh = replace(fresh, assessments=assessments, trajectory=TaskSteps(steps), recoveries=task.recoveries)
    if assigned.takeover is None:
        return fresh
    # What was said to the agents that had the task will never be read, or acted on.
    fresh = _with_recoveries(fresh, lambda each: each.concluded("unknown", now) if _is_for_one_agent(each) else each)
    return replace(fresh, failed=task.failed, has_rolled_back=task.has_rolled_back)


def _evolve_task(task: SupervisedTask, event: Event, now: datetime) -> SupervisedTask:
    match event:
        case guardian.SignalRaised():
            unrecorded = tuple(each for each in task.unrecorded if (each.step, each.kind) != (event.step, event.kind))
            return replace(task, unrecorded=unrecorded, signals=(*task.signals, event)[-5:])
        case guardian.AssessmentRequested() if event.assessor_id == task.next_assessor:
            old = task.assessments
            begun = replace(old, count=old.count + 1, assessor_id=event.assessor_id, is_urgent=False)
            covering = replace(begun, agent_id=task.agent_id, step=task.trajectory.steps, tree=task.tree)
            return replace(task, assessments=replace(covering, replies=task.trajectory.replies))
        case guardian.AlignmentAssessed():
            return _assessed(task, event, now)
        case guardian.SteeringIssued():
            return _issued(task, event, now)
        case guardian.SteeringAcknowledged():
            read = event.steering_id
            return _with_recoveries(task, lambda r: replace(r, is_read=True) if r.steering.steering_id == read else r)
        case guardian.SteeringResolved():
            left = tuple(each for each in task.recoveries if each.steering.steering_id != event.steering_id)
            return replace(task, recoveries=left)
    return _follow_task(task, event, now)


def _after_step(task: SupervisedTask, checked: CheckedStep, now: datetime) -> SupervisedTask:
    task, agent_id = _with_recoveries(task, lambda each: each.after_step(checked, now)), checked.agent_id
    for kind, step, detail in checked.signals:
        raised = guardian.SignalRaised(task_id=task.id, agent_id=agent_id, step=step, kind=kind, detail=detail)
        urgent = replace(task.assessments, is_urgent=True)
        task = replace(task, unrecorded=(*task.unrecorded, raised), assessments=urgent)
        task = _with_problem(task, CoderProblem(kind, agent_id, step, detail))
    is_calm = not (task.is_steering or task.failed or any(each.cause not in ADVISORY for each in task.problems))
    return replace(task, good_tree=task.tree) if is_calm and checked.progressed else task


def _follow_task(task: SupervisedTask, event: Event, now: datetime) -> SupervisedTask:
    match event:
        case TaskSubmitted():
            # A false claim is worth saying if the checks send the task back. The other troubles are over.
            claims = tuple(each for each in task.problems if each.cause == "false_claim")
            task = replace(task, is_coding=False, problems=claims)
            return _with_recoveries(task, lambda each: each if _awaits_checks(each) else each.concluded("unknown", now))
        case ChecksJudged(stage="task") if event.judgement.passed:
            # A person's words that are still unread will send the task back.
            task = replace(task, problems=())
            return _with_recoveries(task, lambda each: each.concluded("recovered", now) if each.is_read else each)
        case TaskReturned():
            return replace(task, is_coding=True, tree=event.tree, good_tree=event.tree, aligned_tree=event.tree)
        case FilesEdited():
            tree = event.snapshot.tree
            return replace(task, tree=tree, good_tree=tree, aligned_tree=tree)
        case TaskAbandoned() | TaskFailed() | TaskCancelled() | TaskCompleted():
            result: guardian.Result = "failed" if isinstance(event, TaskAbandoned | TaskFailed) else "unknown"
            return _with_recoveries(replace(task, is_coding=False), lambda each: each.concluded(result, now))
        case guardian.AgentStuck() if event.agent_id == task.agent_id:
            return replace(task, is_coding=False)
    return task


def _with_problem(task: SupervisedTask, problem: CoderProblem) -> SupervisedTask:
    if problem.cause in ADVISORY:
        is_new = problem.cause not in task.advised
        task = replace(task, advised=task.advised | {problem.cause})
    else:
        is_new = not task.is_steering and all(each.cause in ADVISORY for each in task.problems)
    return replace(task, problems=(*task.problems, problem)) if is_new else task


def _assessed(task: SupervisedTask, assessed: guardian.AlignmentAssessed, now: datetime) -> SupervisedTask:
    is_current = assessed.agent_id == task.agent_id
    latest = assessed if is_current else None
    task = replace(task, assessments=replace(task.assessments, since=now, assessor_id=None, latest=latest))
    if assessed.score is None or not is_current or not task.is_coding:
        return task
    is_aligned = assessed.score >= ALIGNED
    task = _with_recoveries(task, lambda each: each.after_assessment(is_aligned, now))
    if is_aligned:
        return replace(task, aligned_tree=task.assessments.tree)
    return _with_problem(task, CoderProblem("assessment", assessed.agent_id, assessed.step, assessed.reasons))


def _issued(task: SupervisedTask, steering: guardian.SteeringIssued, now: datetime) -> SupervisedTask:
    recovery = Recovery(steering, now)
    if steering.cause and not task.is_coding:
        recovery = recovery.concluded("unknown", now)
    return replace(
        task,
        recoveries=(*task.recoveries, recovery),
        problems=tuple(each for each in task.problems if each.cause != steering.cause),
        has_rolled_back=task.has_rolled_back or steering.level == "rollback",
        failed=() if steering.level == "ask" else task.failed,
    )


def _awaits_checks(recovery: Recovery) -> bool:
    return recovery.is_read or recovery.steering.cause is None


def _is_for_one_agent(recovery: Recovery) -> bool:
    steering = recovery.steering
    return steering.cause is not None and (steering.level != "rollback" or recovery.is_read)


def _with_recoveries(task: SupervisedTask, change: Callable[[Recovery], Recovery]) -> SupervisedTask:
    """Change every recovery, and update `failed` for those that now have their result."""
    failed, recoveries = task.failed, tuple(map(change, task.recoveries))
    for before, after in zip(task.recoveries, recoveries, strict=True):
        if after.escalates and after.result != before.result:
            failed = {"failed": (*failed, after.steering.kind), "recovered": ()}.get(after.result or "", failed)
    return replace(task, recoveries=recoveries, failed=failed)
