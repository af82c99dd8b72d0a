"""Storing, finding and completing tasks, and what was learnt from them."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, RootModel

from wakeline.contracts.base import Message
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.memory import ExecutionDetails, TaskOutcome
from wakeline.contracts.memory_api.errand import Errand, Name, Scoped, Text, Wording, errand_subject
from wakeline.contracts.settings import Section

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


Outcome = Annotated[TaskOutcome, BeforeValidator(_outcome)]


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


class StoreTask(Errand[Stored]):
    SUBJECT, REPLY = errand_subject("store"), Stored
    body: NewTask


class SearchTasks(Errand[FoundTasks]):
    SUBJECT, REPLY = errand_subject("search"), FoundTasks
    body: TaskSearch


class Suggestion(Message):
    context: TaskContext
    text: str
    """The same, quoted for an agent. Empty when there is nothing to suggest."""


class SuggestContext(Errand[Suggestion]):
    SUBJECT, REPLY = errand_subject("context"), Suggestion
    body: ContextQuery
    task_id: str
    on_board: BoardTask | None


class CompleteTask(Errand[Learnt]):
    SUBJECT, REPLY = errand_subject("complete"), Learnt
    body: Completion
    on_board: BoardTask | None


class ListReflections(Errand[Reflections]):
    SUBJECT, REPLY = errand_subject("reflections"), Reflections
    body: ReflectionQuery
