"""The reviewer's effects."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import assert_never

from wakeline.contracts.base import Event
from wakeline.contracts.split import SplitChange
from wakeline.services.kit.agents.effects import AgentEffects
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.kit.agents.state import AskMemory, CallMcpServer, CallModel
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.reviewer.decisions import DECIDER, Effect, Judge, State
from wakeline.services.reviewer.judging import changes_in, judge


@asynccontextmanager
async def open_handler(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    effects = AgentEffects(context, Path(__file__).parent / "prompts")

    async def perform(effect: Effect) -> Sequence[Event]:
        state = context.state()
        match effect:
            case Judge():
                return await _judge(context, effect)
            case StartReview(task_id):
                return await effects.start_review(state.session, state.reviews[task_id], "reviewer", "reviewer")
            case CallModel() | AskMemory() | CallMcpServer():
                return await effects.call(effect)
            case _:
                assert_never(effect)

    yield perform


async def _judge(context: Context[State], case: Judge) -> list[Event]:
    asked = (SplitChange(session_id=context.session_id, before=old, after=new) for old, new in changes_in(case))
    splits = [(await context.ask(each)).split for each in asked]
    return await judge(context.state(), case, splits, context.log.get)


REVIEWER = Service("reviewer", DECIDER, open_handler)
