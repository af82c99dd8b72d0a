"""What the planner does next."""

from dataclasses import dataclass, field, replace

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import PlanRequested
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted, TaskSpec
from wakeline.contracts.tools import SubmitPlan, Tool
from wakeline.services.kit.crew import AskMemory, CallModel, Crew, evolve_crew
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.loop import Stuck, advance
from wakeline.services.kit.reviews import Reviews, StartReview, decide_reviews, due_for_reviews, evolve_reviews
from wakeline.services.kit.text import one_line
from wakeline.services.planner.graph import fault_in


@dataclass(frozen=True)
class State:
    crew: Crew = field(default_factory=lambda: Crew("planner"))
    request: PlanRequested | None = None
    reviews: Reviews = field(default_factory=dict)


@dataclass(frozen=True)
class PrepareBrief:
    pass


@dataclass(frozen=True)
class StartPlanning:
    agent_id: str
    request: PlanRequested


Effect = PrepareBrief | StartPlanning | StartReview | CallModel | AskMemory


def evolve(state: State, envelope: Envelope) -> State:
    event = envelope.event
    state = State(evolve_crew(state.crew, envelope), state.request, evolve_reviews(state.reviews, event, "planner"))
    match event:
        case PlanRequested():
            return replace(state, request=event)
        case PlanSubmitted() | PlanAbandoned():
            return replace(state, request=None)
        case _:
            return state


def decide(state: State) -> list[Event]:
    if state.crew.session.cancelled_by:
        return []
    return (_plan(state.request, state.crew) if state.request else []) or decide_reviews(state.reviews, state.crew)


def due(state: State) -> list[Effect]:
    crew = state.crew
    if crew.session.cancelled_by:
        return []
    if crew.session.brief is None:
        return [PrepareBrief()]
    effects: list[Effect] = [*due_for_reviews(state.reviews, crew)]
    if state.request and crew.session.settings.edit_mode == "tools":
        agent_id = _agent_id(state.request)
        effects += crew.calls([agent_id]) if agent_id in crew.agents else [StartPlanning(agent_id, state.request)]
    return effects


def _plan(request: PlanRequested, crew: Crew) -> list[Event]:
    session = crew.session
    if session.settings.edit_mode == "whole":
        goal = (request.feedback or session.start.goal).strip()
        task = TaskSpec(id=f"T{request.round}", title=one_line(goal.splitlines()[0], 200), description=goal)
        return [PlanSubmitted(round=request.round, tasks=(task,))]
    if (agent := crew.agents.get(_agent_id(request))) is None:
        return []
    if agent.result:
        plan = SubmitPlan.model_validate(agent.result.input)
        # A repository that has a test command keeps it, whatever a model says.
        may_propose = session.commands.test is None and session.start.commands.test is None
        test = (plan.test or "").strip() if may_propose else ""
        proposed = {"test": test, "setup": (plan.setup or "").strip() or None} if test else {}
        return [PlanSubmitted(round=request.round, tasks=plan.tasks, summary=plan.summary, **proposed)]

    def vet(tool: Tool) -> str | None:
        return fault_in(tool.tasks, request) if isinstance(tool, SubmitPlan) else None

    step = advance(agent, session, session.settings.limits.steps_per_review - agent.steps, vet)
    return [PlanAbandoned(round=request.round, reason=step.reason)] if isinstance(step, Stuck) else step


def _agent_id(request: PlanRequested) -> str:
    return f"planner.{request.round}"


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due)
