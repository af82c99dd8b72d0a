"""What memory does next in a session. Each task that ends is remembered and curated.

Once the outcome is settled, one request reflects on all the tasks that have something to teach.
"""

from collections.abc import Sequence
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
from wakeline.contracts.tools.submissions import SubmitReflection
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.state import AgentCall
from wakeline.services.kit.decider import UNPAIRED, Decider
from wakeline.services.memory.state import FinishedTask, State, evolve


@dataclass(frozen=True)
class Remember:
    memory_id: str


@dataclass(frozen=True)
class StartReflector:
    memory_id: str
    """The first of the tasks that it is shown."""
    agent_id: str


@dataclass(frozen=True)
class Curate:
    memory_id: str
    reflection: SubmitReflection
    problem: str | None = None


Effect = Remember | StartReflector | Curate | AgentCall


def decide(state: State) -> list[Event]:
    for reflector in filter(None, (_reflector(state, done) for done in _finished(state))):
        if isinstance(step := _reflect(state, reflector), list) and step:
            return step
    return [LearningEnded(cause="finished")] if state.is_awaited and not _finished(state) else []


def due(state: State) -> list[Effect]:
    return list(dict.fromkeys(effect for done in _finished(state) for effect in _due_for(state, done)))


def _finished(state: State) -> list[FinishedTask]:
    is_off = not state.finished or state.session.settings.memory is None
    return [] if is_off else list(state.finished.values())


def _reflector(state: State, done: FinishedTask) -> Agent | None:
    settings = state.session.settings
    return state.agents.get(state.reflector_of(done) or "") if settings.memory and settings.memory.reflect else None


def _due_for(state: State, done: FinishedTask) -> list[Effect]:
    session, reflector = state.session, _reflector(state, done)
    if not done.is_remembered:
        return [Remember(done.memory_id)]
    reflects = session.settings.memory and session.settings.memory.reflect and session.settings.coder_calls_tools
    if session.cancelled_by or not reflects or not (reflector or done.is_instructive):
        return [Curate(done.memory_id, SubmitReflection())]
    if reflector is None:
        first = state.instructive[0]
        is_time = state.is_awaited and all(each.is_remembered for each in state.instructive)
        return [StartReflector(first.memory_id, first.reflector_id)] if is_time else []
    if reflector.result:
        reflection = SubmitReflection.model_validate(reflector.result.input)
        return [Curate(done.memory_id, _share_of(done, reflection, state.reflections[reflector.id]))]
    if isinstance(step := _reflect(state, reflector), Stuck):
        return [Curate(done.memory_id, SubmitReflection(), step.reason)]
    return [*state.calls([reflector.id])]


def _share_of(done: FinishedTask, reflection: SubmitReflection, shown: Sequence[FinishedTask]) -> SubmitReflection:
    """What one task taught. The first gets whatever names none of them."""

    def is_its_own(task_id: str | None) -> bool:
        return next((each for each in shown if each.task.id == task_id), shown[0]).memory_id == done.memory_id

    insights = tuple(insight for insight in reflection.insights if is_its_own(insight.task_id))
    return SubmitReflection(insights=insights, disproved=reflection.disproved if is_its_own(None) else ())


def _reflect(state: State, reflector: Agent) -> list[Event] | Stuck:
    session = state.session
    if session.cancelled_by or reflector.request or reflector.result:
        return []
    if state.is_awaited and session.holds(reflector.start.task_id):
        return Stuck("the task is paused")
    if reflector.between_steps and (reflector.reply or reflector.is_garbled):
        return Stuck(f"the reply of {reflector.model} had no valid call of submit_reflection")
    return advance(reflector, session, steps_left=1)


def work_of(item: Effect | Event) -> str | None:
    match item:
        case StartReflector(agent_id=name) | MemoryFailed(reflector_id=str(name)):
            return f"starting {name}"
        case Remember() | TaskRemembered() | Curate() | PlaybookCurated() | MemoryFailed():
            return f"learning from {item.memory_id}"
    return UNPAIRED if isinstance(item, MemorySaved | MemorySearched | MemoriesChecked) else None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
