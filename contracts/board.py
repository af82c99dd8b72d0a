"""People's edits, links and comments, and the discoveries and overlaps between tasks that the conductor records.

A person's edit or new dependency is stored together with the `TASK_AMENDED` that it causes.
"""

from typing import Literal

from wakeline.contracts.base import Event, Message, TaskEvent
from wakeline.contracts.planner import TaskSpec

BOARD_STREAM = "board"
LinkKind = Literal["depends_on", "related"]
DiscoveryType = Literal[
    "bug",
    "optimization",
    "missing_requirement",
    "security_issue",
    "performance_issue",
    "technical_debt",
    "integration_issue",
]
Disposition = Literal["started", "proposed", "joined"]
Relation = Literal["duplicate", "collision", "shared_files"]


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


class DiscoveryMade(TaskEvent, wire="DISCOVERY_MADE"):
    """A coder found work that is not its task's. `task_id` is the coder's own task."""

    discovery_id: str
    agent_id: str
    call_id: str
    type: DiscoveryType
    title: str
    description: str
    disposition: Disposition
    same_as: str | None = None
    """For `joined`: the discovery or the task that already covers it."""
    note: str = ""
    """For `proposed`: why it was not started."""


class DiscoveryAccepted(Event, wire="DISCOVERY_ACCEPTED"):
    """A person wants a proposed discovery to become a task."""

    discovery_id: str
    by: str


class TaskAmended(TaskEvent, wire="TASK_AMENDED"):
    """A task's wording, priority or dependencies have changed."""

    spec: TaskSpec
    reason: str


class TaskOrdered(TaskEvent, wire="TASK_ORDERED"):
    """A submitted task collides with others. It waits for them, so that no review is bought for a conflict."""

    after: tuple[str, ...]
    paths: tuple[str, ...]


class Overlap(Message):
    relation: Relation
    tasks: tuple[str, str]
    paths: tuple[str, ...] = ()
    """The first 10."""


class CoherenceMeasured(Event, wire="COHERENCE_MEASURED"):
    """How well the tasks in progress keep out of each other's way. It is said again whenever it changes."""

    STREAM = "coherence"

    score: int
    """From 0 to 100."""
    overlaps: tuple[Overlap, ...]
    """The 50 gravest."""
