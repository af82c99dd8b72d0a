"""Recognises, prepares and stores images. Goals and tools all store theirs here, so providers accept every one."""

import asyncio
import re
from typing import TYPE_CHECKING

from wakeline.contracts.base import Refused
from wakeline.contracts.images import (
    MAX_IMAGE_FILE_BYTES,
    Image,
    MediaType,
    PreparedImage,
    plain_name,
)

if TYPE_CHECKING:  # A command prepares images before it has a store, and must not load the bus for that.
    from wakeline.event_store.client import Log

_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{13}\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
}
_STORED_TYPES: dict[str | None, MediaType] = {"PNG": "image/png", "JPEG": "image/jpeg"}


def image_format(content: bytes) -> str | None:
    """Pillow's name for the content's format. A text can start like an image, but has no NUL."""
    found = (name for name, signature in _SIGNATURES.items() if re.match(signature, content, re.DOTALL))
    return next(found, None) if b"\0" in content else None


def stored_media_type(blob: bytes) -> MediaType | None:
    return _STORED_TYPES.get(image_format(blob))


def prepare_image(content: bytes) -> PreparedImage:
    """Its own result comes back unchanged. A refusal is a sentence about "it", for the caller to put a name to."""
    if len(content) > MAX_IMAGE_FILE_BYTES:
        raise Refused("too_large", f"it is over the limit of {MAX_IMAGE_FILE_BYTES:,} bytes for an image")
    if (found := image_format(content)) is None:
        raise Refused("invalid", "it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image")
    # Most commands never meet an image, and so never pay for Pillow.
    from wakeline.event_store.image_conversion import convert

    return convert(content, found)


async def prepare_named_image(content: bytes, name: str) -> PreparedImage:
    try:
        return await asyncio.to_thread(prepare_image, content)
    except Refused as refused:
        raise Refused(refused.code, f"{plain_name(name)}: {refused.detail}") from refused


async def store_image(log: "Log", prepared: PreparedImage, name: str) -> Image:
    return Image(
        digest=await log.put(prepared.content),
        media_type=prepared.media_type,
        name=plain_name(log.secrets.mask(name)),
        width=prepared.width,
        height=prepared.height,
    )


async def checked_image(log: "Log", claimed: Image) -> Image:
    """A client can name any blob, and say anything of it. This gives what the blob really shows."""
    try:
        content = await log.get(claimed.digest)
    except Refused as refused:
        if refused.code != "not_found":
            raise
        raise Refused("invalid", f"{plain_name(claimed.name)}: this image has not been uploaded") from refused
    return await store_image(log, await prepare_named_image(content, claimed.name), claimed.name)
