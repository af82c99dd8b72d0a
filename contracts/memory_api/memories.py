"""Listing, adding and editing memories and the playbook's bullets, and the reports on them."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from wakeline.contracts.base import Message
from wakeline.contracts.gateway.bodies import Signed
from wakeline.contracts.memory_api.errand import Errand, Line, Name, Scoped, Wording, errand_subject
from wakeline.contracts.remembered import Bullet, Memory
from wakeline.contracts.tools import MAX_LESSON_CHARS, MemoryType, PlaybookSection

Lesson = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_LESSON_CHARS)]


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


class ListMemories(Errand[MemoryPage]):
    SUBJECT, REPLY = errand_subject("memories"), MemoryPage
    body: MemoryQuery


class ReadMemory(Errand[Memory]):
    SUBJECT, REPLY = errand_subject("memory"), Memory
    memory_id: str


class AddLesson(Errand[Memory]):
    SUBJECT, REPLY = errand_subject("add"), Memory
    body: NewLesson


class EditMemory(Errand[Memory]):
    SUBJECT, REPLY = errand_subject("edit"), Memory
    body: MemoryEdit
    memory_id: str


class ReadPlaybook(Errand[Playbook]):
    SUBJECT, REPLY = errand_subject("playbook"), Playbook
    body: PlaybookQuery


class ExportPlaybook(Errand[Markdown]):
    SUBJECT, REPLY = errand_subject("export"), Markdown
    body: Scoped


class EditBullet(Errand[Bullet]):
    SUBJECT, REPLY = errand_subject("edit_bullet"), Bullet
    body: BulletEdit
    bullet_id: str


class ReadInsights(Errand[Insights]):
    SUBJECT, REPLY = errand_subject("insights"), Insights
    body: Scoped


class ListProjects(Errand[Projects]):
    SUBJECT, REPLY = errand_subject("projects"), Projects
