"""What the reviewer does next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    FinalJudgementRequested,
    JudgementRequested,
    TaskAssigned,
    TaskCancelled,
    TaskCreated,
    TaskFailed,
    TaskMoved,
    TaskReturned,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.reviewer import ChecksJudged, EvidenceRequested, FinalJudged
from wakeline.contracts.session import CommandsCorrected
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested
from wakeline.services.kit.agents.reviews import Reviews, StartReview, decide_reviews, due_for_reviews, evolve_reviews
from wakeline.services.kit.agents.state import AgentCall, AgentsState, evolve_agents
from wakeline.services.kit.agents.trials import Trials, evolve_trials
from wakeline.services.kit.decider import Decider


@dataclass(frozen=True)
class Judge:
    """An effect that gives a verdict, or else asks for more checks, after which another `Judge` is due."""

    request: JudgementRequested | FinalJudgementRequested
    awaited: tuple[str, ...] = ()

    @property
    def case(self) -> str:
        request, tree = self.request, self.request.after[:12]
        if isinstance(request, JudgementRequested):
            return f"try {request.attempt} of {request.task_id} at {tree}"
        return f"the final tree {tree}"


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "reviewer"

    reviews: Reviews = field(default_factory=dict)
    trials: Trials = field(default_factory=Trials)
    checks: Mapping[str, ChecksCompleted | None] = field(default_factory=dict)
    """By id. None while it is asked for and has no result."""
    cases: Mapping[str | None, Judge] = field(default_factory=dict)
    """The open judgements by task, and under None the final one."""
    specs: Mapping[str, TaskSpec | None] = field(default_factory=dict)
    """Each task as its first coder got it, which fixes its kind."""


Effect = Judge | StartReview | AgentCall


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    event = envelope.event
    reviews, trials = evolve_reviews(state.reviews, event, "peer"), evolve_trials(state.trials, event)
    state = replace(evolve_agents(state, envelope, session), reviews=reviews, trials=trials)
    task_id: str | None = getattr(event, "task_id", None)
    match event:
        case TaskCreated():
            return replace(state, specs={**state.specs, event.task_id: None})
        case TaskAssigned() if state.specs.get(event.task_id) is None:
            return replace(state, specs={**state.specs, event.task_id: event.spec})
        case CommandsCorrected():
            return replace(state, cases={})
        case ChecksRequested():
            return replace(state, checks={event.check_id: None, **state.checks})
        case ChecksCompleted():
            return replace(state, checks={**state.checks, event.check_id: event})
        case JudgementRequested() | FinalJudgementRequested():
            return replace(state, cases={**state.cases, task_id: Judge(event)})
        case EvidenceRequested():
            waiting = {key: Judge(j.request, event.check_ids) for key, j in state.cases.items() if j.case == event.case}
            return replace(state, cases={**state.cases, **waiting})
        case ChecksJudged() if (case := state.cases.get(task_id)) and case.request.after != event.tree:
            return state  # It came just after its task had moved on to another case.
        case ChecksJudged() | FinalJudged() | TaskMoved() | TaskReturned() | TaskFailed() | TaskCancelled():
            return replace(state, cases={key: case for key, case in state.cases.items() if key != task_id})
    return state


def decide(state: State) -> list[Event]:
    return [] if state.session.cancelled_by else decide_reviews(state.reviews, state.trials, state)


def due(state: State) -> list[Effect]:
    if state.session.cancelled_by:
        return []
    ready = [case for case in state.cases.values() if all(map(state.checks.get, case.awaited))]
    return [*ready, *due_for_reviews(state.reviews, state)]


def work_of(item: Effect | Event) -> str | None:
    return f"judging {item.case}" if isinstance(item, Judge | EvidenceRequested) else None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
