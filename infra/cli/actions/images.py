"""The images that `run --image` attaches to a goal."""

from collections.abc import Sequence
from pathlib import Path

from wakeline.cli.connection import Connection
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewSession
from wakeline.contracts.images import MAX_GOAL_IMAGES, MAX_IMAGE_FILE_BYTES, PreparedImage, plain_name
from wakeline.launcher import this_machine

Attachments = Sequence[tuple[str, PreparedImage]]


async def read_images(paths: Sequence[Path]) -> Attachments:
    """They are prepared here, so that a bad file is refused at once and no metadata leaves this machine."""
    if len(paths) > MAX_GOAL_IMAGES:
        raise Refused("too_large", f"--image was given {len(paths)} times, and the limit is {MAX_GOAL_IMAGES}")
    images = [(path.name, await this_machine.prepare_named_image(_read(path), str(path))) for path in paths]
    for name, image in images:
        if image.is_scaled:
            Screen().note(f"{plain_name(name)}: {image.dimensions}", "dim")
    return images


async def with_images(connection: Connection, start: NewSession, images: Attachments) -> NewSession:
    mask = connection.secrets.mask
    stored = [await connection.client.put_image(image.content, plain_name(mask(name))) for name, image in images]
    return start.model_copy(update={"images": tuple(stored)})


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_IMAGE_FILE_BYTES + 1)
    except OSError as error:
        raise Refused("invalid", f"{plain_name(str(path))}: the image cannot be read: {error.strerror}") from error
