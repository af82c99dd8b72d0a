import random
import struct
import zlib

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from tests.support.pictures import BLUE, CAMERA, RED, WHITE, halves, opened, phone_photo, saved
from wakeline.contracts.base import Refused
from wakeline.contracts.images import MAX_IMAGE_FILE_BYTES, MAX_STORED_BYTES
from wakeline.event_store.images import checked_image, image_format, prepare_image, store_image

BLACK, GREY, DARK, CLEAR = (0, 0, 0), (128, 128, 128), (64, 64, 64), (0, 0, 0, 0)
PNG, JPEG, SMALL = "image/png", "image/jpeg", (80, 40)


def with_text():
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", CAMERA)
    return saved(halves(), pnginfo=text)


def with_swapped_primaries():
    """Its profile says that the first channel is blue, and the last red."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return saved(halves(left=BLUE, right=RED), icc_profile=swapped)


def with_a_clear_colour():
    picture = halves().convert("P")
    return saved(picture, transparency=picture.getpixel((0, 0)))


def claiming_a_size(width, height):
    png = saved(halves())
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


FILES = {
    "png": (lambda: saved(halves()), PNG, SMALL, RED, BLUE),
    "png with text": (with_text, PNG, SMALL, RED, BLUE),
    "png with a colour profile": (with_swapped_primaries, PNG, SMALL, RED, BLUE),
    "png with a damaged profile": (lambda: saved(halves(), icc_profile=b"junk"), PNG, SMALL, RED, BLUE),
    "png with damaged exif": (lambda: saved(halves(), exif=b"Exif\0\0junk junk"), PNG, SMALL, RED, BLUE),
    "palette png": (lambda: saved(halves().convert("P")), PNG, SMALL, RED, BLUE),
    "palette png, part clear": (with_a_clear_colour, PNG, SMALL, WHITE, BLUE),
    "1-bit png": (lambda: saved(halves(left=0, right=1, mode="1")), PNG, SMALL, BLACK, WHITE),
    "16-bit png": (lambda: saved(halves(left=0x8080, right=0xFFFF, mode="I;16")), PNG, SMALL, GREY, WHITE),
    "black on clear": (lambda: saved(halves(left=BLACK, right=CLEAR, mode="RGBA")), PNG, SMALL, BLACK, WHITE),
    "white on clear": (lambda: saved(halves(left=WHITE, right=CLEAR, mode="RGBA")), PNG, SMALL, WHITE, DARK),
    "all clear": (lambda: saved(Image.new("LA", SMALL)), PNG, SMALL, WHITE, WHITE),
    "jpeg": (lambda: saved(halves(), "JPEG"), JPEG, SMALL, RED, BLUE),
    "jpeg with a comment": (lambda: saved(halves(), "JPEG", comment=CAMERA), JPEG, SMALL, RED, BLUE),
    "jpeg with a trailer": (lambda: saved(halves(), "JPEG") + CAMERA.encode(), JPEG, SMALL, RED, BLUE),
    "cmyk jpeg": (lambda: saved(halves().convert("CMYK"), "JPEG"), JPEG, SMALL, RED, BLUE),
    "phone jpeg": (lambda: phone_photo(size=(4032, 3024)), JPEG, (2000, 1500), RED, BLUE),
    "phone jpeg of two pictures": (
        lambda: phone_photo("MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]),
        *(JPEG, SMALL, RED, BLUE),
    ),
    "animated gif": (
        lambda: saved(halves(), "GIF", save_all=True, append_images=[Image.new("RGB", SMALL)]),
        *(PNG, SMALL, RED, BLUE),
    ),
    "webp on its side": (lambda: phone_photo("WEBP", lossless=True), PNG, SMALL, RED, BLUE),
    "bmp": (lambda: saved(halves(), "BMP"), PNG, SMALL, RED, BLUE),
    "tiff on its side": (lambda: phone_photo("TIFF"), PNG, SMALL, RED, BLUE),
    "lzw tiff": (lambda: saved(halves(), "TIFF", compression="tiff_lzw"), PNG, SMALL, RED, BLUE),
    "big-endian tiff": (lambda: saved(halves(left=0x8080, right=0, mode="I;16B"), "TIFF"), PNG, SMALL, GREY, BLACK),
    "float tiff": (lambda: saved(halves(left=-1.0, right=0.5, mode="F"), "TIFF"), PNG, SMALL, BLACK, WHITE),
    "5k screenshot": (lambda: saved(halves((5120, 2880))), PNG, (2000, 1125), RED, BLUE),
    "thin strip": (lambda: saved(halves((9000, 1))), PNG, (2000, 1), RED, BLUE),
}


@pytest.mark.parametrize(("make", "media_type", "size", "left", "right"), FILES.values(), ids=FILES)
def test_a_file_comes_out_upright_small_and_bare(make, media_type, size, left, right):
    prepared = prepare_image(make())

    picture = opened(prepared.content)
    assert (prepared.media_type, picture.get_format_mimetype()) == (media_type, media_type)
    assert ((prepared.width, prepared.height), picture.size, picture.mode) == (size, size, "RGB")
    corners = (*picture.getpixel((0, 0)), *picture.getpixel((size[0] - 1, 0)))
    assert corners == pytest.approx((*left, *right), abs=4)
    assert not picture.getexif() and "icc_profile" not in picture.info and CAMERA.encode() not in prepared.content
    assert prepare_image(prepared.content).content == prepared.content


def test_an_image_that_does_not_compress_is_made_to_fit():
    noise = Image.frombytes("RGB", (2000, 2000), random.Random(1).randbytes(12_000_000))

    prepared = prepare_image(saved(noise, "BMP"))

    assert len(prepared.content) <= MAX_STORED_BYTES
    assert prepared.dimensions == "2000x2000 pixels, scaled down to {}x{}".format(*opened(prepared.content).size)


BAD_FILES = {
    "empty": (lambda: b"", "is not a PNG, JPEG"),
    "svg": (lambda: b'<svg xmlns="http://www.w3.org/2000/svg"/>', "is not a PNG, JPEG"),
    "eps": (lambda: saved(halves(), "EPS"), "is not a PNG, JPEG"),
    "ico": (lambda: saved(halves(), "ICO"), "is not a PNG, JPEG"),
    "cut png": (lambda: saved(halves())[:60], "PNG file that is damaged or cut short"),
    "cut jpeg": (lambda: saved(halves((800, 400)), "JPEG")[:2000], "JPEG file that is damaged or cut short"),
    "only a signature": (lambda: b"GIF89a" + bytes(9), "GIF file that is damaged or cut short"),
    "many pixels": (lambda: claiming_a_size(10_000, 10_000), "limit of 80,000,000 pixels"),
    "very many pixels": (lambda: claiming_a_size(60_000, 60_000), "limit of 80,000,000 pixels"),
    "many bytes": (lambda: saved(halves()).ljust(MAX_IMAGE_FILE_BYTES + 1), "limit of 50,000,000 bytes"),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("make", "words"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(make, words):
    with pytest.raises(Refused, match=words):
        prepare_image(make())


@pytest.mark.parametrize("text", [b"BMW is a make of car.\n", b"GIF89a is a format.\n", b"RIFF----WEBP\n"])
def test_a_text_that_starts_like_an_image_is_none(text):
    assert image_format(text) is None


async def test_only_the_blob_says_what_an_image_is(log):
    image = await store_image(log, prepare_image(phone_photo()), "a\n\x1b[2Jb.jpg")

    def claim(**fields):
        return checked_image(log, image.model_copy(update=fields))

    assert image.name == "a  [2Jb.jpg"
    assert await claim(width=1, media_type="image/gif") == image
    assert await claim(digest=await log.put(phone_photo())) == image
    with pytest.raises(Refused, match="is not a PNG"):
        await claim(digest=await log.put(b"text"))
    with pytest.raises(Refused, match="has not been uploaded"):
        await claim(digest="0" * 64)
