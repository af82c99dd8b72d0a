"""What memory does next in a session. Each task that ends is remembered, reflected on, and curated."""

from dataclasses import dataclass

from wakeline.contracts.base import Event
from wakeline.contracts.memory import (
    LearningEnded,
    MemoriesChecked,
    MemoryFailed,
    MemorySaved,
    MemorySearched,
    PlaybookCurated,
    TaskRemembered,
)
from wakeline.contracts.model.spend import budget_usd
from wakeline.contracts.tools import SubmitReflection
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.state import AgentCall
from wakeline.services.kit.decider import UNPAIRED, Decider
from wakeline.services.memory.state import FinishedTask, State, evolve

REFLECTOR_STEPS = 2
EARLY_BUDGET_SHARE = 0.5


@dataclass(frozen=True)
class Remember:
    memory_id: str


@dataclass(frozen=True)
class StartReflector:
    memory_id: str
    agent_id: str


@dataclass(frozen=True)
class Curate:
    memory_id: str
    reflection: SubmitReflection
    problem: str | None = None


Effect = Remember | StartReflector | Curate | AgentCall


def decide(state: State) -> list[Event]:
    for done in _finished(state):
        if isinstance(step := _reflect(state, done), list) and step:
            return step
    return [LearningEnded(cause="finished")] if state.is_awaited and not _finished(state) else []


def due(state: State) -> list[Effect]:
    return [effect for done in _finished(state) for effect in _due_for(state, done)]


def _finished(state: State) -> list[FinishedTask]:
    is_off = not state.finished or state.session.settings.memory is None
    return [] if is_off else list(state.finished.values())


def _due_for(state: State, done: FinishedTask) -> list[Effect]:
    session = state.session
    if not done.is_remembered:
        return [Remember(done.memory_id)]
    reflects = session.settings.memory and session.settings.memory.reflect and session.settings.coder_calls_tools
    if session.cancelled_by or not reflects:
        return [Curate(done.memory_id, SubmitReflection())]
    if (reflector := state.agents.get(done.reflector_id)) is None:
        return [StartReflector(done.memory_id, done.reflector_id)] if _may_spend(state) else []
    if reflector.result:
        return [Curate(done.memory_id, SubmitReflection.model_validate(reflector.result.input))]
    if isinstance(step := _reflect(state, done), Stuck):
        return [Curate(done.memory_id, SubmitReflection(), step.reason)]
    return [*state.calls([reflector.id])]


def _may_spend(state: State) -> bool:
    """Before the delivery, a model reflects only if some task has yet to start and no limit is near."""
    session = state.session
    use, limits = session.meter.of(None), session.settings.limits
    used = max(
        use.usd / budget_usd(session.settings),
        use.tokens / limits.tokens_per_session,
        use.steps / limits.steps_per_session,
    )
    has_pending = any(task.phase == "pending" for task in session.tasks.values())
    return state.is_awaited or (has_pending and used < EARLY_BUDGET_SHARE)


def _reflect(state: State, done: FinishedTask) -> list[Event] | Stuck:
    session = state.session
    if (reflector := state.agents.get(done.reflector_id)) is None or session.cancelled_by:
        return []
    if state.is_awaited and session.holds(done.task.id) and not (reflector.request or reflector.result):
        return Stuck("the task is paused")
    return advance(reflector, session, REFLECTOR_STEPS - reflector.steps)


def work_of(item: Effect | Event) -> str | None:
    match item:
        case StartReflector(agent_id=name) | MemoryFailed(reflector_id=str(name)):
            return f"starting {name}"
        case Remember() | TaskRemembered() | Curate() | PlaybookCurated() | MemoryFailed():
            return f"learning from {item.memory_id}"
    return UNPAIRED if isinstance(item, MemorySaved | MemorySearched | MemoriesChecked) else None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
