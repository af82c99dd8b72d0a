"""What an orchestrator asks a service: whether it is alive, and whether it can work."""

import asyncio
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.bus import Bus

ANSWER_SECONDS = 2


@dataclass
class Probes:
    stop: asyncio.Event
    bus: Bus | None = None
    """None until the service has started."""

    def routes(self) -> list[Route]:
        return [Route("/healthz", self._alive), Route("/readyz", self._ready)]

    async def _alive(self, _: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def _ready(self, _: Request) -> Response:
        status = await self._status()
        return JSONResponse({"status": status}, 200 if status == "ready" else 503)

    async def _status(self) -> str:
        if self.stop.is_set():
            return "draining"
        if self.bus is None:
            return "starting"
        try:
            await self.bus.ask(ReadEvents(limit=0), timeout=ANSWER_SECONDS)
        except (Unavailable, Refused):
            return "the store does not answer"
        return "ready"
