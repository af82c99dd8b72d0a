"""What the reviewer does next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import JudgementRequested, TaskCancelled, TaskFailed, TaskReturned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.reviewer import ChecksJudged
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.kit.crew import CallModel, Crew, evolve_crew
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.reviews import Reviews, StartReview, decide_reviews, due_for_reviews, evolve_reviews


@dataclass(frozen=True)
class State:
    crew: Crew = field(default_factory=lambda: Crew("reviewer"))
    reviews: Reviews = field(default_factory=dict)
    checks: Mapping[str, ChecksCompleted] = field(default_factory=dict)
    judgements: Mapping[str, JudgementRequested] = field(default_factory=dict)
    """The open requests by task."""


@dataclass(frozen=True)
class Judge:
    request: JudgementRequested


Effect = Judge | StartReview | CallModel


def evolve(state: State, envelope: Envelope) -> State:
    event = envelope.event
    state = replace(state, crew=evolve_crew(state.crew, envelope), reviews=evolve_reviews(state.reviews, event, "peer"))
    match event:
        case ChecksCompleted():
            return replace(state, checks={**state.checks, event.tree: event})
        case JudgementRequested():
            return replace(state, judgements={**state.judgements, event.task_id: event})
        case ChecksJudged() | TaskReturned() | TaskFailed() | TaskCancelled():
            return replace(state, judgements={key: j for key, j in state.judgements.items() if key != event.task_id})
        case _:
            return state


def decide(state: State) -> list[Event]:
    return [] if state.crew.session.cancelled_by else decide_reviews(state.reviews, state.crew)


def due(state: State) -> list[Effect]:
    if state.crew.session.cancelled_by:
        return []
    ready = [Judge(j) for j in state.judgements.values() if j.before in state.checks and j.after in state.checks]
    return [*ready, *due_for_reviews(state.reviews, state.crew)]


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due)
