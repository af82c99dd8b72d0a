"""The host's handle on the process that holds the DuckDB file."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

from wakeline.contracts.audit import MAX_RESULT_BYTES
from wakeline.contracts.base import Refusal, Refused
from wakeline.gateway.audit.orders import BROKEN, DONE, OUT_OF_TIME, Order


class EngineProcess:
    """Starts with its first order, and takes one at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process: asyncio.subprocess.Process | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def ask(self, order: Order, body: bytes = b"") -> bytes:
        process = self._process = self._process or await self._start()
        assert process.stdin and process.stdout
        line = b""
        try:
            with suppress(ConnectionError):
                process.stdin.writelines([order.encode(), b" ", body, b"\n"])
                await process.stdin.drain()
            line = await process.stdout.readline()
            if not line.endswith(b"\n"):
                raise _cause_of_death(await process.wait())
        finally:
            # A reply that is still to come would be taken for the next order's.
            if not line.endswith(b"\n"):
                await self.stop()
        word, _, reply = line.partition(b" ")
        if word != DONE:
            refusal = Refusal.model_validate_json(reply)
            raise Refused(refusal.code, refusal.detail)
        return reply

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _start(self) -> asyncio.subprocess.Process:
        command = (sys.executable, "-I", "-m", "wakeline.gateway.audit.engine", self._folder)
        pipe = asyncio.subprocess.PIPE
        # An empty environment keeps the provider keys away from users' SQL.
        return await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, env={}, limit=4 * MAX_RESULT_BYTES
        )


def _cause_of_death(status: int) -> Refused:
    if status == -signal.SIGALRM:
        return Refused("limit", OUT_OF_TIME)
    return Refused(BROKEN, f"the process that runs DuckDB ended with status {status}")
