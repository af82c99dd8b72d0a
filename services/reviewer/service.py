"""Sends each of the reviewer's effects to the experiments or to the peer review."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from wakeline.contracts.base import Event
from wakeline.contracts.split import SplitChange
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.reviewer.decisions import DECIDER, Effect, Judge, State
from wakeline.services.reviewer.judging import changes_in, judge
from wakeline.services.reviewer.review import PeerReview


@asynccontextmanager
async def open_handler(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    review = PeerReview(context)

    async def perform(effect: Effect) -> Sequence[Event]:
        return await (_judge(context, effect) if isinstance(effect, Judge) else review.perform(effect))

    yield perform


async def _judge(context: Context[State], case: Judge) -> list[Event]:
    asked = (SplitChange(session_id=context.session_id, before=old, after=new) for old, new in changes_in(case))
    splits = [(await context.ask(each)).split for each in asked]
    return await judge(context.state(), case, splits, context.log.get)


REVIEWER = Service("reviewer", DECIDER, open_handler)
