"""Waits for a condition, so that no test sleeps for a fixed time."""

import asyncio
import inspect
import time
from itertools import chain, repeat


def _pauses():
    """They grow, since asking fifty times a second would take the processor from what is waited for."""
    return chain((0.01, 0.02, 0.03, 0.05, 0.07), repeat(0.1))


def until(condition, seconds=60, every=None):
    deadline, pauses = time.monotonic() + seconds, _pauses()
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {inspect.getsource(condition).strip()}"
        time.sleep(every or next(pauses))
    return value


async def eventually(condition, seconds=60):
    pauses = _pauses()
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(next(pauses))
