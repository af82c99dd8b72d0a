"""The REST API under /memory, and the requests that carry each call from the gateway to a librarian."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal

from pydantic import AfterValidator, BeforeValidator, Field, RootModel, StringConstraints

from wakeline.contracts.base import Message, Reply, Request, Token
from wakeline.contracts.gateway import Signed
from wakeline.contracts.memory import Bullet, ExecutionDetails, Memory, Pattern, PatternDraft, TaskOutcome
from wakeline.contracts.settings import Section
from wakeline.contracts.tools import MAX_BULLET_CHARS, MAX_LESSON_CHARS, MemoryType, PlaybookSection

DEFAULT_PROJECT = "default"
SHARED_LIBRARIAN = "shared"
"""Answers a gateway that has no worker of its own."""
MAX_TEXT_CHARS = 200_000
MAX_DEPTH = 20


def _outcome(word: Any) -> Any:
    return {"failed": "failure", "completed": "success"}.get(word, word) if isinstance(word, str) else word


def _depth(value: Any) -> int:
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def _shallow(details: ExecutionDetails) -> ExecutionDetails:
    if _depth(details.model_extra) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return details


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_BULLET_CHARS)]
Lesson = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_LESSON_CHARS)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARS)]
Wording = Annotated[Text, AfterValidator(_not_blank)]
Regex = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Outcome = Annotated[TaskOutcome, BeforeValidator(_outcome)]
Project = Annotated[str, StringConstraints(min_length=1, max_length=4096)]


class Scoped(Section):
    project: Project | None = None
    """A repository's identity, the path of a checkout in which a session has run, or any other name.

    Left out, reading covers every project, and writing goes to the project `default`.
    """


class NewTask(Scoped):
    task_id: Name
    task_description: Wording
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
    query: Wording
    top_k: int = Field(default=5, ge=1, le=100)
    min_similarity: float = Field(default=0, ge=0, le=1)
    filters: Filters | None = None


class FoundTask(Message):
    task_id: str
    description: str
    similarity_score: float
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
    pass


class SimilarTask(Message):
    task_id: str
    description: str
    similarity_score: float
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


class MemoryQuery(Scoped):
    query: Wording | None = None
    """With it the best match comes first, and without it the newest."""
    memory_type: Literal[MemoryType, "task"] | None = None
    stale: bool | None = None
    retired: bool = False
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=50, ge=1, le=200)


class Listed(Memory):
    similarity_score: float | None = None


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


class BoardTask(Message):
    """A task that the gateway knows from a session's board."""

    project: str
    description: str
    is_settled: bool


class Errand(Request[Reply], Generic[Reply]):
    """A `body` is that of the REST call, and any other field is from its path."""

    librarian: Token

    @property
    def subject(self) -> str:
        return self.SUBJECT.format(librarian=self.librarian)


def _subject(name: str) -> str:
    return f"wakeline.memory.library.{{librarian}}.{name}"


class StoreTask(Errand[Stored]):
    SUBJECT, REPLY = _subject("store"), Stored
    body: NewTask


class SearchTasks(Errand[FoundTasks]):
    SUBJECT, REPLY = _subject("search"), FoundTasks
    body: TaskSearch


class Suggestion(Message):
    context: TaskContext
    text: str
    """The same, quoted for an agent. Empty when there is nothing to suggest."""


class SuggestContext(Errand[Suggestion]):
    SUBJECT, REPLY = _subject("context"), Suggestion
    body: ContextQuery
    task_id: str
    on_board: BoardTask | None


class CompleteTask(Errand[Learnt]):
    SUBJECT, REPLY = _subject("complete"), Learnt
    body: Completion
    on_board: BoardTask | None


class ListPatterns(Errand[Patterns]):
    SUBJECT, REPLY = _subject("patterns"), Patterns
    body: PatternQuery


class PreviewPattern(Errand[PatternDraft]):
    SUBJECT, REPLY = _subject("preview"), PatternDraft
    body: Sampling


class ExtractPattern(Errand[Extracted]):
    SUBJECT, REPLY = _subject("extract"), Extracted
    body: Extraction


class RatePattern(Errand[FeedbackRecorded]):
    SUBJECT, REPLY = _subject("rate"), FeedbackRecorded
    body: Feedback
    pattern_id: str


class EditPattern(Errand[Pattern]):
    SUBJECT, REPLY = _subject("edit_pattern"), Pattern
    body: PatternEdit
    pattern_id: str


class ListMemories(Errand[MemoryPage]):
    SUBJECT, REPLY = _subject("memories"), MemoryPage
    body: MemoryQuery


class ReadMemory(Errand[Memory]):
    SUBJECT, REPLY = _subject("memory"), Memory
    memory_id: str


class AddLesson(Errand[Memory]):
    SUBJECT, REPLY = _subject("add"), Memory
    body: NewLesson


class EditMemory(Errand[Memory]):
    SUBJECT, REPLY = _subject("edit"), Memory
    body: MemoryEdit
    memory_id: str


class ReadPlaybook(Errand[Playbook]):
    SUBJECT, REPLY = _subject("playbook"), Playbook
    body: PlaybookQuery


class ExportPlaybook(Errand[Markdown]):
    SUBJECT, REPLY = _subject("export"), Markdown
    body: Scoped


class EditBullet(Errand[Bullet]):
    SUBJECT, REPLY = _subject("edit_bullet"), Bullet
    body: BulletEdit
    bullet_id: str


class ReadInsights(Errand[Insights]):
    SUBJECT, REPLY = _subject("insights"), Insights
    body: Scoped


class ListReflections(Errand[Reflections]):
    SUBJECT, REPLY = _subject("reflections"), Reflections
    body: ReflectionQuery


class ListProjects(Errand[Projects]):
    SUBJECT, REPLY = _subject("projects"), Projects
