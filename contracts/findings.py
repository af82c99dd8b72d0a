"""What a planner read and ran, as a coder is given it. The log has the planner's text once, and points to it here."""

from collections.abc import Mapping
from typing import Literal

from pydantic import NonNegativeInt

from wakeline.contracts.agent import AgentEvent, ToolCompleted, ToolUse
from wakeline.contracts.base import Event, Message

CallPart = Literal["command", "output"]
CallTexts = Mapping[tuple[str, str, CallPart], str]
"""By the ids of an agent and its call."""


class Excerpt(Message):
    """The characters from `start` up to `end` of an earlier call's command or output."""

    agent_id: str
    call_id: str
    of: CallPart
    start: NonNegativeInt
    end: NonNegativeInt


class FindingsShared(AgentEvent, wire="agent.findings_shared"):
    """A message before a coder's task, with what the planner read and ran. It leaves at the first compaction."""

    parts: tuple[str | Excerpt, ...]
    """Joined, they are the message."""
    files: tuple[str, ...]
    """The files whose text it has."""
    commands: int
    """How many of the planner's commands it has."""

    def text(self, calls: CallTexts) -> str:
        return "".join(
            part if isinstance(part, str) else calls[part.agent_id, part.call_id, part.of][part.start : part.end]
            for part in self.parts
        )


def call_texts(event: Event) -> CallTexts:
    """What an excerpt can quote from this event."""
    match event:
        case ToolUse(task_id=None, input={"command": str(command)}):
            return {(event.agent_id, event.call_id, "command"): command}
        case ToolCompleted(task_id=None):
            return {(event.agent_id, event.call_id, "output"): event.output}
    return {}
