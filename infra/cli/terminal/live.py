"""A running session as the gateway sends it: its events, its state, and what its models are writing."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from wakeline.cli.terminal.screen import styled
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import AgentView, SessionView
from wakeline.contracts.live import EXPIRY_SECONDS, LiveFrame
from wakeline.contracts.session import SessionEnded, SessionSuspended
from wakeline.gateway.client import Client
from wakeline.gateway.views.wording import THINKING

LINES = 3
INDENT = "    "


async def follow(
    client: Client, session: SessionView, *, live: bool
) -> AsyncGenerator[Envelope | LiveFrame | SessionView]:
    """The session's next events, until it stops, and then its view.

    With `live`, also what its models are writing, and a new view after each burst of events. Such a view is given
    only after every event that it holds.
    """
    async with aclosing(client.feed(session_id=session.session_id, after=session.seq, live=live)) as feed:
        async for frame in feed:
            yield frame
            if isinstance(frame, LiveFrame):
                continue
            has_stopped = isinstance(frame.event, SessionSuspended | SessionEnded)
            if frame.seq > session.seq and (live or has_stopped):
                session = await client.session(session.session_id)
            if frame.seq == session.seq or has_stopped:
                yield session
            if has_stopped:
                return


class Replies:
    """The latest frame of each reply that is being written."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._frames: dict[str, tuple[LiveFrame, float]] = {}

    def add(self, frame: LiveFrame) -> None:
        if frame.text or frame.thinking:
            self._frames[frame.agent_id] = frame, self._clock()
        else:
            self._frames.pop(frame.agent_id, None)

    def of(self, agent: AgentView) -> LiveFrame | None:
        """Frames can be lost or late, so the log decides whether the agent still waits for its model."""
        frame, received = self._frames.get(agent.agent_id, (None, 0))
        return frame if agent.activity == THINKING and self._clock() - received < EXPIRY_SECONDS else None


@dataclass(frozen=True)
class LastLines:
    frame: LiveFrame

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        written = (self.frame.text or self.frame.thinking).split("\n")
        paragraphs = [line for line in written if line.strip()][-LINES:]
        text = styled("\n".join(paragraphs), "" if self.frame.text else "dim italic")
        for line in text.wrap(console, max(options.max_width - len(INDENT), 2))[-LINES:]:
            line.rstrip()
            yield Text.assemble(INDENT, line, no_wrap=True, overflow="crop")
