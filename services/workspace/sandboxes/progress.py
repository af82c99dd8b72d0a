"""Reports the slow command that a check or a set-up is running, wherever in the service it was started."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

SLOW_SECONDS = 3.0

_starts: ContextVar[asyncio.Queue[str | None]] = ContextVar("starts")


def note_start(command: str) -> None:
    if starts := _starts.get(None):
        starts.put_nowait(command)


@asynccontextmanager
async def report_slow_commands(report: Callable[[str, float], Awaitable[None]]) -> AsyncIterator[None]:
    """Calls `report(command, seconds)` for each command that `note_start` names in this block and that is slow."""
    starts: asyncio.Queue[str | None] = asyncio.Queue()

    async def follow() -> None:
        command = await starts.get()
        while (running := command) is not None:
            try:
                async with asyncio.timeout(SLOW_SECONDS):
                    command = await starts.get()
            except TimeoutError:
                await report(running, SLOW_SECONDS)
                command = await starts.get()

    token, following = _starts.set(starts), asyncio.create_task(follow())
    try:
        yield
        starts.put_nowait(None)
        await following
    finally:
        following.cancel()
        _starts.reset(token)
