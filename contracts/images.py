"""Images that a person attaches to a goal, or that a tool shows to a model."""

from typing import Literal

from wakeline.contracts.base import Digest, Message

MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]


class Image(Message):
    """A picture that any provider takes as it is: upright, small enough, and without metadata."""

    digest: Digest
    media_type: MediaType
    name: str
    """The file that it came from."""
    width: int
    height: int
