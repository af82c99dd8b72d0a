"""Signs of life. They are published on the bus, and never stored."""

from wakeline.contracts.base import Message, Token


def heartbeat_subject(session_id: str = "*") -> str:
    return f"wakeline.heartbeat.{session_id}"


class Heartbeat(Message):
    session_id: Token
    service: str
    interval_seconds: float
    agents: tuple[str, ...] = ()
    """The agents that the service vouches for: each is at work, or waiting for something that is not overdue."""
