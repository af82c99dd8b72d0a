"""Performs memory's effects in a session. A fault ends only the learning from one task, and never the session."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from wakeline.contracts.agent import ModelFailed
from wakeline.contracts.base import Done, Event
from wakeline.contracts.cuts import error_line
from wakeline.contracts.memory import MemoryFailed, TaskRemembered
from wakeline.contracts.memory_requests import AskPreload, IsLearning, UseMemory
from wakeline.services.kit import background
from wakeline.services.kit.agents.effects import AgentEffects, AgentSpec
from wakeline.services.kit.agents.state import AgentCall, AskMemory, CallMcpServer, CallModel, GiveGuidance
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.memory.code.index import CodeIndex
from wakeline.services.memory.decisions import DECIDER, Curate, Effect, Remember, StartReflector
from wakeline.services.memory.knowledge import playbook
from wakeline.services.memory.knowledge.store import MemoryStore
from wakeline.services.memory.recall import quoting
from wakeline.services.memory.recall.session_memory import Codebase, SessionMemory
from wakeline.services.memory.state import FinishedTask, State

logger = logging.getLogger(__name__)

EMBEDDING_DELAY_SECONDS = 1.0


def memory_service(store: MemoryStore) -> Service[State, Effect]:
    return Service("memory", DECIDER, partial(open_handler, store))


@asynccontextmanager
async def open_handler(store: MemoryStore, context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    serve = partial(context.log.bus.serve, session_id=context.session_id)
    async with AsyncExitStack() as stack:
        code = CodeIndex(store.embedder, store.cache, embedding_delay=EMBEDDING_DELAY_SECONDS)
        stack.push_async_callback(code.aclose)
        codebase = Codebase(context, code)
        stack.push_async_callback(codebase.aclose)
        memory = SessionMemory(context, store, codebase)
        if context.state().session.settings.coder_calls_tools:
            stack.push_async_callback(background.stop, asyncio.create_task(memory.warm_up()))
        await stack.enter_async_context(serve(AskPreload, memory.preload))
        await stack.enter_async_context(serve(UseMemory, memory.use))
        await stack.enter_async_context(serve(IsLearning, _yes))
        yield _Learner(context, store, memory, codebase).perform


class _Learner:
    def __init__(self, context: Context[State], store: MemoryStore, memory: SessionMemory, codebase: Codebase) -> None:
        self._context = context
        self._store = store
        self._memory = memory
        self._codebase = codebase
        self._agents = AgentEffects(context, Path(__file__).parent / "prompts")

    async def perform(self, effect: Effect) -> Sequence[Event]:
        state = self._context.state()
        try:
            match effect:
                case CallModel() | AskMemory() | CallMcpServer() | GiveGuidance():
                    return await self._agents.call(effect)
                case Remember(memory_id):
                    return [await self._remember(state.finished[memory_id])]
                case StartReflector(_, agent_id):
                    return await self._start_reflector(agent_id, state.instructive)
                case Curate():
                    return await self._curate(effect)
        except Exception as error:
            logger.exception("memory failed at %s", type(effect).__name__)
            return [_failure(state, effect, error_line(f"{type(error).__name__}: {error}", 500))]

    async def _remember(self, done: FinishedTask) -> TaskRemembered:
        knowledge, history = await self._memory.knowledge(), done.history
        lessons = filter(None, map(knowledge.lesson, history.lesson_ids))
        # A failed task's changes were set aside, so the files that it touched say nothing about its record.
        own = history.files if done.record.outcome == "success" else ()
        paths = [*own, *(path for each in lessons for path in each.files)]
        return TaskRemembered(
            memory_id=done.memory_id,
            project=self._memory.project,
            task_id=done.task.id,
            record=done.record,
            shown=history.shown,
            lesson_ids=history.lesson_ids,
            versions=await self._codebase.versions(done.tree, paths),
        )

    async def _start_reflector(self, agent_id: str, tasks: Sequence[FinishedTask]) -> list[Event]:
        bullets = (await self._memory.knowledge()).playbook(self._memory.project)
        entries = [f"{each.bullet_id} ({each.section}): {each.text}" for each in bullets]
        agent = AgentSpec("reflector", agent_id, None if tasks[1:] else tasks[0].task.id)
        quoted = quoting.quoted([("The playbook", entries)])
        return await self._agents.start(agent, "trajectory", playbook=quoted, tasks=tasks)

    async def _curate(self, effect: Curate) -> list[Event]:
        """Its changes are stored before the next ones are worked out, so that two tasks cannot add the same bullet."""
        async with self._store.writing:
            knowledge = await self._memory.knowledge()
            record = knowledge.memories[effect.memory_id]
            await self._context.record([playbook.curate(knowledge, record, effect.reflection, effect.problem)])
        return []


def _failure(state: State, effect: Effect, error: str) -> Event:
    if isinstance(effect, AgentCall):
        agent = state.agents[effect.agent_id]
        return ModelFailed(**agent.ids, step=agent.steps + 1, model=agent.model, kind="setup", error=error)
    reflector_id = effect.agent_id if isinstance(effect, StartReflector) else None
    task_id = state.finished[effect.memory_id].task.id
    return MemoryFailed(memory_id=effect.memory_id, task_id=task_id, error=error, reflector_id=reflector_id)


async def _yes(_: IsLearning) -> Done:
    return Done()
