"""The REST bodies for free text, and for asking more of a session that has ended."""

import re

from pydantic import Field

from wakeline.contracts.base import Message, Token
from wakeline.contracts.gateway import FolderOrAddress, SessionView, Signed, Words
from wakeline.contracts.session import Intent
from wakeline.contracts.worker import FollowUp, StartOptions


class NewFollowUp(FollowUp):
    worker: Token | None = None


class NewProfile(Signed):
    profile: str = Field(min_length=1, max_length=100)


class Ask(StartOptions):
    text: Words = Field(min_length=1)
    repo: FolderOrAddress | None = None
    """An absolute path or an https address. Only a plain request for the status, or to resume, can do without."""
    intent: Intent | None = None
    """With this, the text is not routed."""
    worker: Token | None = None


class Asked(Message):
    intent: Intent | None
    """None when the text could not be routed."""
    reply: str
    """Plain text for the person: the status, what was started, or why nothing was."""
    session: SessionView | None = None
    """What now runs, as it was when it began. Research ends with its answer in `ending.answer`."""


_ID = r"(?=[a-z]*\d)[0-9a-hjkmnp-tv-z]"
_LATEST = r"(?:the |my )?(?:last |latest |current )?(?:session|run|task)s?"
_WHICH = rf"(?: (?:of |for )?(?:it|{_LATEST}|(?:session )?{_ID}{{4,11}}))?"
_PLAIN: dict[Intent, str] = {
    "status": (
        rf"(?:(?:what's|what is|show|show me) the )?(?:current )?(?:status|progress){_WHICH}"
        r"|(?:what's|what is) (?:running|going on|happening)|(?:how's|how is) it going|is it done(?: yet)?"
    ),
    "resume": rf"(?:resume|continue|carry on){_WHICH}",
}


def plain_intent(text: str) -> Intent | None:
    words = " ".join(text.lower().replace("\u2019", "'").split()).rstrip("?!. ").removeprefix("please ")
    return next((intent for intent, pattern in _PLAIN.items() if re.fullmatch(pattern, words)), None)


def named_session(text: str) -> str:
    """The id, or the start of one, that the text holds. Empty if it holds none."""
    found = re.search(rf"\b{_ID}{{4,11}}\b", text.lower())
    return found[0] if found else ""
