"""A session as it was at any event, and a fork beside its parent. Only the log is read."""

from dataclasses import replace

from pydantic import BaseModel
from starlette.responses import Response

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import Seq, SessionQuery, SessionView
from wakeline.contracts.model.board import COLUMNS
from wakeline.contracts.session import SessionForked
from wakeline.contracts.store import ReadEvents
from wakeline.gateway.dashboard import replay
from wakeline.gateway.dashboard.comparison import compare
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.sessions import list_sessions
from wakeline.gateway.views import sessions

PATCH_CHARS = 40_000


class ReplayParameters(BaseModel):
    """With neither `at` nor `position`, the latest event."""

    at: Seq | None = None
    position: Seq | None = None
    """What the scrubber asks for. The page then puts that event's `seq` in its URL."""
    lane: str | None = None


async def choose(context: PageContext) -> Response:
    recent = await list_sessions(context.gateway, context.query(SessionQuery))
    return await context.page("replay_list.html", recent=recent, filterable=await context.repositories())


async def replay_page(context: PageContext, session_id: str) -> Response:
    moment = context.query(ReplayParameters)
    forks = await _forks_of(context, session_id)
    index = await context.replay_index(session_id)
    if moment.lane and moment.lane not in index.lanes:
        raise Refused("not_found", f"session {session_id} has no agent {moment.lane[:100]!r}")
    position = index.last if moment.at is None else index.position_of(moment.at)
    frame = replay.frame(index, position if moment.position is None else min(moment.position, index.last), moment.lane)
    overall = {
        "tracks": replay.tracks(index),
        "curve": replay.cost_curve(index),
        "inherited": replay.slot(index, index.own_from),
        "marks": replay.MARKS,
    }
    checked = frame.changes.checked
    patch = (await context.gateway.log.get(checked.patch)).decode(errors="replace") if checked else ""
    return await context.page(
        "replay.html",
        **overall,
        session=await sessions.with_liveness(context.gateway.log, index.latest),
        frame=frame,
        chosen=moment.lane,
        forks=forks,
        columns=COLUMNS,
        patch=patch[:PATCH_CHARS],
        is_patch_clipped=len(patch) > PATCH_CHARS,
    )


async def _forks_of(context: PageContext, session_id: str) -> list[SessionView]:
    index = await context.gateway.sessions.index()
    naming = await index.having(ReadEvents(types=(SessionForked.WIRE,), mentioning=(session_id,)))
    return [each for each in (await index.with_liveness(naming)).values() if each.parent_id == session_id]


async def comparison(context: PageContext, session_id: str) -> Response:
    fork = await context.replay_index(session_id)
    if (parent_id := fork.latest.parent_id) is None:
        raise Refused("not_found", f"session {session_id} is not a fork, so it has no parent to be compared with")
    found = compare(await context.replay_index(parent_id), fork)
    parent, own = [
        replace(side, session=await sessions.with_liveness(context.gateway.log, side.session))
        for side in (found.parent, found.fork)
    ]
    return await context.page("replay_comparison.html", found=replace(found, parent=parent, fork=own))


PAGES = (
    PageRoute("/replay", "read", choose),
    PageRoute("/replay/{session_id}", "read", replay_page),
    PageRoute("/replay/{session_id}/compare", "read", comparison),
)
