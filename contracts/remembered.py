"""What memory holds, as its events leave it: memories, the playbook's bullets, and patterns."""

from datetime import datetime
from typing import Literal

from wakeline.contracts.base import Message
from wakeline.contracts.memory import TaskRecord
from wakeline.contracts.tools import MemoryType, PlaybookSection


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
    """With `passed`, the tasks whose coders were given it."""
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
