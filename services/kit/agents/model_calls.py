"""Calls an agent's model, and publishes the reply while it is written: masked, a few frames a second, never stored."""

import asyncio
import codecs
import json
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from wakeline.contracts.agent import AUXILIARY, AgentMessage, ModelFailed, ModelReplied, ModelRequested, Thinking
from wakeline.contracts.base import Event
from wakeline.contracts.live import FRAME_SECONDS, MAX_LIVE_CHARS, REPEAT_SECONDS, LiveFrame, live_subject
from wakeline.contracts.model.session import Session
from wakeline.contracts.settings import Limits
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets, StreamMask
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.models.call import Piece, with_images
from wakeline.services.kit.models.client import CallResult, ModelClient, Prompt, limits_for
from wakeline.services.kit.text import COLOURS, clip

MAX_SHOWN_CHARS = 20_000
FEWEST_TRIES = 3
MOST_TRIES = 6
"""Bounds on the tries at a reply that breaks off. Each try may be billed, so they are counted as well as timed."""
_Shown = Literal["text", "thinking"]
_SEARCHED_CHARS = 10_000
"""An outside agent may quote a secret that is known only by its shape, and that began before the frame's text."""
_UNFINISHED_COLOUR = re.compile(r"(\x1b(\[[0-9;]{0,100})?)\Z")


@dataclass(frozen=True)
class Interruptions:
    """An agent's interrupted replies in a row."""

    since: float
    tries: int = 0

    @property
    def pause_seconds(self) -> float:
        return float(2 ** (self.tries - 1) - 1)

    def is_an_outage(self, request: ModelRequested, limits: Limits, now: float) -> bool:
        is_long = now - self.since >= limits_for(request, limits).outage_seconds
        return self.tries >= MOST_TRIES or (is_long and (self.tries >= FEWEST_TRIES or request.role in AUXILIARY))


class ModelCaller:
    def __init__(self, log: Log, client: ModelClient) -> None:
        self._log = log
        self._client = client
        self._blobs: dict[str, bytes] = {}
        self._interruptions: dict[str, Interruptions] = {}

    async def call(self, session: Session, agent: Agent, on_progress: Callable[[], None]) -> list[Event]:
        """The request is built from the log alone, so the log shows exactly what the model saw."""
        request, interruptions = agent.request, self._interruptions.pop(agent.id, None)
        assert request, "a model is called only for a recorded request"
        if interruptions:
            await asyncio.sleep(interruptions.pause_seconds)
        interruptions = interruptions or Interruptions(time.monotonic())
        completion = await self._complete(session, agent, request, on_progress)
        result = with_lost_calls(completion.result, agent.lost_calls)
        if not isinstance(result, ModelFailed):
            said = ((Thinking, completion.thinking), (AgentMessage, result.text))
            return [
                result,
                *(kind(**agent.ids, step=result.step, text=self._shown(t)) for kind, t in said if t.strip()),
            ]
        if result.kind == "interrupted":
            interruptions = Interruptions(interruptions.since, interruptions.tries + 1)
            if interruptions.is_an_outage(request, session.settings.limits, time.monotonic()):
                return [result.model_copy(update={"kind": "outage"})]
            self._interruptions[agent.id] = interruptions
        return [result]

    async def _complete(
        self, session: Session, agent: Agent, request: ModelRequested, on_progress: Callable[[], None]
    ) -> CallResult:
        sees = session.settings.traits_of(request.model).sees
        prompt = Prompt(
            system=(await self._blob(request.system)).decode(),
            messages=await with_images(agent.conversation.messages, sees, self._blob),
            tools=_parsed(await self._blob(request.tools)),
        )
        which = request.model_dump(include={"agent_id", "task_id", "role", "step"})
        async with live_reply(self._log, LiveFrame(session_id=session.id, **which)) as live:

            def on_piece(kind: Piece, piece: str) -> None:
                on_progress()
                if kind != "other":
                    live.add(kind, piece)

            return await self._client.complete(request, prompt, session.settings, on_piece)

    def _shown(self, text: str) -> str:
        return clip(self._log.secrets.mask(text), MAX_SHOWN_CHARS)

    async def _blob(self, digest: str) -> bytes:
        if digest not in self._blobs:
            self._blobs[digest] = await self._log.get(digest)
        return self._blobs[digest]


_parsed = lru_cache(maxsize=32)(json.loads)


def with_lost_calls(result: ModelReplied | ModelFailed, count: int) -> ModelReplied | ModelFailed:
    """Nothing says what a call cost that was cut short, so each counts as much as the one that is made in its place."""
    lost_usd = count * ((result.cost_usd or 0) + result.assumed_usd)
    return result.model_copy(update={"assumed_usd": result.assumed_usd + lost_usd}) if lost_usd else result


class _Tail:
    """The masked end of a text that comes in pieces, without colours."""

    def __init__(self, secrets: Secrets) -> None:
        self.pieces: list[str] = []
        self._text = ""
        self._length = 0
        self._secrets, self._mask = secrets, StreamMask(secrets)
        self._unfinished_colour = ""
        # A provider may split a surrogate pair over two pieces, and half of one cannot be written as JSON.
        self._pairs = codecs.getincrementaldecoder("utf-16-le")("replace")

    def read(self) -> tuple[str, int]:
        """The end of the text, and its offset."""
        units = "".join(self.pieces).encode("utf-16-le", "surrogatepass")
        self.pieces.clear()
        text, *held = _UNFINISHED_COLOUR.split(self._unfinished_colour + self._pairs.decode(units).replace("\0", ""))
        self._unfinished_colour = held[0] if held else ""
        added = self._mask.feed(COLOURS.sub("", text))
        self._text = (self._text + added)[-_SEARCHED_CHARS:]
        self._length += len(added)
        masked = self._secrets.mask(self._text)
        shown = masked[-MAX_LIVE_CHARS:]
        return shown, self._length - len(self._text) + len(masked) - len(shown)


class LiveReply:
    def __init__(self, secrets: Secrets, blank: LiveFrame) -> None:
        self.blank = blank
        self.published: LiveFrame | None = None
        self._ticks_unchanged = 0
        self._tails: dict[_Shown, _Tail] = {"thinking": _Tail(secrets), "text": _Tail(secrets)}

    def add(self, kind: _Shown, text: str) -> None:
        self._tails[kind].pieces.append(text)

    def tick(self) -> LiveFrame | None:
        """The frame to publish, if any, now that another `FRAME_SECONDS` have passed."""
        thinking, thinking_offset = self._tails["thinking"].read()
        text, text_offset = self._tails["text"].read()
        frame = self.blank.model_copy(
            update={"thinking": thinking, "thinking_offset": thinking_offset, "text": text, "text_offset": text_offset}
        )
        self._ticks_unchanged += 1
        is_due_again = self.published is not None and self._ticks_unchanged * FRAME_SECONDS >= REPEAT_SECONDS
        if frame == (self.published or self.blank) and not is_due_again:
            return None
        self.published, self._ticks_unchanged = frame, 0
        return frame


@asynccontextmanager
async def live_reply(log: Log, blank: LiveFrame) -> AsyncIterator[LiveReply]:
    """A reply that is over before its first frame is due publishes nothing."""
    reply, subject = LiveReply(log.secrets, blank), live_subject(blank.session_id)

    async def publish() -> None:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if frame := reply.tick():
                await log.bus.publish(subject, frame)

    publishing = asyncio.create_task(publish())
    try:
        yield reply
    finally:
        publishing.cancel()
        if reply.published:
            await log.bus.publish(subject, reply.blank.model_copy(update={"ended": True}))
