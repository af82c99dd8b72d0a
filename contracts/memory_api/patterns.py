"""Making, listing, rating and editing patterns."""

from typing import Annotated, Literal

from pydantic import Field, RootModel, StringConstraints

from wakeline.contracts.base import Message
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.memory import PatternDraft
from wakeline.contracts.memory_api.errand import Errand, Line, Name, Scoped, errand_subject
from wakeline.contracts.remembered import Pattern
from wakeline.contracts.tools import MAX_LESSON_CHARS

Regex = Annotated[str, StringConstraints(min_length=1, max_length=500)]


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


class ListPatterns(Errand[Patterns]):
    SUBJECT, REPLY = errand_subject("patterns"), Patterns
    body: PatternQuery


class PreviewPattern(Errand[PatternDraft]):
    SUBJECT, REPLY = errand_subject("preview"), PatternDraft
    body: Sampling


class ExtractPattern(Errand[Extracted]):
    SUBJECT, REPLY = errand_subject("extract"), Extracted
    body: Extraction


class RatePattern(Errand[FeedbackRecorded]):
    SUBJECT, REPLY = errand_subject("rate"), FeedbackRecorded
    body: Feedback
    pattern_id: str


class EditPattern(Errand[Pattern]):
    SUBJECT, REPLY = errand_subject("edit_pattern"), Pattern
    body: PatternEdit
    pattern_id: str
