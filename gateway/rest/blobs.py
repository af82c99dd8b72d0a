"""Repositories that are sent to the store, and the commits that come back. Packs travel as raw bytes."""

import asyncio
from functools import partial

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Digest, Refused
from wakeline.contracts.images import MAX_IMAGE_FILE_BYTES
from wakeline.contracts.repository import MAX_PACK_BYTES
from wakeline.contracts.worker import CLUSTER
from wakeline.event_store.images.files import plain_name, prepare_named_image, stored_media_type
from wakeline.event_store.images.storing import store_image
from wakeline.gateway.client import mark_of
from wakeline.gateway.dashboard.mount import HEADERS
from wakeline.gateway.rest.endpoint import Gateway, read_bounded

SIGNATURE = b"PACK"


def pack_routes(gateway: Gateway) -> list[Route]:
    return [
        Route(f"{api.API}/packs", partial(put_pack, gateway), methods=["POST"]),
        Route(f"{api.API}/packs/{{digest}}", partial(get_pack, gateway)),
    ]


async def compare_checkout(gateway: Gateway, body: api.Checkout) -> api.Seen:
    """Tell whether this gateway's worker sees the very same checkout, so that it need not be sent."""
    has_worker = gateway.worker not in (None, CLUSTER)
    return api.Seen(same=has_worker and await asyncio.to_thread(mark_of, body.path) == body.mark)


async def put_pack(gateway: Gateway, request: Request) -> Response:
    pack = bytes(await read_bounded(request, "the pack", MAX_PACK_BYTES))
    if not pack.startswith(SIGNATURE):
        raise Refused("invalid", "the body is not a git pack")
    if await asyncio.to_thread(any, gateway.log.secrets.spans(pack)):
        raise Refused("invalid", "the repository holds one of the server's secrets, so it was not stored")
    stored = api.StoredPack(digest=await gateway.log.put(pack))
    return Response(stored.model_dump_json(), 201, media_type="application/json")


async def get_pack(gateway: Gateway, request: Request) -> Response:
    digest = TypeAdapter(Digest).validate_python(request.path_params["digest"])
    return Response(await gateway.log.get(digest), media_type=api.RAW, headers={"X-Content-Type-Options": "nosniff"})


def image_routes(gateway: Gateway) -> list[Route]:
    return [
        Route(f"{api.API}/images", partial(put_image, gateway), methods=["POST"]),
        Route(f"{api.API}/images/{{digest}}", partial(get_image, gateway)),
    ]


async def put_image(gateway: Gateway, request: Request) -> Response:
    name = api.ImageUpload.model_validate(dict(request.query_params)).name
    content = bytes(await read_bounded(request, plain_name(name), MAX_IMAGE_FILE_BYTES))
    image = await store_image(gateway.log, await prepare_named_image(content, name), name)
    return Response(image.model_dump_json(), 201, media_type="application/json")


async def get_image(gateway: Gateway, request: Request) -> Response:
    """A blob can be any file of a repository, so its own bytes decide the type, and only an image is served."""
    digest = TypeAdapter(Digest).validate_python(request.path_params["digest"])
    content = await gateway.log.get(digest)
    if (media_type := stored_media_type(content)) is None:
        raise Refused("not_found", f"blob {digest[:12]} is not an image")
    return Response(content, media_type=media_type, headers=HEADERS)
