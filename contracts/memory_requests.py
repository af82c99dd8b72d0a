"""Requests to the memory service: from a session's other services, and from the gateway for the REST API."""

from typing import Any, Generic, Literal

from wakeline.contracts import memory_api as api
from wakeline.contracts.agent import ToolUse
from wakeline.contracts.base import Done, Message, Reply, Request, Token
from wakeline.contracts.memory import Bullet, Memory, Pattern, PatternDraft, Shown

HOST_WORKERS = {"none": "host", "local": "host-local"}
"""By embedder, the `worker` names to which a home's host answers. It uses no key, so it has no other embedder."""


class Preload(Message):
    text: str
    shown: Shown


class AskPreload(Request[Preload]):
    SUBJECT = "wakeline.memory.session.{session_id}.preload"

    session_id: Token
    about: str
    with_code_map: bool
    tokens: int
    seconds: float


class ToolResult(Message):
    output: str


class UseMemory(Request[ToolResult]):
    """Runs find_memory, save_memory or search_code. The agent's own service records the result."""

    SUBJECT = "wakeline.memory.session.{session_id}.tool"

    session_id: Token
    use: ToolUse
    workspace_id: str


class IsLearning(Request[Done]):
    """Is answered for as long as the memory service is running for the session."""

    SUBJECT = "wakeline.memory.session.{session_id}.learning"

    session_id: Token


class ApiRequest(Request[Reply], Generic[Reply]):
    """One call of the REST API. `kind` tells the calls apart, `body` is its input, and the rest is from its path."""

    SUBJECT = "wakeline.memory.api.{worker}"

    worker: Token
    request_id: str | None = None
    """The same for each repeat of a call, which is then recorded once."""


class SearchTasks(ApiRequest[api.FoundTasks]):
    """Find past tasks by meaning and by keyword."""

    kind: Literal["search"] = "search"
    body: api.TaskSearch


class ListMemories(ApiRequest[api.MemoryPage]):
    kind: Literal["memories"] = "memories"
    body: api.MemoryQuery


class StoreTask(ApiRequest[api.Stored]):
    """Record a task that ran elsewhere. A search sees it as soon as this returns."""

    kind: Literal["store"] = "store"
    body: api.NewTask


class SuggestContext(ApiRequest[api.Suggestion]):
    kind: Literal["context"] = "context"
    body: api.ContextQuery
    task_id: str
    on_board: api.BoardTask | None


class CompleteTask(ApiRequest[api.Learnt]):
    kind: Literal["complete"] = "complete"
    body: api.Completion
    on_board: api.BoardTask | None


class ListReflections(ApiRequest[api.Reflections]):
    """List what was learnt from the latest tasks."""

    kind: Literal["reflections"] = "reflections"
    body: api.ReflectionQuery


class ListPatterns(ApiRequest[api.Patterns]):
    """List patterns, by confidence and then by use."""

    kind: Literal["patterns"] = "patterns"
    body: api.PatternQuery


class PreviewPattern(ApiRequest[PatternDraft]):
    """Show what an extraction would give, and record nothing."""

    kind: Literal["preview"] = "preview"
    body: api.Sampling


class ExtractPattern(ApiRequest[api.Extracted]):
    """Make a pattern of the successful tasks that match a regular expression."""

    kind: Literal["extract"] = "extract"
    body: api.Extraction


class RatePattern(ApiRequest[api.FeedbackRecorded]):
    """Say whether a pattern helped."""

    kind: Literal["rate"] = "rate"
    body: api.Feedback
    pattern_id: str


class EditPattern(ApiRequest[Pattern]):
    """Edit or retire a pattern."""

    kind: Literal["edit_pattern"] = "edit_pattern"
    body: api.PatternEdit
    pattern_id: str


class GetMemory(ApiRequest[Memory]):
    """Show a memory, with its provenance."""

    kind: Literal["memory"] = "memory"
    memory_id: str


class AddLesson(ApiRequest[Memory]):
    """Save a lesson. One that is already known is confirmed."""

    kind: Literal["add"] = "add"
    body: api.NewLesson


class EditMemory(ApiRequest[Memory]):
    """Edit a memory, retire it, or mark it global."""

    kind: Literal["edit"] = "edit"
    body: api.MemoryEdit
    memory_id: str


class GetPlaybook(ApiRequest[api.Playbook]):
    """List the playbook's bullets, with their counts."""

    kind: Literal["playbook"] = "playbook"
    body: api.PlaybookQuery


class ExportPlaybook(ApiRequest[api.Markdown]):
    """Give the playbook as Markdown."""

    kind: Literal["export"] = "export"
    body: api.Scoped


class EditBullet(ApiRequest[Bullet]):
    """Edit or retire a bullet of the playbook."""

    kind: Literal["edit_bullet"] = "edit_bullet"
    body: api.BulletEdit
    bullet_id: str


class GetInsights(ApiRequest[api.Insights]):
    """Count what is remembered, and give the latest insights and pitfalls."""

    kind: Literal["insights"] = "insights"
    body: api.Scoped


class ListProjects(ApiRequest[api.Projects]):
    """List the projects that memory knows."""

    kind: Literal["projects"] = "projects"


API_REQUESTS: tuple[type[ApiRequest[Any]], ...] = (
    *(SearchTasks, ListMemories, StoreTask, SuggestContext, CompleteTask, ListReflections, ListPatterns),
    *(PreviewPattern, ExtractPattern, RatePattern, EditPattern, GetMemory, AddLesson),
    *(EditMemory, GetPlaybook, ExportPlaybook, EditBullet, GetInsights, ListProjects),
)
