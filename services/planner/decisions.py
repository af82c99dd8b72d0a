"""What the planner does next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import PlanRequested
from wakeline.contracts.planner import Correction, PlanAbandoned, PlanSubmitted, TaskSpec
from wakeline.contracts.tools import SubmitPlan, Tool
from wakeline.services.kit.agents.crew import AskMemory, CallModel, Crew
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.reviews import StartReview, decide_reviews, due_for_reviews
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.red_base import red_base
from wakeline.services.kit.session import Session
from wakeline.services.kit.text import one_line
from wakeline.services.planner.graph import fault_in
from wakeline.services.planner.references import handed_in
from wakeline.services.planner.routing import ROUTER, route
from wakeline.services.planner.state import State, evolve


@dataclass(frozen=True)
class PrepareBrief:
    pass


@dataclass(frozen=True)
class StartPlanning:
    agent_id: str
    request: PlanRequested


@dataclass(frozen=True)
class StartRouting:
    agent_id: str = ROUTER


@dataclass(frozen=True)
class CheckAnswer:
    agent_id: str


Effect = PrepareBrief | StartRouting | CheckAnswer | StartPlanning | StartReview | CallModel | AskMemory


def decide(state: State) -> list[Event]:
    if state.crew.session.cancelled_by:
        return []
    if state.crew.session.awaits_routing:
        return route(state.crew)
    return (_plan(state.request, state.crew) if state.request else []) or decide_reviews(state.reviews, state.crew)


def due(state: State) -> list[Effect]:
    crew = state.crew
    if crew.session.cancelled_by:
        return []
    if not crew.session.is_briefed:
        return [PrepareBrief()]
    if crew.session.awaits_routing:
        return [*crew.calls([ROUTER])] if ROUTER in crew.agents else [StartRouting()]
    effects: list[Effect] = [*due_for_reviews(state.reviews, crew)]
    if state.request and _needs_a_model(state.request, crew):
        agent_id = _agent_id(state.request)
        effects += crew.calls([agent_id]) if agent_id in crew.agents else [StartPlanning(agent_id, state.request)]
        if state.request.reason == "question" and agent_id in crew.agents and handed_in(crew.agents[agent_id]):
            effects.append(CheckAnswer(agent_id))
    return effects


def _needs_a_model(request: PlanRequested, crew: Crew) -> bool:
    """A plan that is under way is finished, whatever profile has been taken up since."""
    is_words = request.reason in ("goal", "follow_up", "result_rejected")
    return not (crew.session.settings.is_solo and is_words) or _agent_id(request) in crew.agents


def _only_task(request: PlanRequested, goal: str) -> TaskSpec:
    wanted, taken = (request.feedback or goal).strip(), {entry.task_id for entry in request.board}
    number = next(number for number in count(request.round) if f"T{number}" not in taken)
    return TaskSpec(id=f"T{number}", title=one_line(wanted.splitlines()[0], 200), description=wanted)


def _of_kind(tasks: Sequence[TaskSpec], request: PlanRequested, session: Session) -> tuple[TaskSpec, ...]:
    """The kind that the person gave is the goal's. It is that of a lone task, and of any that the plan gives none."""
    kind = session.start.kind if request.reason in ("goal", "rejected", "task_failed") else None
    return tuple(
        each.model_copy(update={"kind": kind}) if kind and not (each.kind and tasks[1:]) else each for each in tasks
    )


def _plan(request: PlanRequested, crew: Crew) -> list[Event]:
    session = crew.session
    if not _needs_a_model(request, crew):
        return [
            PlanSubmitted(
                round=request.round, tasks=_of_kind([_only_task(request, session.start.goal)], request, session)
            )
        ]
    if (agent := crew.agents.get(_agent_id(request))) is None:
        return []
    if request.reason == "question" and handed_in(agent):
        return []
    if agent.result:
        plan = SubmitPlan.model_validate(agent.result.input)
        tasks = _of_kind(plan.tasks, request, session)
        return [PlanSubmitted(round=request.round, tasks=tasks, summary=plan.summary, **_proposed(plan, session))]

    def vet(tool: Tool) -> str | None:
        return fault_in(tool.tasks, request) if isinstance(tool, SubmitPlan) else None

    step = advance(agent, session, session.settings.limits.steps_per_review - agent.steps, vet)
    return [PlanAbandoned(round=request.round, reason=step.reason)] if isinstance(step, Stuck) else step


def _proposed(plan: SubmitPlan, session: Session) -> dict[str, Any]:
    """A test command that passes on the base stays, whatever a model says."""
    test, setup = (plan.test or "").strip() or None, (plan.setup or "").strip() or None
    if session.commands.test is None:
        return {"test": test, "setup": setup} if test and session.given.test is None else {}
    now = session.commands
    correction = Correction(
        test=None if test == now.test else test,
        setup=None if setup == now.setup else setup,
        env=dict(sorted(plan.env.items() - now.env.items())),
    )
    return {"correction": correction} if red_base(session) and correction != Correction() else {}


def _agent_id(request: PlanRequested) -> str:
    return f"planner.{request.round}"


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due)
