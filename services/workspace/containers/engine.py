"""What Docker and Kubernetes each provide, and what their containers have in common."""

import asyncio
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from typing import Protocol, runtime_checkable

from wakeline.services.workspace import inside
from wakeline.services.workspace.folders import run_uncancelled
from wakeline.services.workspace.inside import boot
from wakeline.services.workspace.inside.frames import frame
from wakeline.services.workspace.sandboxes.sandbox import SandboxLost

NOBODY = 65534
"""The user and the group, which nearly every image has in /etc/passwd."""
RUNTIME_DIR = Path("/wakeline")
ROOT, HOME, LISTING, LAYER_DIR = (RUNTIME_DIR / name for name in ("repo", "home", "listing", "kept"))
STDOUT = 1
MAX_ERROR_BYTES = 4096
LACKS = "it has no "
_CHECK = f'for each in bash git python3; do command -v $each >/dev/null || {{ echo "{LACKS}$each" >&2; exit 1; }}; done'


def python_command(source: str) -> list[str]:
    return ["sh", "-c", f'{_CHECK}; exec python3 -I -S -B -X utf8 -c "$0"', source]


def runner_command() -> list[str]:
    return python_command(Path(boot.__file__).read_text(encoding="utf-8"))


class EngineFailed(SandboxLost):
    """The message is one line for a person."""


@dataclass(frozen=True)
class ContainerImage:
    name: str
    root: Path = ROOT
    """Where the repository goes."""


@dataclass(frozen=True)
class Volume:
    """Holds a layer's archive, at `LAYER_DIR`."""

    layer_id: str
    owner: str
    is_writable: bool


class Attachment(Protocol):
    """The connection to a container's runner. Its methods block, so each is called in a thread of its own."""

    container: str
    version: str
    """The digest of the image that it runs."""
    beat_seconds: float | None
    """The time between heartbeats, for a container that a lost connection would not end."""

    def read(self) -> Iterator[tuple[int, bytes]]:
        """Its output, with the number of the stream, until it ends."""

    def write(self, content: bytes) -> None:
        """Raises `OSError` once it has ended."""

    def remove(self) -> None: ...


class Engine(Protocol):
    """Docker or Kubernetes. Each method blocks, and may raise `EngineFailed`, as may the constructor."""

    def has_image(self, name: str) -> bool:
        """Whether the image is there without a pull."""

    def image(self, name: str) -> ContainerImage: ...

    def start(self, image: ContainerImage, volume: Volume | None) -> Attachment: ...

    def sweep(self) -> None:
        """Remove the containers that dead workers left, in which nothing runs."""

    def close(self) -> None: ...


@runtime_checkable
class Builder(Protocol):
    def triggers(self, name: str) -> list[str]:
        """The ONBUILD instructions of an image."""

    def find_built(self, tag: str) -> ContainerImage | None: ...

    def build(self, context: Path, dockerfile: str, tag: str, network_of: str, seconds: int) -> ContainerImage:
        """`network_of` is a container with the proxy on its loopback."""


@runtime_checkable
class Volumes(Protocol):
    def has_volume(self, layer_id: str) -> bool: ...

    def prune_volumes(self, owner: str, keep: Collection[str]) -> None: ...


class AttachedTransport:
    def __init__(self, attachment: Attachment) -> None:
        self.container, self.version = attachment.container, attachment.version
        self.output = asyncio.StreamReader()
        self._attachment = attachment
        self._loop = asyncio.get_running_loop()
        self._unsent: SimpleQueue[bytes | None] = SimpleQueue()
        self._errors = b""
        self._closed = Event()
        self._removal: asyncio.Future[None] | None = None
        for work in (self._read, self._write, *([self._beat] if attachment.beat_seconds else [])):
            Thread(target=work, daemon=True).start()

    @classmethod
    async def start(
        cls, engine: Engine, image: ContainerImage, volume: Volume | None, options: Mapping[str, object]
    ) -> "AttachedTransport":
        started: list[Attachment] = []
        try:
            await run_uncancelled(lambda: started.append(engine.start(image, volume)))
        except asyncio.CancelledError:
            for attachment in started:
                await run_uncancelled(attachment.remove)
            raise
        transport, modules = cls(started[0]), Path(inside.__file__).parent.glob("*.py")
        sources = {f"{inside.__name__}.{path.stem}": path.read_text(encoding="utf-8") for path in modules}
        folders = list(map(str, (image.root, HOME, LAYER_DIR)))
        startup = json.dumps({"sources": sources, "folders": folders, "options": options}).encode()
        transport.send(b"%d\n%s" % (len(startup), startup))
        return transport

    def send(self, content: bytes) -> None:
        if content and not self._closed.is_set():
            self._unsent.put(content)

    async def close(self) -> None:
        if self._removal is None:
            self._closed.set()
            self._unsent.put(None)
            self._removal = asyncio.ensure_future(asyncio.to_thread(self._attachment.remove))
        await asyncio.shield(self._removal)

    async def stderr_text(self) -> str:
        return self._errors.decode(errors="replace")

    def _read(self) -> None:
        # The event loop may have ended first.
        with suppress(RuntimeError):
            try:
                for stream, content in self._attachment.read():
                    if stream == STDOUT:
                        self._loop.call_soon_threadsafe(self.output.feed_data, content)
                    else:
                        self._errors = (self._errors + content)[-MAX_ERROR_BYTES:]
            finally:
                self._loop.call_soon_threadsafe(self.output.feed_eof)

    def _write(self) -> None:
        with suppress(OSError):
            while content := self._unsent.get():
                self._attachment.write(content)

    def _beat(self) -> None:
        while not self._closed.wait(self._attachment.beat_seconds):
            self.send(frame({"beat": True}, b""))
