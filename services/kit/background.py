"""Stops a background task."""

import asyncio


async def stop(work: asyncio.Task[None] | None) -> None:
    """Cancel it, and return once it has ended."""
    if work:
        work.cancel()
        await asyncio.wait([work])
