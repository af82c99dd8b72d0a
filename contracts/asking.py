"""The REST bodies for free text, and for asking more of a session that has ended."""

from pydantic import Field

from wakeline.contracts.base import Message, Token
from wakeline.contracts.gateway import Person, SessionView, Signed, Words
from wakeline.contracts.session import Intent
from wakeline.contracts.worker import FollowUp, StartOptions


class NewFollowUp(FollowUp):
    worker: Token | None = None


class NewProfile(Signed):
    profile: str = Field(min_length=1, max_length=100)


class Ask(StartOptions):
    text: Words = Field(min_length=1)
    repo: str | None = Field(default=None, pattern=r"^/[^\x00]*$", max_length=4096)
    """An absolute path. Only a plain request for the status, or to resume, can do without."""
    intent: Intent | None = None
    """With this, the text is not routed."""
    by: Person = "api"
    worker: Token | None = None


class Asked(Message):
    intent: Intent | None
    """None when the text could not be routed."""
    reply: str
    """Plain text for the person: the status, what was started, or why nothing was."""
    session: SessionView | None = None
    """What now runs, as it was when it began. Research ends with its answer in `ending.answer`."""
