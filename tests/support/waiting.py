"""Waits for a condition, so that no test sleeps for a fixed time."""

import asyncio
import inspect
import time

POLL_SECONDS = 0.02


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {inspect.getsource(condition).strip()}"
        time.sleep(POLL_SECONDS)
    return value


async def eventually(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(POLL_SECONDS)
