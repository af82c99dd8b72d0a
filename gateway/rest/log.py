"""The endpoints that read events, and read and store blobs: texts, git packs of repositories, and images."""

import asyncio

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Digest, Refused
from wakeline.contracts.images import MAX_IMAGE_FILE_BYTES, Image, plain_name
from wakeline.contracts.repository import MAX_PACK_BYTES
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import CLUSTER
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.images import prepare_named_image, store_image, stored_media_type
from wakeline.gateway.checkout_mark import mark_of
from wakeline.gateway.dashboard.mount import HEADERS
from wakeline.gateway.feed import check_cursor
from wakeline.gateway.rest.endpoint import Endpoint, Gateway, read_bounded
from wakeline.gateway.views import sessions

PACK_SIGNATURE = b"PACK"
PATCH_SIGNATURE = b"diff --git "


async def list_events(gateway: Gateway, query: api.EventQuery) -> api.EventPage:
    """Read stored events, by default oldest first."""
    chosen = query.model_dump(include={"after", "session_id", "limit", "newest_first"})
    page = await gateway.log.page(ReadEvents(**chosen, types=query.event_types))
    await check_cursor(gateway.log, query, page)
    cursor = page.envelopes[-1].seq if page.more and not query.newest_first else None
    return api.EventPage(events=page.envelopes, next_cursor=cursor, head=page.head, log_id=page.log_id)


async def get_blob(gateway: Gateway, _: api.NoInput, digest: str) -> api.BlobText:
    """Read any blob as text."""
    return api.BlobText(text=(await gateway.log.get(digest)).decode(errors="replace"))


async def get_patch(gateway: Gateway, _: api.NoInput, digest: str) -> api.BlobText:
    """Read a stored patch, such as a gate's diff, with its secrets masked. Any other blob gets 404."""
    content = await _read(gateway, digest)
    if content and not content.startswith(PATCH_SIGNATURE):
        raise Refused("not_found", f"blob {digest[:12]} is not a patch")
    return api.BlobText(text=await asyncio.to_thread(gateway.log.secrets.mask, content.decode(errors="replace")))


async def compare_checkout(gateway: Gateway, body: api.Checkout) -> api.Seen:
    """Tell whether this gateway's worker sees the very same checkout, so that it need not be sent."""
    has_worker = gateway.worker not in (None, CLUSTER)
    return api.Seen(same=has_worker and await asyncio.to_thread(mark_of, body.path) == body.mark)


async def put_pack(gateway: Gateway, _: api.NoInput, request: Request) -> api.StoredPack:
    """Store a repository's base commit, as a git pack of at most 100 MB."""
    pack = await read_bounded(request, "the pack", MAX_PACK_BYTES)
    if not pack.startswith(PACK_SIGNATURE):
        raise Refused("invalid", "the body is not a git pack")
    if await asyncio.to_thread(any, gateway.log.secrets.spans(pack)):
        raise Refused("invalid", "the repository holds one of the server's secrets, so it was not stored")
    return api.StoredPack(digest=await gateway.log.put(pack))


async def get_pack(gateway: Gateway, _: api.NoInput, digest: str) -> Response:
    """Read a pack, such as that of a delivered branch."""
    return Response(await _read(gateway, digest), media_type=api.RAW, headers={"X-Content-Type-Options": "nosniff"})


async def get_session_pack(gateway: Gateway, _: api.NoInput, session_id: str, digest: str) -> Response:
    """Read a pack that this session was sent or delivered. Without `admin`, only your own branch or upload."""
    session = await sessions.summary(gateway.log, session_id)
    if session.started_by != gateway.caller.name:
        gateway.caller.require("admin", "fetching the branch of someone else's session")
    if digest in _base_packs(session) and not await _is_own_upload(gateway, digest):
        gateway.caller.require("admin", "reading a base that you did not send (`git fetch` may bring it)")
    deliveries = gateway.log.read(session_id=session_id, types=[BranchDelivered.WIRE])
    packs = _base_packs(session) + [each.data.get("pack") async for each in deliveries]
    if digest not in packs or not (pack := await _read(gateway, digest)).startswith(PACK_SIGNATURE):
        raise Refused("not_found", f"session {session_id} has no such pack")
    return Response(pack, media_type=api.RAW, headers={"X-Content-Type-Options": "nosniff"})


def _base_packs(session: api.SessionSummary) -> list[str | None]:
    return [each.pack for each in (session.repository, session.repository and session.repository.included) if each]


async def _is_own_upload(gateway: Gateway, digest: str) -> bool:
    """A fork inherits a pack, and a request can name any. So a pack belongs to the first session that had it."""
    naming = await (await gateway.sessions.index()).having(ReadEvents(types=sessions.BEGINNINGS, mentioning=(digest,)))
    views = (entry.view for entry in naming.values())
    first = next((view for view in views if digest in _base_packs(view)), None)
    if first is None or first.repository is None or first.started_by != gateway.caller.name:
        return False
    return first.parent_id is None and first.repository.pack is not None and first.repository.url is None


async def put_image(gateway: Gateway, query: api.ImageUpload, request: Request) -> Image:
    """Store an image file for a goal."""
    content = await read_bounded(request, plain_name(query.name), MAX_IMAGE_FILE_BYTES)
    return await store_image(gateway.log, await prepare_named_image(content, query.name), query.name)


async def get_image(gateway: Gateway, _: api.NoInput, digest: str) -> Response:
    """Read a stored image. A blob whose own bytes are not those of an image gets 404."""
    content = await _read(gateway, digest)
    if (media_type := stored_media_type(content)) is None:
        raise Refused("not_found", f"blob {digest[:12]} is not an image")
    return Response(content, media_type=media_type, headers=HEADERS)


async def _read(gateway: Gateway, digest: str) -> bytes:
    return await gateway.log.get(TypeAdapter(Digest).validate_python(digest))


ENDPOINTS = (
    Endpoint("GET", "/events", "read", api.EventQuery, api.EventPage, list_events),
    Endpoint("GET", "/blobs/{digest}", "admin", api.NoInput, api.BlobText, get_blob),
    Endpoint("GET", "/patches/{digest}", "read", api.NoInput, api.BlobText, get_patch),
    Endpoint("POST", "/checkouts/compare", "steer", api.Checkout, api.Seen, compare_checkout),
    Endpoint("POST", "/packs", "steer", api.NoInput, api.StoredPack, put_pack, status=201, upload=api.RAW),
    Endpoint("GET", "/packs/{digest}", "admin", api.NoInput, (api.RAW,), get_pack),
    Endpoint("GET", "/sessions/{session_id}/packs/{digest}", "steer", api.NoInput, (api.RAW,), get_session_pack),
    Endpoint("POST", "/images", "steer", api.ImageUpload, Image, put_image, status=201, upload=api.RAW),
    Endpoint("GET", "/images/{digest}", "read", api.NoInput, ("image/png", "image/jpeg"), get_image),
)
