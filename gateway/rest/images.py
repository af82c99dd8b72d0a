"""Images for a goal, and those that agents have seen. They travel as raw bytes."""

from functools import partial

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Digest, Refused
from wakeline.contracts.images import MAX_IMAGE_FILE_BYTES
from wakeline.event_store.images.files import plain_name, prepare_named_image, stored_media_type
from wakeline.event_store.images.storing import store_image
from wakeline.gateway.dashboard.mount import HEADERS
from wakeline.gateway.rest.endpoint import Gateway, read_bounded


def image_routes(gateway: Gateway) -> list[Route]:
    return [
        Route(f"{api.API}/images", partial(_upload, gateway), methods=["POST"]),
        Route(f"{api.API}/images/{{digest}}", partial(_download, gateway)),
    ]


async def _upload(gateway: Gateway, request: Request) -> Response:
    name = api.ImageUpload.model_validate(dict(request.query_params)).name
    content = bytes(await read_bounded(request, plain_name(name), MAX_IMAGE_FILE_BYTES))
    image = await store_image(gateway.log, await prepare_named_image(content, name), name)
    return Response(image.model_dump_json(), 201, media_type="application/json")


async def _download(gateway: Gateway, request: Request) -> Response:
    """A blob can be any file of a repository, so its own bytes decide the type, and only an image is served."""
    digest = TypeAdapter(Digest).validate_python(request.path_params["digest"])
    content = await gateway.log.get(digest)
    if (media_type := stored_media_type(content)) is None:
        raise Refused("not_found", f"blob {digest[:12]} is not an image")
    return Response(content, media_type=media_type, headers=HEADERS)
