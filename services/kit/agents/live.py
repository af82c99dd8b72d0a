"""Publishes a reply while the model writes it: masked, a few frames a second, and never stored."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from wakeline.contracts.agent import ModelRequested
from wakeline.contracts.live import FRAME_SECONDS, MAX_LIVE_CHARS, REPEAT_SECONDS, LiveFrame, live_subject
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets, StreamMask

Kind = Literal["text", "thinking"]


class _Tail:
    """The masked end of a text that comes in pieces."""

    def __init__(self, secrets: Secrets) -> None:
        self.pieces: list[str] = []
        self._text = ""
        self._length = 0
        self._mask = StreamMask(secrets)
        # A provider may split a surrogate pair over two pieces, and half of one cannot be written as JSON.
        self._pairs = codecs.getincrementaldecoder("utf-16-le")("replace")

    def read(self) -> tuple[str, int]:
        """The end of the text, and its offset."""
        units = "".join(self.pieces).encode("utf-16-le", "surrogatepass")
        self.pieces.clear()
        added = self._mask.feed(self._pairs.decode(units))
        self._text = (self._text + added)[-MAX_LIVE_CHARS:]
        self._length += len(added)
        return self._text, self._length - len(self._text)


class LiveReply:
    def __init__(self, secrets: Secrets, session_id: str, request: ModelRequested) -> None:
        self.blank = LiveFrame(
            session_id=session_id,
            agent_id=request.agent_id,
            task_id=request.task_id,
            role=request.role,
            step=request.step,
        )
        self.published: LiveFrame | None = None
        self._ticks_unchanged = 0
        self._tails: dict[Kind, _Tail] = {"thinking": _Tail(secrets), "text": _Tail(secrets)}

    def add(self, kind: Kind, text: str) -> None:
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
async def live_reply(log: Log, session_id: str, request: ModelRequested) -> AsyncIterator[LiveReply]:
    """A reply that is over before its first frame is due publishes nothing."""
    reply, subject = LiveReply(log.secrets, session_id, request), live_subject(session_id)

    async def publish() -> None:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if frame := reply.tick():
                await log.bus.announce(subject, frame)

    publishing = asyncio.create_task(publish())
    try:
        yield reply
    finally:
        publishing.cancel()
        if reply.published:
            await log.bus.announce(subject, reply.blank.model_copy(update={"ended": True}))
