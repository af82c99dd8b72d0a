"""A model's reply while it is being written. Its frames are published on the bus, and never stored."""

from typing import Literal

from wakeline.contracts.base import Message, Token
from wakeline.contracts.models import Role

MAX_LIVE_CHARS = 2000
FRAME_SECONDS = 0.25
"""The least time before a reply's first frame, and between two with text."""
REPEAT_SECONDS = 2
"""A reply that has not grown is sent again after this long, for viewers that have just come."""
EXPIRY_SECONDS = 10
"""A viewer drops a reply of which it has heard nothing for this long, as its worker is gone."""


def live_subject(session_id: str = "*") -> str:
    return f"wakeline.live.{session_id}"


class LiveFrame(Message):
    """The end of what a model has written of a reply so far. It replaces the agent's frame before it."""

    type: Literal["live"] = "live"
    session_id: Token
    agent_id: str
    task_id: str | None
    role: Role
    step: int
    """That of the `agent.model_requested` that it answers."""
    thinking: str = ""
    """The last 2,000 characters of the reasoning."""
    thinking_offset: int = 0
    """How many characters of the reasoning came before those."""
    text: str = ""
    """The last 2,000 characters of the words."""
    text_offset: int = 0
    """How many characters of the words came before those."""
    ended: bool = False
    """The call is over, and this frame has no text. Stored events say what came of the call."""
