"""Memory's events, and the memories, bullets and patterns that are folded from them.

What people do outside any session is recorded under `SYSTEM_SESSION`.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt, SerializerFunctionWrapHandler, model_serializer

from wakeline.contracts.base import Event, Message, ObjectId, Token
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.tools.crew import MemoryType
from wakeline.contracts.tools.submissions import PlaybookSection

TaskOutcome = Literal["success", "failure", "partial"]


class ExecutionDetails(Message):
    """How a task went. Other keys are kept as they are given."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    tools_used: tuple[str, ...] = ()
    files_modified: tuple[str, ...] = ()
    duration_seconds: NonNegativeInt | float | None = Field(default=None, ge=0, lt=1e12)
    retry_count: NonNegativeInt = 0
    steps: tuple[str, ...] = ()
    """What was done, in order. Patterns are made of the steps that tasks have in common."""
    errors: tuple[str, ...] = ()
    """Why the work was sent back, or failed."""

    @model_serializer(mode="wrap")
    def _as_given(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}


class TaskRecord(Message):
    task_id: str
    """`SESSION.TASK`, or any id for a task that ran elsewhere."""
    description: str
    task_type: str
    agent_id: str
    outcome: TaskOutcome
    learnings: str = ""
    details: ExecutionDetails = Field(default_factory=ExecutionDetails)

    @property
    def title(self) -> str:
        return self.description.strip().partition("\n")[0][:200].strip()


class MemoryEvent(Event):
    STREAM = "memory"


class MemoryOpened(MemoryEvent, wire="MEMORY_OPENED"):
    """A session runs in this home, so what it learns from here on counts. An imported session has no such event."""

    session: Token
    project: str
    """The repository's identity."""
    root: str


class MemorySaved(MemoryEvent, wire="MEMORY_SAVED"):
    """An agent or a person wrote down a lesson."""

    memory_id: str
    project: str
    memory_type: MemoryType
    content: str
    tags: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    versions: dict[str, ObjectId] = Field(default_factory=dict)
    """The git blob of each of those files at the time."""
    task_id: str | None = None
    by: str
    merged_into: str | None = None
    """The earlier lesson that says the same. It gains a confirmation and, unless it is global, the tags and files."""
    rewords: bool = False
    """That lesson also takes these words, which are fuller."""


class Match(Message):
    memory_id: str
    similarity: float


class MemorySearched(MemoryEvent, wire="MEMORY_SEARCHED"):
    """An agent called find_memory."""

    agent_id: str
    task_id: str | None
    query: str
    matches: tuple[Match, ...]


class Shown(Message):
    memory_ids: tuple[str, ...] = ()
    bullet_ids: tuple[str, ...] = ()
    pattern_ids: tuple[str, ...] = ()


class MemoryPreloaded(MemoryEvent, wire="MEMORY_PRELOADED"):
    """What memory added to an agent's first message, which is in the same append."""

    agent_id: str
    task_id: str | None
    shown: Shown
    problem: str | None = None
    """Why the agent started without memory."""


class MemoriesChecked(MemoryEvent, wire="MEMORIES_CHECKED"):
    """Memories whose files have changed or vanished, and those whose files are as they were again."""

    tree: ObjectId
    stale: tuple[str, ...]
    fresh: tuple[str, ...]


class MemoryRevised(MemoryEvent, wire="MEMORY_REVISED"):
    """A person changed a memory. None leaves a field as it is."""

    memory_id: str
    by: str
    content: str | None = None
    tags: tuple[str, ...] | None = None
    is_global: bool | None = None
    retired: bool | None = None
    outcome: TaskOutcome | None = None


class TaskRemembered(MemoryEvent, wire="TASK_REMEMBERED"):
    """The executor's record of a task that was merged, failed, or ran elsewhere."""

    memory_id: str
    project: str
    task_id: str | None = None
    """The task's id in this session's plan."""
    record: TaskRecord
    by: str | None = None
    """Who sent it through the API, if anyone did."""
    shown: Shown = Field(default_factory=Shown)
    """What its coders were given. The outcome counts for or against each bullet and pattern."""
    lesson_ids: tuple[str, ...] = ()
    """The lessons that its coders saved."""
    versions: dict[str, ObjectId] = Field(default_factory=dict)
    """The git blobs of its files and of those lessons' files, in the merged work."""


class BulletChange(Message):
    action: Literal["add", "change", "remove"]
    bullet_id: str
    section: PlaybookSection
    text: str
    reason: str = ""


class PlaybookCurated(MemoryEvent, wire="PLAYBOOK_CURATED"):
    """What the reflector drew from a task, and the delta that the curator made of it."""

    memory_id: str
    project: str
    task_id: str | None = None
    insights: tuple[str, ...]
    related: tuple[str, ...]
    """The bullets that already bore on the task."""
    changes: tuple[BulletChange, ...]
    problem: str | None = None
    """Why the reflector gave nothing."""
    by: str | None = None
    """Who asked for it through the API, if anyone did."""


class BulletRevised(MemoryEvent, wire="BULLET_REVISED"):
    """A person changed a bullet of a playbook."""

    bullet_id: str
    by: str
    text: str | None = None
    section: PlaybookSection | None = None
    retired: bool | None = None


class Shared(Message):
    text: str
    count: int
    """How many of the samples have it."""


class PatternDraft(Message):
    pattern_type: str
    matching_tasks: int
    samples_used: int
    """The matching tasks that succeeded."""
    common_steps: tuple[Shared, ...]
    common_tools: tuple[Shared, ...]
    success_indicators: tuple[str, ...]
    confidence_score: float


class PatternExtracted(MemoryEvent, wire="PATTERN_EXTRACTED"):
    """A person made a pattern of what some tasks have in common."""

    pattern_id: str
    project: str | None
    """None when its samples come from several projects. No agent is then given it unasked."""
    name: str
    task_type_regex: str
    draft: PatternDraft
    by: str


class PatternRevised(MemoryEvent, wire="PATTERN_REVISED"):
    """A person changed a pattern. None leaves a field as it is."""

    pattern_id: str
    by: str
    name: str | None = None
    task_type_regex: str | None = None
    template_steps: tuple[str, ...] | None = None
    success_indicators: tuple[str, ...] | None = None
    retired: bool | None = None


class PatternRated(MemoryEvent, wire="PATTERN_RATED"):
    """A person said whether a pattern helped."""

    pattern_id: str
    helpful: bool
    task: str | None = None
    comments: str = ""
    by: str


class MemoryFailed(MemoryEvent, wire="MEMORY_FAILED"):
    """Memory gave up learning from a task. The session goes on."""

    memory_id: str
    task_id: str
    error: str
    reflector_id: str | None = None
    """The agent that could not be started, if that was the fault."""


class LearningEvent(Event):
    STREAM = "learning"


class LearningAwaited(LearningEvent, wire="LEARNING_AWAITED"):
    """Any branch is delivered, and the outcome is settled. Memory has `seconds` to finish before the session ends."""

    ending: SessionEnded
    seconds: float


class LearningEnded(LearningEvent, wire="LEARNING_ENDED"):
    """Memory has finished, or is no longer waited for."""

    cause: Literal["finished", "time", "absent", "interrupt"]


class Memory(Message):
    """A lesson or the record of a task."""

    memory_id: str
    project: str
    memory_type: Literal[MemoryType, "task"]
    content: str
    """For a task, what was learnt."""
    tags: tuple[str, ...]
    files: tuple[str, ...]
    versions: dict[str, str]
    task: TaskRecord | None = None
    session_id: str | None
    task_id: str | None
    by: str
    created_at: datetime
    updated_at: datetime
    confirmations: int = 0
    """How often it was saved again."""
    stale: bool = False
    is_global: bool = False
    retired: bool = False


class Bullet(Message):
    bullet_id: str
    project: str
    section: PlaybookSection
    text: str
    memory_id: str
    """The task that taught it."""
    passed: int = 0
    failed: int = 0
    """`passed` and `failed` count the tasks whose coders were given it."""
    retired: bool = False
    reason: str = ""
    """Why it was retired."""
    edited_by: str | None = None
    created_at: datetime
    updated_at: datetime


class Pattern(Message):
    pattern_id: str
    name: str
    pattern_type: str
    task_type_regex: str
    confidence_score: float
    usage_count: int
    last_used_at: datetime | None
    template_steps: tuple[str, ...]
    success_indicators: tuple[str, ...]
    created_at: datetime
