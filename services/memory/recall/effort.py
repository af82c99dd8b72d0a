"""Work that an answer can do without."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import TypeVar

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


async def at_best(work: Awaitable[Result], deadline: float | None = None) -> Result | None:
    """None if it fails or is late. An agent is better off with part of an answer than with none."""
    try:
        async with asyncio.timeout_at(deadline):
            return await work
    except TimeoutError:
        return None
    except Exception:
        logger.exception("memory left out part of an answer")
        return None
