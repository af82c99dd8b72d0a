"""What happened in every session, newest first."""

from typing import get_args

from pydantic import BaseModel, Field
from starlette.responses import Response

from wakeline.contracts.agent import FileEdited, ImagesWithheld, ModelFailed
from wakeline.contracts.base import Token
from wakeline.contracts.envelope import EVENTS, Envelope
from wakeline.contracts.gateway import Seq
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.dashboard.text_search import TextSearch, passages
from wakeline.gateway.views.narration import Narration, Topic, narrate

LINES = 80
READ_EVENTS = 400
READS = 12
"""A search gives what it has after this many, and offers to go on."""
WITHOUT_STEPS = (
    *(wire for wire in EVENTS if not wire.startswith("agent.")),
    FileEdited.WIRE,
    ModelFailed.WIRE,
    ImagesWithheld.WIRE,
)


class TimelineFilters(BaseModel):
    session_id: Token | None = None
    topic: Topic | None = None
    search: str = Field(default="", max_length=200)
    cursor: Seq | None = None

    @property
    def has_steps(self) -> bool:
        """Agents' steps would drown the rest, so they come only when chosen or searched."""
        return self.topic == "steps" or (self.topic is None and bool(self.search.strip()))

    def admit(self, line: Narration) -> bool:
        return line.topic == self.topic if self.topic else self.has_steps or line.topic != "steps"


async def timeline(context: PageContext) -> Response:
    filters = context.query(TimelineFilters)
    search = TextSearch(context.gateway.log, filters.search.strip())
    lines, cursor = await _lines(context.gateway.log, filters, search)
    shown = await (await context.gateway.sessions.index()).entries(line.envelope.session_id for line in lines)
    cancelled = {name for name, each in shown.items() if each.view.label == "cancelled"}
    return await context.page(
        "timeline.html",
        filters=filters,
        excerpts=search.excerpts,
        lines=[line.knowing(cancelled) for line in lines],
        cursor=cursor,
        topics=get_args(Topic),
        sessions=await context.menu_of_sessions(filters.session_id),
        goals={name: each.view.title for name, each in shown.items()},
    )


async def _lines(log: Log, filters: TimelineFilters, search: TextSearch) -> tuple[list[Narration], int | None]:
    lines: list[Narration] = []
    until, types = filters.cursor, () if filters.has_steps else WITHOUT_STEPS
    for _ in range(READS):
        page = await log.page(
            ReadEvents(session_id=filters.session_id, until=until, types=types, newest_first=True, limit=READ_EVENTS)
        )
        for envelope in page.envelopes:
            if search.is_spent:
                return lines, envelope.seq
            if line := await _line_of(envelope, filters, search):
                if len(lines) == LINES:
                    return lines, envelope.seq
                lines.append(line)
        if not page.more:
            return lines, None
        until = page.envelopes[-1].seq - 1
    return lines, until


async def _line_of(envelope: Envelope, filters: TimelineFilters, search: TextSearch) -> Narration | None:
    if not filters.search.strip():
        return line if (line := narrate(envelope)) and filters.admit(line) else None
    for passage in passages(envelope):
        if filters.admit(passage.line) and await search.finds(passage):
            return passage.line
    return None


PAGES = (PageRoute("/timeline", "read", timeline),)
