"""Keeps the storing of a base out of the way of agents' steps, which wait for the same store and the same disk."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager

STEP_SECONDS = 0.03
"""From a call's start or end, about how long until its step has made its last append."""
BUSY_SECONDS = 2.0
PIECE_BYTES = 32_000


class Pace:
    def __init__(self) -> None:
        self._last_step = float("-inf")

    @contextmanager
    def step(self) -> Iterator[None]:
        """Storing goes on in the middle of a long command."""
        self._last_step = time.monotonic()
        yield
        self._last_step = time.monotonic()

    async def pieces(self, blobs: Mapping[str, bytes]) -> AsyncIterator[dict[str, bytes]]:
        """Small pieces with pauses while agents take steps, and otherwise all at once. Each pause has an end."""
        piece, size = {}, 0
        for digest, content in blobs.items():
            piece[digest], size = content, size + len(content)
            if size >= PIECE_BYTES and (since := time.monotonic() - self._last_step) < BUSY_SECONDS:
                await asyncio.sleep(STEP_SECONDS - since)
                yield piece
                piece, size = {}, 0
        yield piece
