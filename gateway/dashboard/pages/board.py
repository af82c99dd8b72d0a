"""A session's tasks as columns, a list or a graph, with a drawer for one task and a dialog for one move."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field
from starlette.responses import Response

from wakeline.contracts.base import Refused, Token
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.conductor import Phase
from wakeline.contracts.gateway import HistoryQuery, SessionView, TaskView
from wakeline.contracts.memory_api import ContextQuery
from wakeline.contracts.model import board as moves
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import Priority
from wakeline.gateway.dashboard import graph
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.memory.endpoints import task_context
from wakeline.gateway.views.listings import task_history, task_of
from wakeline.gateway.views.narration import narrate
from wakeline.gateway.views.standing import STOPPED, WORKING

Tab = Literal["details", "tasks", "commits", "graph", "comments", "context", "audit"]
Status = Literal["active", "waiting_for_you", "blocked", "completed"]
CHOICES = {
    "tabs": get_args(Tab),
    "statuses": get_args(Status),
    "kinds": get_args(CommitKind),
    "priorities": get_args(Priority),
}
ACTIVE = (*WORKING, "ordered", "queued")
AUDIT_EVENTS = 300


class BoardFilters(BaseModel):
    session_id: Token | None = None
    view: Literal["columns", "list", "graph"] = "columns"
    search: str = Field(default="", max_length=200)
    kind: CommitKind | None = None
    phase: Phase | None = None
    status: Status | None = None
    errors: Literal["only"] | None = None
    task: str | None = None
    tab: Tab = "details"
    move: str | None = None
    to: Phase = "coding"

    def admit(self, task: TaskView) -> bool:
        is_blocked = bool(task.blocked_by)
        statuses = {
            None: True,
            "active": task.label in ACTIVE and not is_blocked,
            "waiting_for_you": task.label in STOPPED,
            "blocked": is_blocked,
            "completed": task.phase == "done",
        }
        return (
            statuses[self.status]
            and self.kind in (None, task.kind)
            and (self.phase is None or task.phase in moves.COLUMN_OF[self.phase].phases)
            and (not self.errors or task.phase == "failed" or bool(task.returns or task.takeovers))
            and self.search.strip().casefold() in f"{task.task_id} {task.title}".casefold()
        )


@dataclass(frozen=True)
class MovePreview:
    """What a move would do, or why it cannot be made."""

    task: TaskView
    column: moves.BoardColumn
    meaning: moves.Meaning | None = None
    refusal: str = ""


async def board(context: PageContext) -> Response:
    filters = context.query(BoardFilters)
    sessions = await context.latest_sessions(such_that=lambda session: session.tasks)
    if (session_id := filters.session_id or next((each.session_id for each in sessions), None)) is None:
        return await context.page("board_empty.html")
    if filters.session_id is None:
        # Every session has a T1, so without the session a task's id may have meant another's.
        unclear = {"task": None, "move": None} if len(sessions) > 1 else {}
        context = replace(context, pinned={"session_id": session_id, **unclear})
        filters = filters.model_copy(update=unclear)
    session, details = await context.session(session_id)
    model = details.model
    tasks = sorted((task for task in session.tasks if filters.admit(task)), key=_urgency)
    return await context.page(
        "board.html",
        **CHOICES,
        filters=filters,
        sessions=[session, *(each for each in sessions if each.session_id != session_id)],
        session=session,
        work=details.tasks,
        tasks=tasks,
        rules=moves,
        graph=graph.draw(session, {task.task_id for task in tasks}) if filters.view == "graph" else None,
        drawer=await _drawer(context, session, model, task_of(session, filters.task), filters.tab)
        if filters.task
        else None,
        proposal=_propose(model, task_of(session, filters.move), filters.to) if filters.move else None,
    )


def _urgency(task: TaskView) -> tuple[bool, int]:
    return not task.promoted, get_args(Priority).index(task.priority)


def _propose(session: Session, task: TaskView, to: Phase) -> MovePreview:
    try:
        return MovePreview(task, moves.COLUMN_OF[to], moves.meaning(session, session.task(task.task_id), to))
    except Refused as refused:
        return MovePreview(task, moves.COLUMN_OF[to], refusal=refused.detail)


async def _drawer(
    context: PageContext, session: SessionView, model: Session, task: TaskView, tab: Tab
) -> dict[str, Any]:
    proposals = (_propose(model, task, column.phases[0]) for column in moves.COLUMNS)
    needed_by = [other.task_id for other in session.tasks if task.task_id in other.depends_on]
    children = [other.task_id for other in session.tasks if other.parent_id == task.task_id]
    drawer: dict[str, Any] = {
        "task": task,
        "moves": [proposal for proposal in proposals if proposal.meaning],
        "is_open": _is_open(model),
        "needed_by": needed_by,
        "children": children,
    }
    match tab:
        case "graph":
            near = {task.task_id, task.parent_id or "", *task.depends_on, *task.related, *needed_by, *children}
            drawer["graph"] = graph.draw(session, near)
        case "audit":
            cached = await context.gateway.sessions.listed(session.session_id)
            page = await task_history(context.gateway.log, cached, task.task_id, HistoryQuery(limit=AUDIT_EVENTS))
            drawer["lines"] = [line for line in map(narrate, reversed(page.events)) if line and line.topic != "steps"]
        case "context":
            try:
                drawer["context"] = await task_context(context.gateway, ContextQuery(), task.id)
            except Refused as refused:
                drawer["problem"] = refused.detail
    return drawer


def _is_open(session: Session) -> bool:
    try:
        session.check_workable()
    except Refused:
        return False
    return True


PAGES = (PageRoute("/board", "read", board),)
