"""What the guardian does next."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from wakeline.contracts.base import Event
from wakeline.contracts.guardian import AgentStuck, AlignmentAssessed, AssessmentRequested, TrackRecordRead, band_of
from wakeline.contracts.tools.submissions import SubmitAssessment
from wakeline.services.guardian.escalation import intervene
from wakeline.services.guardian.signals.steps import is_finishing
from wakeline.services.guardian.state import ALIGNED, State, SupervisedTask, evolve
from wakeline.services.guardian.trajectory import RECENT_STEPS
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.state import AgentCall, StartAgent
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.text import clip

ASSESSOR_STEPS = 2
NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class ReadTrackRecord:
    pass


@dataclass(frozen=True)
class AwaitAssessment:
    request: AssessmentRequested
    at: datetime
    """`NEVER` while there is too little to judge. A later step brings another effect in its place."""


@dataclass(frozen=True)
class AwaitSilence:
    """An effect that watches an agent's heartbeats, and gives AGENT_STUCK if they stop."""

    task_id: str
    agent_id: str


Effect = ReadTrackRecord | AwaitAssessment | StartAgent | AwaitSilence | AgentCall


def decide(state: State) -> list[Event]:
    for task in _supervised(state):
        resolved = [each.resolution() for each in task.recoveries if each.result]
        if events := [*task.unrecorded, *resolved, *_steer(state, task)] or _assess(state, task):
            return events
    return []


def due(state: State) -> list[Effect]:
    tasks = _supervised(state)
    reading = [ReadTrackRecord()] if tasks and state.record is None else []
    return [*reading, *(effect for task in tasks for effect in _due_for(state, task))]


def _supervised(state: State) -> list[SupervisedTask]:
    session = state.session
    is_idle = not state.tasks or session.cancelled_by or not session.settings.can_be_steered
    return [] if is_idle else list(state.tasks.values())


def _due_for(state: State, task: SupervisedTask) -> list[Effect]:
    task_id, assessments = task.id, task.assessments
    # An agent that has not started is waiting for a coder process, and another in its place would only wait too.
    has_started = state.session.tasks[task_id].coder_id == task.agent_id
    effects: list[Effect] = [AwaitSilence(task_id, task.agent_id)] if task.is_coding and has_started else []
    if assessments.assessor_id in state.agents:
        effects += state.calls([assessments.assessor_id or ""])
    elif assessments.assessor_id:
        effects.append(StartAgent(task_id, assessments.assessor_id))
    elif request := _next_assessment(state, task):
        limits = state.session.settings.limits
        at = assessments.since + timedelta(seconds=limits.assess_seconds)
        effects.append(AwaitAssessment(request, at if _has_enough_to_judge(task, limits.assess_steps) else NEVER))
    return effects


def _has_enough_to_judge(task: SupervisedTask, usual_steps: int) -> bool:
    """A coder that was on track is left alone for longer, and one that was steered for a low score for less."""
    latest, steps = task.assessments.latest, task.trajectory
    needed = usual_steps
    if latest and latest.band == "on_track":
        needed = 2 * usual_steps
    elif latest and latest.score is not None and latest.score < ALIGNED:
        needed = usual_steps // 3
    is_window_full = steps.steps - task.assessments.step >= RECENT_STEPS
    return (is_window_full or steps.replies - task.assessments.replies >= needed) and not is_finishing(steps.recent[-1])


def _next_assessment(state: State, task: SupervisedTask) -> AssessmentRequested | None:
    if not task.is_coding or task.trajectory.steps == task.assessments.step or state.session.holds(task.id):
        return None
    return AssessmentRequested(task_id=task.id, assessor_id=task.next_assessor)


def _steer(state: State, task: SupervisedTask) -> list[Event]:
    steering_id = f"{task.id}.steering{state.issued + 1}"
    for problem in task.problems if task.is_coding else ():
        if events := intervene(task, problem, steering_id, state):
            return events
    return []


def _assess(state: State, task: SupervisedTask) -> list[Event]:
    assessments = task.assessments
    if assessments.assessor_id is None:
        request = _next_assessment(state, task) if assessments.is_urgent else None
        return [request] if request else []
    if (assessor := state.agents.get(assessments.assessor_id)) is None:
        return []
    agent_id, covered = assessments.agent_id, assessments.step
    assessed = partial(AlignmentAssessed, task_id=task.id, agent_id=agent_id, assessor_id=assessor.id, step=covered)
    if assessor.result:
        given = SubmitAssessment.model_validate(assessor.result.input)
        reasons, advice = clip(given.reasons, 2000), clip(given.advice.strip(), 1000)
        return [assessed(score=given.score, band=band_of(given.score), reasons=reasons, advice=advice)]
    step = advance(assessor, state.session, ASSESSOR_STEPS - assessor.steps)
    return [assessed(score=None, band="unknown", reasons=step.reason)] if isinstance(step, Stuck) else step


def work_of(item: Effect | Event) -> str | None:
    match item:
        case ReadTrackRecord() | TrackRecordRead():
            return "the track record"
        case AwaitAssessment(request) | (AssessmentRequested() as request):
            return f"the wait for {request.assessor_id}"
        case AwaitSilence() | AgentStuck():
            return f"listening to {item.agent_id}"
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
