"""A session as it was at any event, and a fork beside its parent. Only the log is read."""

from dataclasses import replace

from pydantic import BaseModel
from starlette.responses import Response

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import Seq, SessionQuery
from wakeline.contracts.model.board import COLUMNS
from wakeline.gateway.dashboard import frames
from wakeline.gateway.dashboard.comparison import compare
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.views import sessions

PATCH_CHARS = 40_000


class Place(BaseModel):
    """With neither `at` nor `position`, the latest event."""

    at: Seq | None = None
    position: Seq | None = None
    """What the scrubber asks for. The page then puts that event's `seq` in its URL."""
    lane: str | None = None


async def choose(visit: Visit) -> Response:
    recent = await sessions.list_sessions(visit.gateway.log, visit.query(SessionQuery))
    return await visit.page("replay_index.html", recent=recent)


async def replay(visit: Visit, session_id: str) -> Response:
    place = visit.query(Place)
    forks = [board for board in reversed(await visit.boards()) if board.parent_id == session_id]
    reel = await visit.reels.of(session_id)
    if place.lane and place.lane not in reel.lanes:
        raise Refused("not_found", f"session {session_id} has no agent {place.lane[:100]!r}")
    position = reel.last if place.at is None else reel.position_of(place.at)
    frame = frames.frame(reel, position if place.position is None else min(place.position, reel.last), place.lane)
    overall = {
        "tracks": frames.tracks(reel),
        "curve": frames.cost_curve(reel),
        "inherited": frames.slot(reel, reel.own_from),
        "marks": frames.MARKS,
    }
    checked = frame.changes.checked
    patch = (await visit.gateway.log.get(checked.patch)).decode(errors="replace") if checked else ""
    return await visit.page(
        "replay.html",
        **overall,
        session=await sessions.as_it_is(visit.gateway.log, reel.latest),
        frame=frame,
        chosen=place.lane,
        forks=forks,
        columns=COLUMNS,
        patch=patch[:PATCH_CHARS],
        is_patch_clipped=len(patch) > PATCH_CHARS,
    )


async def comparison(visit: Visit, session_id: str) -> Response:
    fork = await visit.reels.of(session_id)
    if (parent_id := fork.latest.parent_id) is None:
        raise Refused("not_found", f"session {session_id} is not a fork, so it has no parent to be compared with")
    found = compare(await visit.reels.of(parent_id), fork)
    parent, own = [
        replace(side, session=await sessions.as_it_is(visit.gateway.log, side.session))
        for side in (found.parent, found.fork)
    ]
    return await visit.page("replay_comparison.html", found=replace(found, parent=parent, fork=own))


PAGES = (
    Page("/replay", choose),
    Page("/replay/{session_id}", replay),
    Page("/replay/{session_id}/compare", comparison),
)
