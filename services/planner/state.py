"""The planner's fold: the plan that is asked for, and the reviews that are open."""

from dataclasses import dataclass, field, replace

from wakeline.contracts.conductor import PlanRequested
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted, QuestionAnswered
from wakeline.services.kit.agents.crew import Crew, evolve_crew
from wakeline.services.kit.agents.reviews import Reviews, evolve_reviews


@dataclass(frozen=True)
class State:
    crew: Crew = field(default_factory=lambda: Crew("planner"))
    request: PlanRequested | None = None
    reviews: Reviews = field(default_factory=dict)


def evolve(state: State, envelope: Envelope) -> State:
    event = envelope.event
    state = State(evolve_crew(state.crew, envelope), state.request, evolve_reviews(state.reviews, event, "planner"))
    match event:
        case PlanRequested():
            return replace(state, request=event)
        case PlanSubmitted() | PlanAbandoned() | QuestionAnswered():
            return replace(state, request=None)
        case _:
            return state
