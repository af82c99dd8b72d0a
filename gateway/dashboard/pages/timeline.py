"""What happened in every session, newest first."""

from typing import get_args

from pydantic import BaseModel, Field
from starlette.responses import Response

from wakeline.contracts.agent import FileEdited, ImagesWithheld, ModelFailed
from wakeline.contracts.base import Token
from wakeline.contracts.envelope import EVENTS
from wakeline.contracts.gateway import Seq
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.dashboard.site import PageContext, PageRoute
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
        return self.topic == "steps" or (self.topic is None and bool(self.search))

    def admit(self, line: Narration) -> bool:
        is_chosen = line.topic == self.topic if self.topic else self.has_steps or line.topic != "steps"
        searched = f"{line.task_id or ''} {line.words} {line.text}"
        return is_chosen and self.search.strip().casefold() in searched.casefold()


async def timeline(context: PageContext) -> Response:
    filters = context.query(TimelineFilters)
    lines, cursor = await _lines(context.gateway.log, filters)
    sessions = await context.all_sessions()
    labels = {each.session_id: each.label for each in sessions}
    return await context.page(
        "timeline.html",
        filters=filters,
        lines=[line.in_session(labels.get(line.envelope.session_id, "running")) for line in lines],
        cursor=cursor,
        topics=get_args(Topic),
        sessions=sessions,
        goals={each.session_id: each.title for each in sessions},
    )


async def _lines(log: Log, filters: TimelineFilters) -> tuple[list[Narration], int | None]:
    lines: list[Narration] = []
    until, types = filters.cursor, () if filters.has_steps else WITHOUT_STEPS
    for _ in range(READS):
        page = await log.page(
            ReadEvents(session_id=filters.session_id, until=until, types=types, newest_first=True, limit=READ_EVENTS)
        )
        lines += filter(filters.admit, filter(None, map(narrate, page.envelopes)))
        if len(lines) > LINES:
            return lines[:LINES], lines[LINES].envelope.seq
        if not page.more:
            return lines, None
        until = page.envelopes[-1].seq - 1
    return lines, until


PAGES = (PageRoute("/timeline", "read", timeline),)
