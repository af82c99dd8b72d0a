"""A service's signs of life."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from wakeline.contracts.heartbeat import Heartbeat, heartbeat_subject
from wakeline.services.kit.service import Context


@asynccontextmanager
async def beating(
    context: Context[Any], service: str, seconds: float, agents: Callable[[], Iterable[str]] = tuple
) -> AsyncIterator[None]:
    session_id = context.session_id

    async def beat() -> None:
        while True:
            sign = Heartbeat(session_id=session_id, service=service, interval_seconds=seconds, agents=tuple(agents()))
            await context.log.bus.announce(heartbeat_subject(session_id), sign)
            await asyncio.sleep(seconds)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()
