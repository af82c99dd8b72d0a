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
    kind: Literal["search"] = "search"
    body: api.TaskSearch


class ListMemories(ApiRequest[api.MemoryPage]):
    kind: Literal["memories"] = "memories"
    body: api.MemoryQuery


class StoreTask(ApiRequest[api.Stored]):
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
    kind: Literal["reflections"] = "reflections"
    body: api.ReflectionQuery


class ListPatterns(ApiRequest[api.Patterns]):
    kind: Literal["patterns"] = "patterns"
    body: api.PatternQuery


class PreviewPattern(ApiRequest[PatternDraft]):
    kind: Literal["preview"] = "preview"
    body: api.Sampling


class ExtractPattern(ApiRequest[api.Extracted]):
    kind: Literal["extract"] = "extract"
    body: api.Extraction


class RatePattern(ApiRequest[api.FeedbackRecorded]):
    kind: Literal["rate"] = "rate"
    body: api.Feedback
    pattern_id: str


class EditPattern(ApiRequest[Pattern]):
    kind: Literal["edit_pattern"] = "edit_pattern"
    body: api.PatternEdit
    pattern_id: str


class ReadMemory(ApiRequest[Memory]):
    kind: Literal["memory"] = "memory"
    memory_id: str


class AddLesson(ApiRequest[Memory]):
    kind: Literal["add"] = "add"
    body: api.NewLesson


class EditMemory(ApiRequest[Memory]):
    kind: Literal["edit"] = "edit"
    body: api.MemoryEdit
    memory_id: str


class ReadPlaybook(ApiRequest[api.Playbook]):
    kind: Literal["playbook"] = "playbook"
    body: api.PlaybookQuery


class ExportPlaybook(ApiRequest[api.Markdown]):
    kind: Literal["export"] = "export"
    body: api.Scoped


class EditBullet(ApiRequest[Bullet]):
    kind: Literal["edit_bullet"] = "edit_bullet"
    body: api.BulletEdit
    bullet_id: str


class ReadInsights(ApiRequest[api.Insights]):
    kind: Literal["insights"] = "insights"
    body: api.Scoped


class ListProjects(ApiRequest[api.Projects]):
    kind: Literal["projects"] = "projects"


API_REQUESTS: tuple[type[ApiRequest[Any]], ...] = (
    *(SearchTasks, ListMemories, StoreTask, SuggestContext, CompleteTask, ListReflections, ListPatterns),
    *(PreviewPattern, ExtractPattern, RatePattern, EditPattern, ReadMemory, AddLesson),
    *(EditMemory, ReadPlaybook, ExportPlaybook, EditBullet, ReadInsights, ListProjects),
)
