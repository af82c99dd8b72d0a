"""Cuts files into chunks in other processes.

tree-sitter holds the interpreter's lock, and some files take it many seconds. In a thread, it would stop every service.
"""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from wakeline.services.memory.code.chunks import chunks_of, pack

MAX_PROCESSES = 4
FILES_PER_PROCESS = 20
FILE_SECONDS = 10.0
_SIZE_BYTES = 4

Source = tuple[str, str | None]
"""A text and its language."""


class Parsers:
    def __init__(self) -> None:
        self._parsers = [_Parser() for _ in range(min(MAX_PROCESSES, os.cpu_count() or 1))]

    async def parse(self, sources: Sequence[Source]) -> list[bytes | None]:
        """Each source's packed chunks, or None if it crashed its parser or took too long."""
        packed: list[bytes | None] = [None] * len(sources)
        waiting = iter(enumerate(sources))

        async def work(parser: _Parser) -> None:
            for at, source in waiting:
                packed[at] = await parser.parse(source)

        async with asyncio.TaskGroup() as group:
            for parser in self._parsers[: 1 + len(sources) // FILES_PER_PROCESS]:
                group.create_task(work(parser))
        return packed

    async def stop(self, *, keep: int = 0) -> None:
        for parser in self._parsers[keep:]:
            await parser.stop()


class _Parser:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def parse(self, source: Source) -> bytes | None:
        process = self._process = self._process or await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        packed = None
        try:
            with suppress(TimeoutError, asyncio.IncompleteReadError):
                async with asyncio.timeout(FILE_SECONDS):
                    process.stdin.write(json.dumps(source).encode() + b"\n")
                    size = int.from_bytes(await process.stdout.readexactly(_SIZE_BYTES))
                    packed = await process.stdout.readexactly(size)
        finally:
            if packed is None:  # Also when cancelled: a late reply would be taken for the next file's.
                await self.stop()
        return packed

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def main() -> None:
    for line in sys.stdin:
        packed = pack(chunks_of(*json.loads(line)))
        sys.stdout.buffer.write(len(packed).to_bytes(_SIZE_BYTES) + packed)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
