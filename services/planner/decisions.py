"""What the planner does next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import PlanRequested
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import (
    BriefPrepared,
    Correction,
    PlanAbandoned,
    PlanSubmitted,
    QuestionAnswered,
    TaskSpec,
)
from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.submissions import SubmitPlan
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.reviews import Reviews, decide_reviews, due_for_reviews, evolve_reviews
from wakeline.services.kit.agents.state import AgentCall, AgentsState, StartAgent, evolve_agents
from wakeline.services.kit.agents.trials import Trials, evolve_trials
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.lone_task import lone_task
from wakeline.services.kit.suite_output import red_base
from wakeline.services.planner.references import handed_in
from wakeline.services.planner.routing import ROUTER, route


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "planner"

    request: PlanRequested | None = None
    reviews: Reviews = field(default_factory=dict)
    trials: Trials = field(default_factory=Trials)


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    event = envelope.event
    reviews, trials = evolve_reviews(state.reviews, event, "planner"), evolve_trials(state.trials, event)
    state = replace(evolve_agents(state, envelope, session), reviews=reviews, trials=trials)
    match event:
        case PlanRequested():
            return replace(state, request=event)
        case PlanSubmitted() | PlanAbandoned() | QuestionAnswered():
            return replace(state, request=None)
    return state


@dataclass(frozen=True)
class PrepareBrief:
    pass


@dataclass(frozen=True)
class StartPlanning(StartAgent):
    request: PlanRequested


@dataclass(frozen=True)
class CheckAnswer:
    agent_id: str


Effect = PrepareBrief | CheckAnswer | StartAgent | AgentCall


def decide(state: State) -> list[Event]:
    if state.session.cancelled_by:
        return []
    if state.session.awaits_routing:
        return route(state)
    return (_plan(state.request, state) if state.request else []) or decide_reviews(state.reviews, state.trials, state)


def due(state: State) -> list[Effect]:
    if state.session.cancelled_by:
        return []
    if not state.session.is_briefed:
        return [PrepareBrief()]
    if state.session.awaits_routing:
        return [*state.calls([ROUTER])] if ROUTER in state.agents else [StartAgent(None, ROUTER)]
    effects: list[Effect] = [*due_for_reviews(state.reviews, state)]
    if state.request and _needs_a_model(state.request, state):
        agent_id = _agent_id(state.request)
        start = StartPlanning(None, agent_id, state.request)
        effects += state.calls([agent_id]) if agent_id in state.agents else [start]
        if state.request.reason == "question" and agent_id in state.agents and handed_in(state.agents[agent_id]):
            effects.append(CheckAnswer(agent_id))
    return effects


def _needs_a_model(request: PlanRequested, state: AgentsState) -> bool:
    """A plan that is under way is finished, whatever profile has been taken up since."""
    is_words = request.reason in ("goal", "follow_up", "result_rejected")
    return state.session.settings.model_plans or not is_words or _agent_id(request) in state.agents


def _of_kind(tasks: Sequence[TaskSpec], request: PlanRequested, session: Session) -> tuple[TaskSpec, ...]:
    """The kind that the person gave is the goal's. It is that of a lone task, and of any that the plan gives none."""
    # A late message is planned as a follow-up too, and asks for something else.
    is_follow_up = request.reason == "follow_up" and request.feedback.startswith(session.requests[-1])
    kind = session.given_kind if is_follow_up or request.reason in ("goal", "rejected", "task_failed") else None
    return tuple(
        each.model_copy(update={"kind": kind}) if kind and not (each.kind and tasks[1:]) else each for each in tasks
    )


def _plan(request: PlanRequested, state: AgentsState) -> list[Event]:
    session = state.session
    if not _needs_a_model(request, state):
        only = lone_task(
            request.feedback or session.start.goal, request.round, [each.task_id for each in request.board]
        )
        return [PlanSubmitted(round=request.round, tasks=_of_kind([only], request, session))]
    if (agent := state.agents.get(_agent_id(request))) is None:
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


def work_of(item: Effect | Event) -> str | None:
    match item:
        case CheckAnswer() | QuestionAnswered():
            return "checking the answer"
        case PrepareBrief() | BriefPrepared():
            return "the brief"
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)


def fault_in(tasks: Sequence[TaskSpec], request: PlanRequested) -> str | None:
    """The first thing wrong with a plan, in words for the planner."""
    done = {entry.task_id for entry in request.board if entry.phase == "done"}
    ids = Counter(task.id for task in tasks)
    if not tasks and not request.board:
        return "the plan has no tasks."
    for task in tasks:
        if ids[task.id] > 1:
            return f"two tasks have the id {task.id}."
        if task.id in done:
            return f"{task.id} is already merged. Leave it out, and give new work a new id."
        if unknown := [other for other in task.depends_on if other not in ids and other not in done]:
            return f"{task.id} depends on {unknown[0]!r}, which is neither in this plan nor merged."
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError as cycle:
        return f"the dependencies form a cycle: {' -> '.join(cycle.args[1])}."
    return None
