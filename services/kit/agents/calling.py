"""The effect of calling an agent's model, and the events that come of it."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from wakeline.contracts.agent import AUXILIARY, AgentMessage, ModelFailed, ModelReplied, ModelRequested, Thinking
from wakeline.contracts.base import Event
from wakeline.contracts.settings import Limits
from wakeline.event_store.client import Log
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.live import live_reply
from wakeline.services.kit.models.client import Completion, ModelClient, Prompt, limits_for
from wakeline.services.kit.models.draft import Piece
from wakeline.services.kit.models.images import with_images
from wakeline.services.kit.session import Session
from wakeline.services.kit.text import clip

MAX_SHOWN_CHARS = 20_000
FEWEST_TRIES = 3
MOST_TRIES = 6
"""At a reply that breaks off. Each may be billed, so they are counted as well as timed."""


@dataclass(frozen=True)
class Trouble:
    """An agent's interrupted replies in a row."""

    since: float
    tries: int = 0

    @property
    def pause_seconds(self) -> float:
        return float(2 ** (self.tries - 1) - 1)

    def is_an_outage(self, request: ModelRequested, limits: Limits, now: float) -> bool:
        is_long = now - self.since >= limits_for(request, limits).outage_seconds
        return self.tries >= MOST_TRIES or (is_long and (self.tries >= FEWEST_TRIES or request.role in AUXILIARY))


class Caller:
    def __init__(self, log: Log, client: ModelClient) -> None:
        self._log = log
        self._client = client
        self._blobs: dict[str, bytes] = {}
        self._troubles: dict[str, Trouble] = {}

    async def call(self, session: Session, agent: Agent, on_progress: Callable[[], None]) -> list[Event]:
        """The request is built from the log alone, so the log shows exactly what the model saw."""
        request, trouble = agent.request, self._troubles.pop(agent.id, None)
        assert request, "a model is called only for a recorded request"
        if trouble:
            await asyncio.sleep(trouble.pause_seconds)
        trouble = trouble or Trouble(time.monotonic())
        completion = await self._complete(session, agent, request, on_progress)
        result = _with_lost_calls(completion.result, agent.lost_calls)
        if not isinstance(result, ModelFailed):
            said = ((Thinking, completion.thinking), (AgentMessage, result.text))
            return [
                result,
                *(kind(**agent.speaker, step=result.step, text=self._shown(t)) for kind, t in said if t.strip()),
            ]
        if result.kind == "interrupted":
            trouble = Trouble(trouble.since, trouble.tries + 1)
            if trouble.is_an_outage(request, session.settings.limits, time.monotonic()):
                return [result.model_copy(update={"kind": "outage"})]
            self._troubles[agent.id] = trouble
        return [result]

    async def _complete(
        self, session: Session, agent: Agent, request: ModelRequested, on_progress: Callable[[], None]
    ) -> Completion:
        sees = session.settings.traits_of(request.model).sees
        prompt = Prompt(
            system=(await self._blob(request.system)).decode(),
            messages=await with_images(agent.conversation.messages, sees, self._blob),
            tools=json.loads(await self._blob(request.tools)),
        )
        async with live_reply(self._log, session.id, request) as live:

            def hear(kind: Piece, piece: str) -> None:
                on_progress()
                if kind != "other":
                    live.add(kind, piece)

            return await self._client.complete(request, prompt, session.settings, hear)

    def _shown(self, text: str) -> str:
        return clip(self._log.secrets.mask(text), MAX_SHOWN_CHARS)

    async def _blob(self, digest: str) -> bytes:
        if digest not in self._blobs:
            self._blobs[digest] = await self._log.get(digest)
        return self._blobs[digest]


def _with_lost_calls(result: ModelReplied | ModelFailed, count: int) -> ModelReplied | ModelFailed:
    """Nothing says what a call cost that was cut short, so each counts as much as the one that is made in its place."""
    lost_usd = count * ((result.cost_usd or 0) + result.assumed_usd)
    return result.model_copy(update={"assumed_usd": result.assumed_usd + lost_usd}) if lost_usd else result
