"""The conductor as a service. It only decides, and shows that it is alive."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Never, assert_never

from wakeline.contracts.base import Event
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.kit.heartbeat import beating
from wakeline.services.kit.service import Context, Perform, Service


@asynccontextmanager
async def attend(context: Context[Board]) -> AsyncIterator[Perform[Never]]:
    async with beating(context, "conductor", context.state().session.settings.limits.heartbeat_seconds):
        yield _perform


async def _perform(effect: Never) -> Sequence[Event]:
    assert_never(effect)


CONDUCTOR = Service[Board, Never]("conductor", DECIDER, attend)
