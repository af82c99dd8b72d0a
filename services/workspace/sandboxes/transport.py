"""The standard streams of a runner, wherever it runs."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

EXIT_SECONDS = 10


class Transport(Protocol):
    output: asyncio.StreamReader

    def send(self, content: bytes) -> None:
        """Does nothing once the runner has ended."""

    async def close(self) -> None:
        """End the runner, and all that it started. This may be called again."""

    async def last_words(self) -> str:
        """What a runner that has ended wrote to stderr."""


class ProcessLine:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._input, self.output, self._errors = process.stdin, process.stdout, process.stderr

    @classmethod
    async def start(cls, argv: Sequence[str], environ: Mapping[str, str]) -> "ProcessLine":
        # Started on the event loop's thread, because --die-with-parent follows the thread and not the process.
        pipe = asyncio.subprocess.PIPE
        starting = asyncio.create_task(
            asyncio.create_subprocess_exec(
                *argv, env=environ, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        )
        try:
            return cls(await asyncio.shield(starting))
        except asyncio.CancelledError:
            # asyncio would kill only bubblewrap, and a child that it had just made would wait for it for ever.
            with suppress(OSError):
                line = cls(await starting)
                line._kill()
                await line.close()
            raise

    def send(self, content: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(content)

    async def close(self) -> None:
        self._input.close()
        try:
            await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
        except TimeoutError:
            self._kill()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def last_words(self) -> str:
        with suppress(TimeoutError):
            return (await asyncio.wait_for(self._errors.read(4096), 1)).decode(errors="replace")
        return ""
