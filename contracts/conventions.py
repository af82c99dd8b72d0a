"""How a project writes its commits' messages."""

from typing import Literal

from wakeline.contracts.base import Message

Prefix = Literal["kind", "area:", "[area]", "emoji", "none"]
"""What opens a subject. `kind` is Conventional Commits."""


class Conventions(Message):
    prefix: Prefix = "kind"
    capital: bool = False
    """The words after the prefix start with a capital letter."""
    full_stop: bool = False
    max_length: int = 72
    scopes: tuple[str, ...] = ()
    """The project's scopes or areas, the most used first."""
    needs_scope: bool = False
    only_these_scopes: bool = False
    types: tuple[str, ...] = ()
    """The types that commitlint allows. Empty allows any."""
    sign_off: bool = False
