"""Images that a person attaches to a goal, or that a tool shows to a model."""

from dataclasses import dataclass
from typing import Literal

from wakeline.contracts.base import Digest, Message

MAX_GOAL_IMAGES = 10
MAX_IMAGE_FILE_BYTES = 50_000_000
MAX_IMAGE_PIXELS = 80_000_000
MAX_IMAGE_NAME_CHARS = 200
MAX_STORED_SIDE = 2000
"""In pixels. Anthropic takes no more in a request that has over 20 images."""
MAX_STORED_BYTES = 1_000_000
"""Providers take 3.75 MB or more for one image, but some only 20 MB for a whole request, as base64."""

MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]


class Image(Message):
    """A picture that any provider takes as it is: upright, small enough, and without metadata."""

    digest: Digest
    media_type: MediaType
    name: str
    """The file that it came from."""
    width: int
    height: int


@dataclass(frozen=True)
class PreparedImage:
    """The blob of an `Image`, before it is stored."""

    content: bytes
    media_type: MediaType
    width: int
    height: int
    original_size: tuple[int, int]

    @property
    def is_scaled(self) -> bool:
        return self.original_size != (self.width, self.height)

    @property
    def dimensions(self) -> str:
        original = "{}x{} pixels".format(*self.original_size)
        return f"{original}, scaled down to {self.width}x{self.height}" if self.is_scaled else original


def plain_name(name: str) -> str:
    """One short line, since it is shown in prompts and terminals."""
    return "".join(char if char.isprintable() else " " for char in name[-MAX_IMAGE_NAME_CHARS:]).strip() or "image"
