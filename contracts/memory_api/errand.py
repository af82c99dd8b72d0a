"""What every call shares: its project, its kinds of text, and the request that carries it to a librarian."""

from typing import Annotated, Generic

from pydantic import AfterValidator, StringConstraints

from wakeline.contracts.base import Reply, Request, Token
from wakeline.contracts.settings import Section
from wakeline.contracts.tools import MAX_BULLET_CHARS

DEFAULT_PROJECT = "default"
SHARED_LIBRARIAN = "shared"
"""Answers a gateway that has no worker of its own."""
MAX_TEXT_CHARS = 200_000


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_BULLET_CHARS)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARS)]
Wording = Annotated[Text, AfterValidator(_not_blank)]
Project = Annotated[str, StringConstraints(min_length=1, max_length=4096)]


class Scoped(Section):
    project: Project | None = None
    """A repository's identity, the path of a checkout in which a session has run, or any other name.

    Left out, reading covers every project, and writing goes to the project `default`.
    """


class Errand(Request[Reply], Generic[Reply]):
    """A `body` is that of the REST call, and any other field is from its path."""

    librarian: Token
    request_id: str | None = None
    """The same for each repeat of a call, which is then recorded once."""

    @property
    def subject(self) -> str:
        return self.SUBJECT.format(librarian=self.librarian)


def errand_subject(name: str) -> str:
    return f"wakeline.memory.library.{{librarian}}.{name}"
