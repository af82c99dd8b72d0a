"""An image file as a PNG or JPEG that is upright, opaque, in sRGB, small, and holds nothing but its pixels."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO

from PIL import Image, ImageCms, ImageOps, ImageStat, JpegImagePlugin

from wakeline.contracts.base import Refused
from wakeline.contracts.images import MAX_IMAGE_PIXELS, MAX_STORED_BYTES, MAX_STORED_SIDE, MediaType, PreparedImage

JPEG_QUALITIES = (90, 75, 60)
LIGHT = 200
"""The mean brightness, out of 255, from which a drawing would be lost on white."""
END_OF_JPEG = b"\xff\xd9"

# Pillow warns of odd metadata and of large images, on the user's terminal. The one is dropped, and the other refused.
warnings.filterwarnings("ignore", module=r"PIL\.")


def convert(content: bytes, image_format: str) -> PreparedImage:
    """The file is untrusted, so only that format's decoder sees it. Of an animation, the first frame is taken."""
    too_large = Refused("too_large", f"it is over the limit of {MAX_IMAGE_PIXELS:,} pixels for an image")
    try:
        with Image.open(BytesIO(content), formats=[image_format]) as opened:
            if opened.width * opened.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            opened.load()
            if _is_plain_jpeg(opened, content):
                return PreparedImage(content, "image/jpeg", *opened.size, original_size=opened.size)
            # Damaged EXIF does not spoil the picture.
            with suppress(Exception):
                ImageOps.exif_transpose(opened, in_place=True)
            original_size, picture = opened.size, _redrawn(opened)
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Exception as error:  # Decoders raise many kinds.
        raise Refused("invalid", f"it is a {image_format} file that is damaged or cut short") from error
    encodings = _encodings(picture, lossless_first=image_format != "JPEG")
    encoded, media_type, size = next(each for each in encodings if len(each[0]) <= MAX_STORED_BYTES)
    return PreparedImage(encoded, media_type, *size, original_size=original_size)


def _is_plain_jpeg(opened: Image.Image, content: bytes) -> bool:
    """A JPEG that needs no change is kept as it is, since each encoding loses detail."""
    return (
        isinstance(opened, JpegImagePlugin.JpegImageFile)
        and opened.mode == "RGB"
        and max(opened.size) <= MAX_STORED_SIDE
        and len(content) <= MAX_STORED_BYTES
        and [(marker, len(segment)) for marker, segment in opened.applist] == [("APP0", 14)]  # JFIF's bare header.
        and content.find(END_OF_JPEG) == len(content) - len(END_OF_JPEG)
    )


def _redrawn(opened: Image.Image) -> Image.Image:
    picture = _with_8_bits(opened)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
    elif picture.mode not in ("RGB", "CMYK"):
        picture = picture.convert("RGB")
    picture.thumbnail((MAX_STORED_SIDE, MAX_STORED_SIDE), Image.Resampling.LANCZOS)
    colours = _in_srgb(picture, opened.info.get("icc_profile"))
    opacity = picture.getchannel("A") if picture.mode == "RGBA" else None
    # Providers drop transparency in different ways, and some would leave black text on black.
    is_light = opacity is not None and ImageStat.Stat(colours.convert("L"), opacity).mean[0] >= LIGHT
    canvas = Image.new("RGB", picture.size, "#404040" if is_light else "white")
    canvas.paste(colours, mask=opacity)
    return canvas


def _with_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys to white."""
    if picture.mode.startswith("I;16"):
        return picture.convert("I").point(lambda value: value / 257).convert("L")
    if picture.mode in ("I", "F"):
        low, high = picture.getextrema()
        assert isinstance(low, int | float) and isinstance(high, int | float), "these modes have one band"
        return picture.point(lambda value: (value - low) * 255 / (high - low or 1)).convert("L")
    return picture


def _in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, BytesIO(profile), srgb, outputMode="RGB") or picture
    return picture.convert("RGB")


def _encodings(picture: Image.Image, *, lossless_first: bool) -> Iterator[tuple[bytes, MediaType, tuple[int, int]]]:
    """Ever smaller encodings of the picture, without end."""
    if lossless_first:
        yield _saved(picture, "PNG"), "image/png", picture.size
    while True:
        for quality in JPEG_QUALITIES:
            yield _saved(picture, "JPEG", quality=quality), "image/jpeg", picture.size
        side = max(picture.size) * 3 // 4
        picture.thumbnail((side, side), Image.Resampling.LANCZOS)


def _saved(picture: Image.Image, image_format: str, **options: int) -> bytes:
    picture.save(file := BytesIO(), image_format, **options)
    return file.getvalue()
