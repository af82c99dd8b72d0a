"""A prepared image into the store."""

from wakeline.contracts.base import Refused
from wakeline.contracts.images import Image, PreparedImage
from wakeline.event_store.client import Log
from wakeline.event_store.images.files import plain_name, prepare_named_image


async def store_image(log: Log, prepared: PreparedImage, name: str) -> Image:
    return Image(
        digest=await log.put(prepared.content),
        media_type=prepared.media_type,
        name=plain_name(log.secrets.mask(name)),
        width=prepared.width,
        height=prepared.height,
    )


async def checked_image(log: Log, claimed: Image) -> Image:
    """A client can name any blob, and say anything of it. This gives what the blob really shows."""
    try:
        content = await log.get(claimed.digest)
    except Refused as refused:
        if refused.code != "not_found":
            raise
        raise Refused("invalid", f"{plain_name(claimed.name)}: this image has not been uploaded") from refused
    return await store_image(log, await prepare_named_image(content, claimed.name), claimed.name)
