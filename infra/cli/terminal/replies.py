"""What each agent's model is writing now, as the last few lines of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from wakeline.cli.terminal.screen import styled
from wakeline.contracts.gateway import AgentView
from wakeline.contracts.live import EXPIRY_SECONDS, LiveFrame
from wakeline.gateway.views.session import THINKING

LINES = 3
INDENT = "    "


class Replies:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._heard: dict[str, tuple[LiveFrame, float]] = {}

    def hear(self, frame: LiveFrame) -> None:
        if frame.text or frame.thinking:
            self._heard[frame.agent_id] = frame, self._clock()
        else:
            self._heard.pop(frame.agent_id, None)

    def of(self, agent: AgentView) -> LiveFrame | None:
        """Frames can be lost or late, so the log decides whether the agent still waits for its model."""
        frame, heard = self._heard.get(agent.agent_id, (None, 0))
        return frame if agent.activity == THINKING and self._clock() - heard < EXPIRY_SECONDS else None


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
