"""The conductor as a service. It decides, and its only effect is a wait."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from wakeline.contracts.base import Event, Unavailable
from wakeline.contracts.memory import LearningEnded
from wakeline.contracts.memory_requests import IsLearning
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.waiting import AwaitLearning
from wakeline.services.kit.service import Context, Perform, Service

CHECK_SECONDS = 1
ANSWER_SECONDS = 10


@asynccontextmanager
async def open_handler(context: Context[Board]) -> AsyncIterator[Perform[AwaitLearning]]:
    async def perform(wait: AwaitLearning) -> Sequence[Event]:
        """The runner cancels this when memory records LEARNING_ENDED itself."""
        try:
            async with asyncio.timeout(wait.seconds):
                while True:
                    await asyncio.sleep(CHECK_SECONDS)
                    await context.log.bus.ask(IsLearning(session_id=context.session_id), timeout=ANSWER_SECONDS)
        except TimeoutError:
            return [LearningEnded(cause="time")]
        except Unavailable:
            return [LearningEnded(cause="absent")]

    yield perform


CONDUCTOR = Service("conductor", DECIDER, open_handler)
