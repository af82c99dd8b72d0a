"""Carries out each request once, however often it is sent."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from wakeline.contracts.agent_process import PENDING, WAIT_SECONDS, AgentRequest
from wakeline.contracts.base import Message, Refused

KEPT_SECONDS = 180
"""Longer than anyone goes on asking without an answer."""


class Once:
    def __init__(self) -> None:
        self._lanes: dict[str, tuple[str, asyncio.Task[Message]]] = {}

    async def answer(self, request: AgentRequest[Any], work: Callable[[], Coroutine[Any, Any, Message]]) -> Message:
        lane, request_id = request.lane, request.request_id
        if lane not in self._lanes or self._lanes[lane][0] != request_id:
            self._lanes[lane] = request_id, asyncio.create_task(work())
            self._lanes[lane][1].add_done_callback(lambda task: self._keep(lane, request_id, task))
        task = self._lanes[lane][1]
        if not task.done() and not (await asyncio.wait([task], timeout=WAIT_SECONDS))[0]:
            raise Refused(PENDING, "it is still under way")
        return task.result()

    async def aclose(self) -> None:
        tasks = [task for _, task in self._lanes.values()]
        self._lanes.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _keep(self, lane: str, request_id: str, task: asyncio.Task[Message]) -> None:
        if not task.cancelled():
            task.exception()  # Whoever asked may have gone, and asyncio would log a refusal that nobody fetched.
            task.get_loop().call_later(KEPT_SECONDS, self._forget, lane, request_id)

    def _forget(self, lane: str, request_id: str) -> None:
        if lane in self._lanes and self._lanes[lane][0] == request_id:
            del self._lanes[lane]
