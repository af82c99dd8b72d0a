"""What the conductor says about tasks that bear on each other: discoveries, duplicates, collisions and coherence."""

from typing import Literal

from wakeline.contracts.base import Event, Message, TaskEvent
from wakeline.contracts.planner import TaskSpec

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
