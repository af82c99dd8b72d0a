"""The inputs and replies of the REST API under /memory."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, RootModel, StringConstraints

from wakeline.contracts.base import Message, Token
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.memory import Bullet, ExecutionDetails, Memory, Pattern, TaskOutcome
from wakeline.contracts.settings import Section
from wakeline.contracts.tools.crew import MAX_LESSON_CHARS, MemoryType
from wakeline.contracts.tools.submissions import MAX_BULLET_CHARS, PlaybookSection

DEFAULT_PROJECT = "default"
MAX_TEXT_CHARS = 200_000
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_BULLET_CHARS)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARS)]
Project = Annotated[str, StringConstraints(min_length=1, max_length=4096)]
MAX_DEPTH = 20
Regex = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Lesson = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_LESSON_CHARS)]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


NonBlank = Annotated[Text, AfterValidator(_not_blank)]
MatchScore = Annotated[float, Field(description="From 0 to 1. Results are in its order, the highest first.")]


class Scoped(Section):
    project: Project | None = None
    """A repository's identity, the path of a checkout in which a session has run, or any other name.

    Left out, reading covers every project, and writing goes to the project `default`.
    """


def _outcome(word: Any) -> Any:
    return {"failed": "failure", "completed": "success"}.get(word, word) if isinstance(word, str) else word


def _depth(value: Any) -> int:
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def _shallow(details: ExecutionDetails) -> ExecutionDetails:
    if _depth(details.model_extra) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return details


Outcome = Annotated[TaskOutcome, BeforeValidator(_outcome)]


class NewTask(Scoped, Signed):
    task_id: Name
    task_description: NonBlank
    agent_id: Name | None = None
    outcome: Outcome = "success"
    execution_details: Annotated[ExecutionDetails, AfterValidator(_shallow)] | None = None
    learnings: Text | None = None


class Stored(Message):
    memory_id: str
    status: Literal["stored"] = "stored"


class Filters(Section):
    outcome: Outcome | None = None
    task_type: Name | None = None
    agent_id: Name | None = None


class TaskSearch(Scoped):
    query: NonBlank
    top_k: int = Field(default=5, ge=1, le=100)
    min_similarity: float = Field(default=0, ge=0, le=1)
    filters: Filters | None = None


class FoundTask(Message):
    task_id: str
    description: str
    similarity_score: float
    match_score: MatchScore
    outcome: TaskOutcome
    agent_id: str
    completed_at: datetime
    learnings: str
    execution_details: dict[str, Any]


class FoundTasks(RootModel[tuple[FoundTask, ...]], Message):
    """The best match first."""


class ContextQuery(Scoped):
    top_k: int = Field(default=3, ge=1, le=10)


class ContextToApply(ContextQuery, Signed):
    memory_id: str | None = None
    """Send this one memory, and not the suggested context."""


class SimilarTask(Message):
    task_id: str
    description: str
    similarity_score: float
    match_score: MatchScore
    key_learnings: str
    avg_duration_seconds: float | None


class RecommendedPattern(Message):
    pattern_id: str
    name: str
    confidence: float


class TaskContext(Message):
    task_id: str
    task_description: str
    similar_tasks: tuple[SimilarTask, ...]
    recommended_patterns: tuple[RecommendedPattern, ...]
    known_pitfalls: tuple[str, ...]


class TaskResult(Message):
    success: bool
    output: Text | None = None


class Completion(Scoped, Signed):
    task_id: Name
    result: TaskResult
    feedback: Text | None = None


class PlaybookEntry(Message):
    entry_id: str
    title: str


class PlaybookDelta(Message):
    additions: int
    modifications: int
    deletions: int


class Learnt(Message):
    memory_id: str
    tags: tuple[str, ...]
    insights: tuple[str, ...]
    errors: tuple[str, ...]
    """What went wrong in the task."""
    related_playbook_entries: tuple[PlaybookEntry, ...]
    playbook_delta: PlaybookDelta
    updated_bullets: tuple[str, ...]


class Reflection(Learnt):
    seq: int
    time: datetime
    project: str
    task_id: str
    title: str
    task_type: str
    outcome: TaskOutcome
    agent_id: str
    problem: str | None
    """Why the reflector gave nothing."""


class ReflectionQuery(Scoped):
    after: int = Field(default=0, ge=0)
    """A `seq`."""
    limit: int = Field(default=20, ge=1, le=100)


class Reflections(Message):
    reflections: tuple[Reflection, ...]
    """The newest first."""


class BoardTask(Message):
    """A task that the gateway knows from a session's board."""

    project: str
    description: str
    is_settled: bool


class Suggestion(Message):
    context: TaskContext
    text: str
    """The same, quoted for an agent. Empty when there is nothing to suggest."""


class PatternQuery(Scoped):
    task_type: Name | None = None
    """Only patterns whose regular expression is this, or matches it."""
    pattern_type: Name | None = None
    retired: bool = False
    limit: int = Field(default=10, ge=1, le=50)


class Patterns(RootModel[tuple[Pattern, ...]], Message):
    """By confidence, then by use."""


class Sampling(Scoped):
    task_type_regex: Regex
    """Looked for, in any case, in each task's type and in the start of its description."""
    min_samples: int = Field(default=3, ge=1, le=100_000)


class Extraction(Sampling, Signed):
    pattern_name: Name | None = None


class Extracted(Message):
    pattern_id: str
    name: str
    samples_used: int
    confidence_score: float
    status: Literal["extracted"] = "extracted"


class Feedback(Scoped, Signed):
    helpful: bool
    task_id: Name | None = None
    comments: Annotated[str, StringConstraints(max_length=MAX_LESSON_CHARS)] | None = None


class FeedbackRecorded(Message):
    pattern_id: str
    feedback_recorded: bool = True
    new_confidence_score: float


class PatternEdit(Signed):
    name: Name | None = None
    task_type_regex: Regex | None = None
    template_steps: tuple[Line, ...] | None = Field(default=None, max_length=20)
    success_indicators: tuple[Line, ...] | None = Field(default=None, max_length=20)
    retired: bool | None = None


class MemoryQuery(Scoped):
    query: NonBlank | None = None
    """With it the best match comes first, and without it the newest. A retired memory must hold each of its words."""
    memory_type: Literal[MemoryType, "task"] | None = None
    outcome: TaskOutcome | None = None
    task_type: Name | None = None
    agent_id: Name | None = None
    """With `task_type`, any part of the name. A memory must pass every filter."""
    stale: bool | None = None
    retired: bool = False
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=50, ge=1, le=200)
    worker: Token | None = None
    """The worker that searches, with its own embedder and keys. Default: the gateway's."""


class Listed(Memory):
    similarity_score: float | None = None
    match_score: MatchScore | None = None


class MemoryPage(Message):
    memories: tuple[Listed, ...]
    next_offset: int | None


class NewLesson(Scoped, Signed):
    content: Lesson
    memory_type: MemoryType = "learning"
    tags: tuple[Name, ...] = Field(default=(), max_length=20)


class MemoryEdit(Signed):
    content: Lesson | None = None
    tags: tuple[Name, ...] | None = Field(default=None, max_length=20)
    is_global: bool | None = None
    retired: bool | None = None


class PlaybookQuery(Scoped):
    retired: bool = False


class Playbook(Message):
    bullets: tuple[Bullet, ...]


class Markdown(Message):
    markdown: str


class BulletEdit(Signed):
    text: Line | None = None
    section: PlaybookSection | None = None
    retired: bool | None = None


class ProjectSummary(Message):
    project: str
    root: str | None
    """Where its latest session ran."""
    memories: int


class Projects(Message):
    projects: tuple[ProjectSummary, ...]


class Insights(Message):
    memories: dict[str, int]
    """By type. Retired ones are left out."""
    stale: int
    outcomes: dict[str, int]
    task_types: dict[str, int]
    tags: dict[str, int]
    """The 20 most common."""
    bullets: int
    patterns: int
    insights: tuple[str, ...]
    """The reflector's latest."""
    pitfalls: tuple[str, ...]
