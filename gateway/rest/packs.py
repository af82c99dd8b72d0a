"""Repositories that are sent to the store, and the commits that come back. Packs travel as raw bytes."""

import asyncio
from functools import partial

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Digest, Refused
from wakeline.contracts.repository import MAX_PACK_BYTES
from wakeline.contracts.worker import CLUSTER
from wakeline.gateway.checkouts import mark_of
from wakeline.gateway.rest.endpoint import Gateway, read_bounded

SIGNATURE = b"PACK"


def pack_routes(gateway: Gateway) -> list[Route]:
    return [
        Route(f"{api.API}/packs", partial(_upload, gateway), methods=["POST"]),
        Route(f"{api.API}/packs/{{digest}}", partial(_download, gateway)),
    ]


async def compare_checkout(gateway: Gateway, body: api.Checkout) -> api.Seen:
    """Tell whether this gateway's worker sees the very same checkout, so that it need not be sent."""
    has_worker = gateway.worker not in (None, CLUSTER)
    return api.Seen(same=has_worker and await asyncio.to_thread(mark_of, body.path) == body.mark)


async def _upload(gateway: Gateway, request: Request) -> Response:
    pack = bytes(await read_bounded(request, "the pack", MAX_PACK_BYTES))
    if not pack.startswith(SIGNATURE):
        raise Refused("invalid", "the body is not a git pack")
    if await asyncio.to_thread(any, gateway.log.secrets.spans(pack)):
        raise Refused("invalid", "the repository holds one of the server's secrets, so it was not stored")
    stored = api.StoredPack(digest=await gateway.log.put(pack))
    return Response(stored.model_dump_json(), 201, media_type="application/json")


async def _download(gateway: Gateway, request: Request) -> Response:
    digest = TypeAdapter(Digest).validate_python(request.path_params["digest"])
    return Response(await gateway.log.get(digest), media_type=api.RAW, headers={"X-Content-Type-Options": "nosniff"})
