"""What the guardian does next."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeline.contracts.base import Event
from wakeline.contracts.guardian import AgentStuck, AlignmentAssessed, AssessmentRequested, TrackRecordRead, band_of
from wakeline.contracts.tools import SubmitAssessment
from wakeline.services.guardian.escalation import intervene
from wakeline.services.guardian.state import State, Watch, evolve, next_assessor
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.state import AgentCall
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.text import clip

ASSESSOR_STEPS = 2


@dataclass(frozen=True)
class ReadTrackRecord:
    pass


@dataclass(frozen=True)
class AwaitAssessment:
    request: AssessmentRequested
    at: datetime


@dataclass(frozen=True)
class StartAssessor:
    task_id: str
    agent_id: str


@dataclass(frozen=True)
class AwaitSilence:
    """It ends only if the agent's heartbeats stop."""

    task_id: str
    agent_id: str


Effect = ReadTrackRecord | AwaitAssessment | StartAssessor | AwaitSilence | AgentCall


def decide(state: State) -> list[Event]:
    for watch in _watched(state):
        resolved = [each.resolution() for each in watch.recoveries if each.result]
        if events := [*watch.unrecorded, *resolved, *_steer(state, watch)] or _assess(state, watch):
            return events
    return []


def due(state: State) -> list[Effect]:
    watches = _watched(state)
    reading = [ReadTrackRecord()] if watches and state.record is None else []
    return [*reading, *(effect for watch in watches for effect in _due_for(state, watch))]


def _watched(state: State) -> list[Watch]:
    session = state.session
    is_idle = not state.watches or session.cancelled_by or not session.settings.can_be_steered
    return [] if is_idle else list(state.watches.values())


def _due_for(state: State, watch: Watch) -> list[Effect]:
    task_id, looks = watch.assigned.task_id, watch.looks
    # An agent that has not started is waiting for a coder process, and another in its place would only wait too.
    effects: list[Effect] = (
        [AwaitSilence(task_id, watch.assigned.agent_id)] if watch.is_coding and watch.has_started else []
    )
    if looks.assessor_id in state.agents:
        effects += state.calls([looks.assessor_id or ""])
    elif looks.assessor_id:
        effects.append(StartAssessor(task_id, looks.assessor_id))
    elif request := _next_look(state, watch):
        at = looks.since + timedelta(seconds=state.session.settings.limits.assess_seconds)
        effects.append(AwaitAssessment(request, at))
    return effects


def _next_look(state: State, watch: Watch) -> AssessmentRequested | None:
    task_id = watch.assigned.task_id
    if not watch.is_coding or watch.trajectory.steps == watch.looks.step or state.session.holds(task_id):
        return None
    return AssessmentRequested(task_id=task_id, assessor_id=next_assessor(watch))


def _steer(state: State, watch: Watch) -> list[Event]:
    steering_id = f"{watch.assigned.task_id}.steering{state.issued + 1}"
    for trouble in watch.troubles if watch.is_coding else ():
        if events := intervene(watch, trouble, steering_id, state.record or (), state.session.commands.test):
            return events
    return []


def _assess(state: State, watch: Watch) -> list[Event]:
    looks = watch.looks
    if looks.assessor_id is None:
        request = _next_look(state, watch) if looks.is_urgent else None
        return [request] if request else []
    if (assessor := state.agents.get(looks.assessor_id)) is None:
        return []
    unknown = AlignmentAssessed(
        task_id=watch.assigned.task_id,
        agent_id=looks.agent_id,
        assessor_id=assessor.id,
        step=looks.step,
        score=None,
        band="unknown",
        reasons="",
    )
    if assessor.result:
        given = SubmitAssessment.model_validate(assessor.result.input)
        words = {"reasons": clip(given.reasons, 2000), "advice": clip(given.advice.strip(), 1000)}
        return [unknown.model_copy(update={"score": given.score, "band": band_of(given.score), **words})]
    step = advance(assessor, state.session, ASSESSOR_STEPS - assessor.steps)
    return [unknown.model_copy(update={"reasons": step.reason})] if isinstance(step, Stuck) else step


def work_of(item: Effect | Event) -> str | None:
    match item:
        case ReadTrackRecord() | TrackRecordRead():
            return "the track record"
        case AwaitAssessment(request) | (AssessmentRequested() as request):
            return f"the wait for {request.assessor_id}"
        case StartAssessor():
            return f"starting {item.agent_id}"
        case AwaitSilence() | AgentStuck():
            return f"listening to {item.agent_id}"
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
