"""Named tokens for the gateway. Their events lie under `SYSTEM_SESSION`, to which no import can write."""

import re
from typing import Literal, get_args

from wakeline.contracts.base import Event, Message, Refused

Scope = Literal["read", "steer", "admin"]
"""Each allows all that the ones before it do."""
PREFIX = "wlt_"
RANDOM_CHARS = 43


def is_named_token(text: str) -> bool:
    return bool(re.fullmatch(rf"{PREFIX}[A-Za-z0-9]{{{RANDOM_CHARS}}}", text))


class TokenEvent(Event):
    STREAM = "tokens"

    name: str
    by: str


class TokenCreated(TokenEvent, wire="TOKEN_CREATED"):
    """A named token was made. The log has only a hash of it."""

    scope: Scope
    hash: str


class TokenRevoked(TokenEvent, wire="TOKEN_REVOKED"):
    """A named token no longer works. Its name stays taken."""


class Caller(Message):
    name: str | None
    """None for the gateway's own token, `WAKELINE_TOKEN`."""
    scope: Scope

    def may(self, scope: Scope) -> bool:
        return get_args(Scope).index(self.scope) >= get_args(Scope).index(scope)

    def require(self, scope: Scope, what: str = "this") -> None:
        if not self.may(scope):
            raise Refused("forbidden", f"{what} needs the {scope} scope, and the token {self.name} has {self.scope}")


OPERATOR = Caller(name=None, scope="admin")
"""Whoever has the gateway's own token."""
