"""People's edits, links and comments on a session's tasks.

A person's edit or new dependency is stored together with the `TASK_AMENDED` that it causes.
"""

from typing import Literal

from wakeline.contracts.base import TaskEvent

BOARD_STREAM = "board"
LinkKind = Literal["depends_on", "related"]


class BoardEvent(TaskEvent):
    STREAM = BOARD_STREAM

    by: str


class TaskEdited(BoardEvent, wire="BOARD_TASK_EDITED"):
    """A person changed these fields of a task."""

    changed: tuple[str, ...]


class TaskLinked(BoardEvent, wire="BOARD_TASK_LINKED"):
    """A task is to wait for another, or the two are marked as related, which changes no order."""

    kind: LinkKind
    other_id: str


class TaskUnlinked(BoardEvent, wire="BOARD_TASK_UNLINKED"):
    """A person took a link away."""

    kind: LinkKind
    other_id: str


class TaskPromoted(BoardEvent, wire="BOARD_TASK_PROMOTED"):
    """A pending task is to start before any other, whatever their priorities."""


class TaskCommented(BoardEvent, wire="BOARD_TASK_COMMENTED"):
    """A note for other people. No agent reads it."""

    text: str
