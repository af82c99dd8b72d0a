"""What Docker and Kubernetes each provide, and what their containers have in common."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from wakeline.services.workspace.inside import boot
from wakeline.services.workspace.sandboxes.sandbox import SandboxLost

NOBODY = 65534
"""The user and the group, which nearly every image has in /etc/passwd."""
OURS = Path("/wakeline")
ROOT, HOME, LISTING, KEPT = (OURS / name for name in ("repo", "home", "listing", "kept"))
STDOUT = 1
LACKS = "it has no "
_CHECK = f'for each in bash git python3; do command -v $each >/dev/null || {{ echo "{LACKS}$each" >&2; exit 1; }}; done'


def python_command(source: str) -> list[str]:
    return ["sh", "-c", f'{_CHECK}; exec python3 -I -S -B -X utf8 -c "$0"', source]


def runner_command() -> list[str]:
    return python_command(Path(boot.__file__).read_text(encoding="utf-8"))


class EngineFailed(SandboxLost):
    """The message is one line for a person."""


@dataclass(frozen=True)
class Image:
    name: str

    root: Path = ROOT
    """Where the repository goes."""


@dataclass(frozen=True)
class Volume:
    """Holds a layer's archive, at `KEPT`."""

    layer_id: str
    owner: str
    is_writable: bool


class Attachment(Protocol):
    """A container's runner. Each method blocks, and has a thread of its own."""

    container: str
    version: str
    """The digest of the image that it runs."""
    beat_seconds: float | None
    """How often it must be told that the host lives, where a lost connection does not end it."""

    def read(self) -> Iterator[tuple[int, bytes]]:
        """Its output, with the number of the stream, until it ends."""

    def write(self, content: bytes) -> None:
        """Raises `OSError` once it has ended."""

    def remove(self) -> None: ...


class Engine(Protocol):
    """Each method blocks, and raises `EngineFailed`. So does making one, if something is missing."""

    def has_image(self, name: str) -> bool:
        """It needs no pull."""

    def image(self, name: str) -> Image: ...

    def start(self, image: Image, volume: Volume | None) -> Attachment: ...

    def sweep(self) -> None:
        """Remove the containers that dead workers left, in which nothing runs."""

    def close(self) -> None: ...


@runtime_checkable
class Builder(Protocol):
    def triggers(self, name: str) -> list[str]:
        """The ONBUILD instructions of an image."""

    def find_built(self, tag: str) -> Image | None: ...

    def build(self, context: Path, dockerfile: str, tag: str, network_of: str, seconds: int) -> Image:
        """`network_of` is a container with the proxy on its loopback."""


@runtime_checkable
class Volumes(Protocol):
    def has_volume(self, layer_id: str) -> bool: ...

    def prune_volumes(self, owner: str, keep: Collection[str]) -> None: ...
