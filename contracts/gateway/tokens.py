"""Named tokens in the API: what it takes, and what it answers with."""

import re
from datetime import datetime

from pydantic import field_validator

from wakeline.contracts.base import Message
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.history import SERVICES
from wakeline.contracts.tokens import Scope
from wakeline.contracts.worker import UNSIGNED

DASHBOARD = "dashboard"
_OWN_NAMES = (UNSIGNED, DASHBOARD, "wakeline", "gateway", "event_store", "worker", "person", "system", "eval", "tester")
_RESERVED = re.compile(rf"{'|'.join(_OWN_NAMES)}|(.*\.)?({'|'.join(SERVICES)})\d*(\..*)?", re.IGNORECASE)
"""What Wakeline itself writes in `by`, with the ids of agents. Its other names, such as `--yes`, fit no token's."""


class NewToken(Signed):
    name: str
    """A letter, and then up to 39 letters, digits or any of `._@-`."""
    scope: Scope

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9._@-]{0,39}", name):
            raise ValueError("it must be a letter, and then up to 39 letters, digits or any of . _ @ -")
        if _RESERVED.fullmatch(name):
            raise ValueError(f"Wakeline itself acts as {name}, so choose another")
        return name


class IssuedToken(Message):
    token: str
    """It is given only this once."""


class TokenView(Message):
    name: str
    scope: Scope
    created: datetime
    created_by: str
    revoked: datetime | None = None
    revoked_by: str | None = None


class TokenPage(Message):
    tokens: tuple[TokenView, ...]
    """Oldest first, with those that are revoked."""
