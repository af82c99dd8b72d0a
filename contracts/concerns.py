"""What agents know to be missing or doubtful in the work, and how they may state it."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BeforeValidator
from pydantic_core import from_json

from wakeline.contracts.base import Message

CodersOutcome = Literal["done", "impossible", "test_contradicts_goal"]
Raiser = Literal["coder", "reviewer", "planner"]
ConcernKind = Literal["doubt", "left_undone", "stop"]

_NOTHING = ("", "-", "none", "nothing", "n/a", "null", "no concerns", "nothing left undone")


class Concern(Message):
    """Something that an agent knows to be missing or doubtful. By itself it changes no outcome."""

    id: str
    """Such as C1. It is unique in the session."""
    task_id: str
    raised_by: Raiser
    kind: ConcernKind
    """`doubt` is a reviewer's or the planner's. `stop` is a coder's reason for saying that its task cannot be done."""
    text: str
    closed: str | None = None
    """Why it no longer stands. None while it does."""

    @property
    def heading(self) -> str:
        what = {"doubt": f"the {self.raised_by}'s doubt", "left_undone": "left undone", "stop": "the coder stopped"}
        return f"{self.task_id}, {what[self.kind]}"

    @property
    def line(self) -> str:
        """On one line, so that its text cannot pass for another concern."""
        return f"{self.heading}: {' '.join(self.text.split())}"


class ApprovingComment(Message):
    """What a review that approved a task said in its free comments."""

    by: Raiser
    text: str


def _as_items(given: object) -> object:
    """A lone string is one item, and a word such as "None" is no item."""
    items = _list_in(given) if isinstance(given, str) else given
    if not isinstance(items, list):
        return given
    return tuple(each for each in items if not (isinstance(each, str) and each.strip(" .\n").lower() in _NOTHING))


def _list_in(text: str) -> list[str]:
    """Some models write a list as JSON within a string."""
    with suppress(ValueError):
        if isinstance(read := from_json(text), list) and all(isinstance(each, str) for each in read):
            return read
    return [text]


Items = Annotated[tuple[str, ...], BeforeValidator(_as_items)]
"""A tool's list of short texts."""
