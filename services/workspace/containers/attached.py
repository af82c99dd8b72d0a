"""A container's runner as a line. The engines' clients block, so threads do the reading and the writing."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from wakeline.services.workspace import inside
from wakeline.services.workspace.containers.engine import STDOUT, Attachment
from wakeline.services.workspace.inside.frames import frame
from wakeline.services.workspace.threads import to_the_end

MAX_ERROR_BYTES = 4096


class AttachedLine:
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
        cls, start: Callable[[], Attachment], folders: Sequence[Path], options: Mapping[str, object]
    ) -> "AttachedLine":
        started: list[Attachment] = []
        try:
            await to_the_end(lambda: started.append(start()))
        except asyncio.CancelledError:
            for attachment in started:
                await to_the_end(attachment.remove)
            raise
        line, modules = cls(started[0]), Path(inside.__file__).parent.glob("*.py")
        sources = {f"{inside.__name__}.{path.stem}": path.read_text(encoding="utf-8") for path in modules}
        told = json.dumps({"sources": sources, "folders": list(map(str, folders)), "options": options}).encode()
        line.send(b"%d\n%s" % (len(told), told))
        return line

    def send(self, content: bytes) -> None:
        if content and not self._closed.is_set():
            self._unsent.put(content)

    async def close(self) -> None:
        if self._removal is None:
            self._closed.set()
            self._unsent.put(None)
            self._removal = asyncio.ensure_future(asyncio.to_thread(self._attachment.remove))
        await asyncio.shield(self._removal)

    async def last_words(self) -> str:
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
