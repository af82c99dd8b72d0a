"""The first page: start a session, answer what waits, and find a recent one."""

from starlette.responses import Response

from wakeline.contracts.gateway import Listing, SessionQuery
from wakeline.contracts.images import MAX_GOAL_IMAGES, MAX_IMAGE_FILE_BYTES
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.views import listings, sessions


async def command(visit: Visit) -> Response:
    recent = await sessions.list_sessions(visit.gateway.log, visit.query(SessionQuery))
    entries = await visit.gateway.directory.entries()
    waiting = listings.gates(entries, Listing(limit=200), {"plan", "task", "final", "host", "question"})
    return await visit.page(
        "command.html",
        recent=recent,
        max_images=MAX_GOAL_IMAGES,
        max_image_bytes=MAX_IMAGE_FILE_BYTES,
        waiting=[each for each in waiting.gates if not entries[each.session_id].board.is_closing],
        boards={session_id: entry.board for session_id, entry in entries.items()},
        repositories=list(dict.fromkeys(each.repository.root for each in recent.sessions if each.repository)),
    )


PAGES = (Page("/", command),)
